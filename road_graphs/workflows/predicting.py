"""Scoring new data with a stored run."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from road_graphs.driving.matching import by_name, find_feature, require_features, require_frame_rate
from road_graphs.driving.runs import Run
from road_graphs.driving.subsets import causal_topology
from road_graphs.errors import RsgError
from road_graphs.evaluation.prediction_files import write_predictions
from road_graphs.executors import Executor, LocalExecutor, usable_cores
from road_graphs.graphs.nodes import nodes_from_tracks
from road_graphs.graphs.options import NODE_TYPE_FEATURES
from road_graphs.graphs.shards import windowing_of
from road_graphs.storage.publishing import atomic_file
from road_graphs.storage.tracks import IngestOptions, Tracks
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.training.threads import threads_for, torch_threads
from road_graphs.workflows.building import find_tracks

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
_PARTS_WORTH_A_PROCESS = 12  # Starting torch in a worker costs as much as scoring this many.


@dataclass(frozen=True)
class Prediction:
    path: Path
    tracks_path: Path
    rows: int
    tracks: "pd.DataFrame"
    """One row a track, the most novel first."""
    left_out: dict[str, int]
    """Boxes that were not scored, by reason."""
    source_counts: dict[str, int]
    synthetic: bool


@dataclass(frozen=True)
class _PartTask:
    run: Path
    tracks: Tracks
    part: int
    features: list[str]
    left_out: frozenset[str]
    device: str | None
    threads: int
    out: Path


def predict(
    run: PathLike | Run,
    dataset: str,
    source: Any = None,
    *,
    out: PathLike,
    options: IngestOptions | None = None,
    keep_objects: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
) -> Prediction:
    """Write a row for each agent and frame to `out` (.parquet or .csv), and the ranked tracks beside it."""
    import pandas as pd

    run, path = Run.open(run), Path(out)
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise RsgError(f"--out must end in .parquet or .csv, but is {path}.")
    tracks_path = path.with_suffix(f".tracks{path.suffix}")
    for existing in (path, tracks_path):
        if existing.exists() and not overwrite:
            raise RsgError(f"{existing} exists. Choose another --out, or pass --overwrite.")
    workspace = Workspace(data) if source is None else Workspace(data).derived
    tracks = find_tracks(dataset, source, options, workspace, executor)
    content, plan, where = tracks.manifest.content, run.manifest.plan, tracks.manifest.source or tracks.folder
    view = max(content.views.values(), key=lambda names: sum(bool(find_feature(n, names)) for n in plan.feature_names))
    require_features(plan.feature_names, view, where)
    require_frame_rate(plan.graphs.frame_rate_hz, content.frame_rate_hz, where)
    features = [find_feature(name, view) or name for name in plan.feature_names if name not in NODE_TYPE_FEATURES]
    left_out = frozenset(() if keep_objects else content.object_categories)
    parts = tracks.parts
    if not parts:
        raise RsgError(f"{where} has no frame to score. Check the data.")
    executor = executor or LocalExecutor(min(usable_cores(), len(parts) // _PARTS_WORTH_A_PROCESS) or 1)
    threads = threads_for(min(len(parts), executor.workers) if isinstance(executor, LocalExecutor) else len(parts))

    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".rsg-", dir=path.parent.resolve()) as scratch:
        shared = Tracks(tracks.folder.resolve(), tracks.manifest)
        tasks = [
            _PartTask(run.folder.resolve(), shared, part, features, left_out, device, threads, Path(scratch, str(part)))
            for part in parts
        ]
        tallies = sum(executor.map(_predict_part, tasks, torch=True), Counter[str]())
        ranked = pd.concat([pd.read_parquet(task.out.with_suffix(".tracks")) for task in tasks])
        ranked = ranked.sort_values("ood_score", ascending=False, kind="stable").reset_index(drop=True)
        is_csv = path.suffix.lower() == ".csv"
        with atomic_file(path) as rows_file, atomic_file(tracks_path) as tracks_file:
            write_predictions((pq.ParquetFile(task.out).read() for task in tasks), rows_file, is_csv)
            write_predictions([pa.Table.from_pandas(ranked, preserve_index=False)], tracks_file, is_csv)
    synthetic = content.synthetic or plan.graphs.synthetic
    log.info("Wrote %s and %s%s", path, tracks_path, " (from SYNTHETIC data)" * synthetic)
    return Prediction(path, tracks_path, int(ranked["frames"].sum()), ranked, dict(tallies), content.counts, synthetic)


def _predict_part(task: _PartTask) -> Counter[str]:
    from road_graphs.driving.predictions import prediction_rows
    from road_graphs.evaluation.ranking import rank_tracks

    run, content = Run.open(task.run), task.tracks.manifest.content
    plan = run.manifest.plan
    frames, agents = (task.tracks.read(table, task.part) for table in ("frames", "agents"))
    nodes, left_out = nodes_from_tracks(frames, agents, task.features, content.class_names, task.left_out)
    topology = causal_topology(nodes, windowing_of(plan.graphs.options, content.frame_unit))
    with torch_threads(task.threads):
        scorer = run.scorer(task.device)
        outputs = scorer.outputs(by_name(nodes, plan.feature_names), topology, nodes.is_agent, causal=True)
        rows = prediction_rows(scorer, nodes, topology, outputs)
    rows = rows.append_column("synthetic", pa.repeat(content.synthetic or plan.graphs.synthetic, len(rows)))
    with atomic_file(task.out) as rows_file, atomic_file(task.out.with_suffix(".tracks")) as tracks_file:
        pq.write_table(rows, rows_file, compression="none", use_dictionary=False, write_statistics=False)
        rank_tracks(rows.to_pandas()).to_parquet(tracks_file)
    return sum(left_out.values(), Counter[str]())
