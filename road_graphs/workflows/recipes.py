"""Recipes: TOML files that name the experiments behind a table."""

import logging
from itertools import product
from pathlib import Path

from road_graphs.errors import RsgError, choose
from road_graphs.executors import Executor
from road_graphs.experiments.exports import Results, write_results
from road_graphs.experiments.results import BuildRow
from road_graphs.experiments.runner import Options, Series, run_series
from road_graphs.graphs.options import SPLITS
from road_graphs.graphs.shards import Graphs
from road_graphs.sources.ingest import source_files
from road_graphs.sources.synthetic.synthesise import synthesise
from road_graphs.storage.tracks import IngestOptions
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.tasks.driving.spec import DataRecord
from road_graphs.workflows.building import build_in, find_tracks
from road_graphs.workflows.planning import benchmark_experiments, cross_partner, driving_experiments, fold_count
from road_graphs.workflows.recipe_files import DrivingEntry, GraphsEntry, Recipe, expanded_path, read_recipe

log = logging.getLogger(__name__)


def run_recipe(
    recipe: PathLike,
    *,
    out: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
) -> Results:
    """Build and train what is missing, skip what is done, and write the tables.

    Args:
        recipe: A TOML file, as docs/recipes.md describes.
        out: The folder to write, by default `runs/<recipe>` in the workspace.

    The other arguments are those of `sweep`.
    """
    path, workspace = Path(recipe), Workspace(data)
    content = read_recipe(path)
    folder = Path(out) if out else workspace.runs / path.stem
    builds = {name: _build(entry, path, workspace, executor) for name, entry in content.graphs.items()}
    series = [row for entry in content.driving for row in _driving_rows(entry, content, builds, workspace)]
    keys = [
        (r.experiment.driving.setting, r.experiment.config.model, r.experiment.preset, r.variant, r.folds)
        for r in series
    ]
    if len(set(keys)) < len(keys):
        raise RsgError(f"{path}: two [[driving]] entries give the same row. Tell them apart with `variant`.")
    for entry in content.benchmark:
        experiments = benchmark_experiments(
            entry.datasets,
            entry.models,
            workspace,
            root=entry.root and expanded_path(entry.root, path),
            ood_classes=entry.ood_classes,
            settings=entry.config,
            select=entry.select,
            trials=entry.trials,
        )
        series += [Series(one, entry.seeds or content.seeds, variant=entry.variant) for one in experiments]
    rows = run_series(series, folder, Options(device), executor)
    return write_results(folder, content.title or path.stem, rows, [_build_row(graphs) for graphs in builds.values()])


def _build(entry: GraphsEntry, recipe: Path, workspace: Workspace, executor: Executor | None) -> Graphs:
    source = entry.source and expanded_path(entry.source, recipe)
    stand_in = entry.synthetic
    if (
        entry.synthetic_if_missing
        and not source_files(entry.dataset, Path(source or workspace.raw / entry.dataset)).files
    ):
        log.warning("No real %s data, so the recipe's SYNTHETIC stand-in is used, and marked so.", entry.dataset)
        stand_in = entry.synthetic_if_missing
    if stand_in:
        folder = workspace.root / "synthetic" / f"{entry.dataset}-scale{stand_in.scale:g}-seed{stand_in.seed}"
        source = synthesise(entry.dataset, folder, scale=stand_in.scale, seed=stand_in.seed)
    options = {name: getattr(entry, name) for name in ("window", "stride", "step", "view", "fold")}
    reading = {name: getattr(entry, name) for name in IngestOptions.__struct_fields__}
    reading["detections"] = entry.detections and str(expanded_path(entry.detections, recipe))
    how = IngestOptions(**reading)
    tracks = find_tracks(entry.dataset, source or None, how, workspace.derived, executor)
    return build_in(workspace.derived, tracks, options, executor=executor)


def _driving_rows(entry: DrivingEntry, recipe: Recipe, builds: dict[str, Graphs], workspace: Workspace) -> list[Series]:
    graphs, rows = builds[choose("graphs entry", entry.graphs, builds)], []
    turns: list[str | None] = [*entry.hold_out_in_turn]
    for preset, held_out in product(entry.presets, turns or [None]):
        other = None if entry.ood_graphs is None else builds[choose("graphs entry", entry.ood_graphs, builds)]
        if other is not None and entry.setting == "cross":
            other = cross_partner(graphs, other, preset, workspace)
        experiments = driving_experiments(
            entry.setting,
            workspace,
            graphs=graphs,
            ood_graphs=other,
            models=entry.models,
            preset=preset,
            settings=entry.config,
            ood_classes=entry.ood_classes if held_out is None else [held_out],
        )
        variant = ", ".join(filter(None, [entry.variant, held_out and f"without {held_out}"]))
        folds = fold_count(experiments[0].driving, entry.folds) if entry.cv or entry.folds else 0
        rows += [Series(one, entry.seeds or recipe.seeds, folds, variant) for one in experiments]
    return rows


def _build_row(graphs: Graphs) -> BuildRow:
    manifest, options = graphs.manifest, graphs.manifest.options
    train, val, test = (manifest.splits[split] for split in SPLITS)
    fold = f", fold {options.fold}" if options.fold else ""
    view = "" if manifest.is_default_view else f", {options.view} view"
    return BuildRow(
        dataset=manifest.dataset,
        synthetic=manifest.synthetic,
        windowing=f"window {options.window}, stride {options.stride}, step {options.step}{fold}{view}",
        counts=(train.graphs, val.graphs, test.graphs, test.labelled_nodes),
        fingerprint=manifest.fingerprint,
        detector=DataRecord.of(graphs).detector,
    )
