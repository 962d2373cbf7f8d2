"""Writing a results folder."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from road_graphs.evaluation.benchmark_tables import benchmark_tables
from road_graphs.evaluation.driving_tables import driving_tables, table_3
from road_graphs.evaluation.published import published_auroc
from road_graphs.evaluation.rendering import Table, csv_text
from road_graphs.evaluation.results import BenchmarkRow, ResultsManifest
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.publishing import publish, write_file
from road_graphs.storage.workspace import PathLike


@dataclass(frozen=True)
class Results:
    folder: Path
    manifest: ResultsManifest

    @classmethod
    def open(cls, folder: "PathLike | Results") -> "Results":
        if isinstance(folder, Results):
            return folder
        path = Path(folder)
        path = path.parent if path.name == ResultsManifest.FILE else path
        return cls(path, ResultsManifest.read(path))

    def tables(self) -> dict[str, Table]:
        manifest = self.manifest
        builds = {"table3": table_3(manifest.builds)} if manifest.builds else {}
        tables = benchmark_tables(manifest.benchmarks) | builds | driving_tables(manifest.rows)
        return {name: table for name, table in tables.items() if table.rows}

    def text(self) -> str:
        return "\n".join(table.text() for table in self.tables().values())


def write_results(folder: Path, manifest: ResultsManifest) -> Results:
    """Publish the manifest with each table as CSV, Markdown and LaTeX, and every figure in one long CSV."""
    manifest.fingerprint = value_digest(manifest)

    def write(staging: Path) -> ResultsManifest:
        texts = {"results.csv": _benchmark_csv(manifest)} if manifest.benchmarks else {}
        texts |= {"metrics.csv": _driving_csv(manifest)} if manifest.rows else {}
        for name, table in Results(folder, manifest).tables().items():
            texts |= {f"{name}.csv": table.csv(), f"{name}.md": table.markdown(), f"{name}.tex": table.latex()}
        for name, text in texts.items():
            write_file(staging / name, text.encode())
        return manifest

    return Results(folder, publish(folder, ResultsManifest, manifest.fingerprint, write)[0])


def _benchmark_csv(manifest: ResultsManifest) -> str:
    fields = [name for name in BenchmarkRow.__struct_fields__ if name not in ("config", "papers_protocol")]
    lines: list[list[object]] = [[*fields, "published_auroc"]]
    for row in manifest.benchmarks:
        published = published_auroc(row.dataset, row.model, row.score) if row.papers_protocol else None
        lines.append([*(msgspec.structs.asdict(row)[name] for name in fields), published])
    return csv_text(lines)


def _driving_csv(manifest: ResultsManifest) -> str:
    header = ["setting", "data", "model", "preset", "variant", "metric", "mean", "deviation", "seeds", "published"]
    lines: list[list[object]] = [list(header)]
    for row in manifest.rows:
        about = row.about
        labels = [about.setting, about.data, about.model, about.preset, row.variant]
        for name in about.values:
            lines.append([*labels, name, *row.mean_and_deviation(name), len(row.seeds), row.published.get(name)])
    return csv_text(lines)
