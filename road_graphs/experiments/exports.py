"""Writing a results folder."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from road_graphs.experiments.benchmark_tables import benchmark_tables, published, scores_of
from road_graphs.experiments.driving_tables import driving_tables, table_3
from road_graphs.experiments.results import BuildRow, ResultsManifest, Row
from road_graphs.experiments.runs import Run
from road_graphs.metrics.records import Evaluation, EvaluationManifest
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.provenance import provenance
from road_graphs.storage.publishing import publish, write_file
from road_graphs.storage.workspace import PathLike
from road_graphs.tables import Table, csv_text

if TYPE_CHECKING:
    pass

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Results:
    """Rows of metrics over seeds, in `manifest.rows`, and their tables."""

    folder: Path
    manifest: ResultsManifest

    @classmethod
    def open(cls, folder: "PathLike | Results") -> "Results":
        if isinstance(folder, Results):
            return folder
        path = Path(folder)
        path = path.parent if path.name == ResultsManifest.FILE else path
        return cls(path, ResultsManifest.read(path))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {len(self.manifest.rows)} rows>"

    def _repr_html_(self) -> str:
        return "".join(table.html() for name, table in self.tables().items() if name in ("summary", "table1", "table2"))

    def tables(self) -> dict[str, Table]:
        manifest = self.manifest
        tables = benchmark_tables(manifest.benchmark_rows) | {"table3": table_3(manifest.builds)}
        return {name: table for name, table in (tables | driving_tables(manifest.driving_rows)).items() if table.rows}

    def text(self) -> str:
        return "\n".join(table.text() for table in self.tables().values())


def open_evaluation(folder: Path) -> Evaluation:
    """A run, or what `evaluate` or pooling wrote."""
    if (folder / EvaluationManifest.FILE).exists():
        return Evaluation(folder, EvaluationManifest.read(folder))
    return Run.open(folder)


def write_results(folder: Path, title: str, rows: list[Row], builds: Sequence[BuildRow] = ()) -> Results:
    """Publish the rows with each table as CSV, Markdown and LaTeX, and every figure in one long CSV."""
    manifest = ResultsManifest(fingerprint="", title=title, rows=rows, builds=list(builds), provenance=provenance())
    manifest.fingerprint = value_digest(manifest)

    def write(staging: Path) -> ResultsManifest:
        _compare(manifest.driving_rows, folder)
        texts = {"results.csv": _benchmark_csv(manifest.benchmark_rows)} if manifest.benchmark_rows else {}
        texts |= {"metrics.csv": _driving_csv(manifest.driving_rows)} if manifest.driving_rows else {}
        for name, table in Results(folder, manifest).tables().items():
            texts |= {f"{name}.csv": table.csv(), f"{name}.md": table.markdown(), f"{name}.tex": table.latex(name)}
        for name, text in texts.items():
            write_file(staging / name, text.encode())
        return manifest

    results = Results(folder, publish(folder, ResultsManifest, manifest.fingerprint, write)[0])
    log.info("Wrote results %s", folder)
    return results


def _compare(rows: Sequence[Row], folder: Path) -> None:
    """Set each row against the RS-GNN that was scored on the same boxes."""
    from road_graphs.metrics.predictions import Predictions
    from road_graphs.metrics.resampling import paired_differences

    def load(name: str) -> Predictions:
        return Predictions(open_evaluation(folder / name).predictions())

    groups = defaultdict(list)
    for row in rows:
        groups[row.test_key].append(row)
    for group in groups.values():
        ours = next((row for row in group if row.about.model.split(" + ")[0] == "rsgnn"), None)
        if ours and (rivals := [row for row in group if row is not ours and row.about.counts == ours.about.counts]):
            own, *others = ([partial(load, name) for name in row.folders] for row in (ours, *rivals))
            for row, differences in zip(rivals, paired_differences(own, others), strict=True):
                row.behind_rsgnn = differences


def _benchmark_csv(rows: Sequence[Row]) -> str:
    header = "dataset model score seed auroc auprc fpr95 accuracy ece variant selection synthetic data_fingerprint"
    lines: list[list[object]] = [[*header.split(), "published_auroc"]]
    for row in rows:
        for one, score in product(row.seeds, scores_of(row)):
            figures = map(one.values.get, (f"auroc_{score}", f"auprc_{score}", f"fpr95_{score}", "accuracy", "ece"))
            about = row.variant, "known-val" if one.tuned is None else "ood-val", one.synthetic, one.data_fingerprint
            lines.append([one.data, one.model, score, one.seed, *figures, *about, published(row, score)])
    return csv_text(lines)


def _driving_csv(rows: Sequence[Row]) -> str:
    lines: list[list[object]] = [[*"setting data model preset variant metric mean deviation seeds published".split()]]
    for row in rows:
        about = row.about
        labels = [about.setting, about.data, about.model, about.preset, row.variant]
        for name in about.values:
            lines.append([*labels, name, *row.mean_and_deviation(name), len(row.seeds), row.published.get(name)])
    return csv_text(lines)
