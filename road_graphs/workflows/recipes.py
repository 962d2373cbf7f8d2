"""Recipes: TOML files that name the experiments behind a table."""

import logging
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from road_graphs.driving.specs import DataRecord
from road_graphs.errors import RsgError, choose
from road_graphs.evaluation.exports import Results, write_results
from road_graphs.evaluation.results import BuildRow, ResultsManifest
from road_graphs.executors import Executor
from road_graphs.graphs.options import SPLITS
from road_graphs.graphs.shards import Graphs
from road_graphs.sources.ingest import source_files
from road_graphs.sources.synthetic.synthesise import synthesise
from road_graphs.storage.provenance import provenance
from road_graphs.storage.tracks import IngestOptions
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.workflows.benchmarking import plan_trials, run_groups
from road_graphs.workflows.building import build_in, find_tracks
from road_graphs.workflows.planning import cross_partner, make_plan
from road_graphs.workflows.recipe_files import DrivingEntry, GraphsEntry, Recipe, expanded_path, read_recipe
from road_graphs.workflows.sweeps import RowPlan, fold_count, run_rows

log = logging.getLogger(__name__)


def run_recipe(
    recipe: PathLike,
    *,
    out: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
) -> Results:
    """Build and train what is missing, skip what is done, and write the tables."""
    path, workspace = Path(recipe), Workspace(data)
    content = read_recipe(path)
    folder = Path(out) if out else workspace.runs / path.stem
    builds = {name: _build(entry, path, workspace, executor) for name, entry in content.graphs.items()}
    rows = [row for entry in content.driving for row in _driving_rows(entry, content, builds, workspace)]
    keys = [(row.plan.setting, row.plan.config.model, row.plan.preset, row.variant, row.folds) for row in rows]
    if len(set(keys)) < len(keys):
        raise RsgError(f"{path}: two [[driving]] entries give the same row. Tell them apart with `variant`.")
    groups = []
    for entry in content.benchmark:
        options: dict[str, Any] = msgspec.structs.asdict(entry)
        options |= {"seeds": entry.seeds or content.seeds, "root": entry.root and expanded_path(entry.root, path)}
        groups += plan_trials(**options, data=workspace.root)
    manifest = ResultsManifest(
        fingerprint="",
        title=content.title or path.stem,
        rows=run_rows(rows, folder, device, executor) if rows else [],
        builds=[_build_row(graphs) for graphs in builds.values()],
        benchmarks=run_groups(groups, folder, device, executor) if groups else [],
        provenance=provenance(),
    )
    results = write_results(folder, manifest)
    log.info("Wrote results %s", folder)
    return results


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
    home = workspace.derived if source or how != IngestOptions() else workspace
    if not source and source_files(entry.dataset, workspace.raw / entry.dataset).files:
        source = workspace.raw / entry.dataset
    tracks = find_tracks(entry.dataset, source or None, how, home, executor)
    return build_in(workspace.derived, tracks, options, executor=executor)


def _driving_rows(
    entry: DrivingEntry, recipe: Recipe, builds: dict[str, Graphs], workspace: Workspace
) -> list[RowPlan]:
    graphs, rows = builds[choose("graphs entry", entry.graphs, builds)], []
    turns: list[str | None] = [*entry.hold_out_in_turn]
    for preset, model, held_out in product(entry.presets, entry.models, turns or [None]):
        other = None if entry.ood_graphs is None else builds[choose("graphs entry", entry.ood_graphs, builds)]
        if other is not None and entry.setting == "cross":
            other = cross_partner(graphs, other, preset, workspace.derived)
        plan = make_plan(
            entry.setting,
            graphs=graphs,
            ood_graphs=other,
            model=model,
            preset=preset,
            config=entry.config,
            ood_classes=entry.ood_classes if held_out is None else [held_out],
            data=workspace.root,
        )
        variant = ", ".join(filter(None, [entry.variant, held_out and f"without {held_out}"]))
        folds = fold_count(plan, entry.folds) if entry.cv or entry.folds else 0
        rows.append(RowPlan(plan, entry.seeds or recipe.seeds, folds, variant))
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
