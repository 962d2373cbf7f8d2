"""The whole pipeline on synthetic data, in a workspace of its own."""

from pathlib import Path

from road_graphs.experiments.exports import Results
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.workflows.recipes import run_recipe


def run_demo(data: PathLike | None = None) -> tuple[Results, Path]:
    """The results and their report. Nothing synthetic lands where other commands look for data."""
    results = run_recipe(Path(__file__).with_name("demo.toml"), data=Workspace(data).root / "demo")

    from road_graphs.report.page import write_report

    return results, write_report([results.folder])
