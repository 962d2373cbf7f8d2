"""One self-contained HTML page for runs and results."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from road_graphs.errors import RsgError, choose
from road_graphs.experiments.driving_tables import driving_tables
from road_graphs.experiments.exports import Results, open_evaluation
from road_graphs.experiments.results import ResultsManifest, Row
from road_graphs.experiments.runs import RunManifest
from road_graphs.metrics.predictions import Predictions
from road_graphs.metrics.records import BENCHMARK_SETTING, Evaluation
from road_graphs.report.benchmark_figures import benchmark_plots
from road_graphs.report.run_figures import run_plots
from road_graphs.report.scenes import viewer_data
from road_graphs.report.style import Plot, save_figure, styled
from road_graphs.storage.publishing import atomic_file, refuse_unless_signed
from road_graphs.storage.workspace import PathLike
from road_graphs.tables import number

_MAX_RUNS_IN_DETAIL = 12
_VIEWER_BYTES = 8_000_000
_SIGNATURE = '<meta name="generator" content="road-graphs">'
_HEADLINES = {
    "auroc_ood_score": "AUROC, novel against known",
    "accuracy": "accuracy on known classes",
    "recall_by_box": "of novel boxes flagged",
    "false_alarms_by_box": "of known boxes flagged",
}


@dataclass(frozen=True)
class _FigureFiles:
    folder: Path | None
    format: str

    def embedded(self, plots: Iterable[Plot], prefix: str) -> list[dict[str, str]]:
        images = []
        for plot in plots:
            if self.folder is not None:
                stem = re.sub(r"[^\w-]+", "-", f"{prefix}-{plot.name}")
                save_figure(plot.figure, self.folder / f"{stem}.{self.format}")
            images.append({"name": plot.name, "caption": plot.caption, "uri": plot.data_uri()})
        return images


def write_report(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    figures: PathLike | None = None,
    figure_format: str = "png",
) -> Path:
    """Write the page for these run and results folders.

    Args:
        inputs: Runs or results, or their folders.
        out: The page, by default `report.html` in the first folder.
        figures: A folder in which to save each figure too.
        figure_format: png or pdf.
    """
    folders = [Path(item) for item in (inputs if isinstance(inputs, list | tuple) else [inputs])]  # type: ignore[arg-type]
    files = _FigureFiles(
        None if figures is None else Path(figures), choose("figure format", figure_format, ["png", "pdf"])
    )
    results = [Results.open(folder) for folder in folders if (folder / ResultsManifest.FILE).exists()]
    runs = [open_evaluation(folder) for folder in folders if not (folder / ResultsManifest.FILE).exists()]
    path = Path(out) if out else folders[0] / "report.html"
    refuse_unless_signed(path, _SIGNATURE.encode(), "a report")

    rows = [Row(seeds=[run.metrics]) for run in runs]
    if any(row.about.setting == BENCHMARK_SETTING for row in rows):
        raise RsgError("A benchmark's single run has no report. Name the folder of results that holds its runs/.")
    tables = [*(t for result in results for t in result.tables().values()), *driving_tables(rows).values()]
    detailed = list(zip(rows, runs, strict=True))
    for result in results:
        stored = [(row, result.folder / row.folders[0]) for row in result.manifest.driving_rows]
        detailed += [(row, open_evaluation(folder)) for row, folder in stored if folder.exists()]
    detailed.sort(key=lambda pair: (pair[0].about.model != "rsgnn", pair[0].about.preset != "default"))
    shown = detailed[:_MAX_RUNS_IN_DETAIL]
    benchmarks = [row for result in results for row in result.manifest.benchmark_rows]
    all_rows = [*rows, *(row for result in results for row in result.manifest.driving_rows)]
    with styled():
        sections = [_section(index, *pair, files, _VIEWER_BYTES // len(shown)) for index, pair in enumerate(shown)]
        benchmark_images = files.embedded(benchmark_plots(benchmarks), "benchmarks")

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    records = [*(result.manifest for result in results), *(run.manifest for run in runs)]
    page = templates.get_template("page.html").render(
        title=results[0].manifest.title if results else f"{rows[0].about.setting}: {rows[0].about.data}",
        synthetic=any(row.about.synthetic for row in (*all_rows, *benchmarks)),
        tables=[table for table in tables if table.rows],
        sections=sections,
        rows_without_detail=len(all_rows) - len(shown),
        benchmark_images=benchmark_images,
        provenance=getattr(records[0], "provenance", {}),
    )
    with atomic_file(path) as partial:
        partial.write_text(page, "utf-8")
    return path


def _section(index: int, row: Row, run: Evaluation, files: _FigureFiles, byte_budget: int) -> dict[str, Any]:
    scored, metrics = Predictions(run.predictions()), run.metrics
    manifest = run.manifest if isinstance(run.manifest, RunManifest) else None
    history, gate = (manifest.history, manifest.model.calibration.flag_above) if manifest else ([], None)
    plots = run_plots(scored, history, gate)
    return {
        "name": row.key.replace("/", " · "),
        "metrics": metrics,
        "headlines": [(number(metrics.values[name]), text) for name, text in _HEADLINES.items()],
        "images": files.embedded(plots if len(scored.rows) else [], f"{index + 1}-{row.key}"),
        "viewer": viewer_data(scored, metrics, byte_budget),
    }
