"""Scoring new data with a stored run."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from road_graphs.errors import RsgError
from road_graphs.executors import Executor, LocalExecutor, usable_cores
from road_graphs.experiments.runs import RUN_FILES, Run
from road_graphs.graphs.nodes import nodes_from_tracks
from road_graphs.graphs.topology import causal_topology
from road_graphs.graphs.windows import Windowing, at_pace
from road_graphs.model.ranges import OutOfRange
from road_graphs.sources.ingest import input_files
from road_graphs.storage.prediction_files import is_prediction_file, rank_tracks, ranked_tracks_path, write_predictions
from road_graphs.storage.publishing import atomic_file, naming, scratch_folder
from road_graphs.storage.tracks import Description, IngestOptions, Tracks
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.tables import Table
from road_graphs.tasks.driving.matching import (
    CATEGORY,
    Match,
    as_needed,
    find_features,
    require_features,
    require_paces,
)
from road_graphs.training.threads import threads_for, torch_threads
from road_graphs.workflows.building import find_tracks

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
_TRACKS_SHOWN = 10
_PARTS_WORTH_A_PROCESS = 12  # Starting torch in a worker costs as much as scoring this many.


@dataclass(frozen=True, repr=False)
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
    out_of_range: dict[str, float]
    """By feature, the share of boxes that lie far outside what the run was trained on."""
    source: Description

    @property
    def flagged_share(self) -> float:
        """Of the boxes."""
        return self.share_of_boxes("flagged_share")

    def share_of_boxes(self, column: str) -> float:
        """From one of the tracks' shares."""
        return float(self.tracks[column] @ self.tracks["frames"]) / self.rows

    def __repr__(self) -> str:
        sizes = f"{self.rows:,} {'synthetic ' * self.synthetic}boxes in {len(self.tracks):,} tracks"
        return f"<Prediction in {self.path}: {sizes}, {self.flagged_share:.1%} flagged>"

    def _repr_html_(self) -> str:
        return self.most_novel().html()

    def most_novel(self) -> Table:
        rows = [
            [
                t.sequence,
                t.track,
                t.category,
                t.predicted,
                f"{t.ood_score:.2f}",
                f"{t.flagged_share:.0%}",
                f"{t.peak_frame}",
            ]
            for t in self.tracks.head(_TRACKS_SHOWN).fillna({"category": "-"}).itertuples()
        ]
        title = f"The most novel of {len(self.tracks):,} tracks ({self.rows:,} boxes{', SYNTHETIC' * self.synthetic})"
        return Table(
            title, ["Sequence", "Track", "Category", "Predicted", "ood_score", "Flagged", "Peak frame"], rows, 4
        )


@dataclass(frozen=True)
class _PartTask:
    run: Run
    tracks: Tracks
    part: int
    view: str
    matches: dict[str, Match]
    windowing: Windowing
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
    """Write a row for each agent and frame to `out` (.parquet or .csv), and the ranked tracks beside it.

    Args:
        run: A run or its folder.
        keep_objects: Also score barriers, cones and the like.
        overwrite: Replace `out` if it exists.

    The other arguments are those of `ingest` and `train`.
    """
    import pandas as pd

    run, path = Run.open(run), Path(out)
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise RsgError(f"--out must end in .parquet or .csv, but is {path}.")
    tracks_path = ranked_tracks_path(path)
    run.require_own_parts()
    spec, workspace = run.manifest.experiment.driving, Workspace(data).derived
    _refuse_existing([path, tracks_path], overwrite)
    options = msgspec.structs.replace(options or IngestOptions(), known_roles=spec.graphs.known_roles)
    tracks = find_tracks(dataset, source, options, workspace, executor)
    inputs = [*input_files(tracks.manifest), *(tracks.folder / name for name in tracks.manifest.files)]
    _refuse_replacing(path, tracks_path, [*inputs, *(run.folder / name for name in RUN_FILES)])
    content, where = tracks.manifest.content, tracks.manifest.source or tracks.folder
    view = max(content.views, key=lambda name: len(find_features(spec.features, content.views[name])))
    matches = require_features(spec.features, content.views[view], where)
    windowing = spec.windowing(content)
    require_paces(windowing, [one.name for one in content.sequences], where)
    if windowing.usual_pace > 1:
        log.info(
            "The data is at %g Hz; each box is scored from a window at the run's %g Hz.",
            content.frame_rate_hz,
            windowing.rate_hz,
        )
    if (plan := run.manifest.model.context) and plan.categories and not _has_detectors_classes(tracks):
        advice = f"Pass --detections, or in a table name it {CATEGORY} and give no other label"
        log.warning("The run reads a detector's class, which %s lacks. %s.", where, advice)
    left_out = frozenset(() if keep_objects else content.object_categories)
    parts = tracks.parts
    executor = executor or LocalExecutor(
        1 if run.own else min(usable_cores(), len(parts) // _PARTS_WORTH_A_PROCESS) or 1
    )
    threads = threads_for(min(len(parts), executor.workers) if isinstance(executor, LocalExecutor) else len(parts))

    with naming(path), scratch_folder(path.parent) as scratch:
        shared = Tracks(tracks.folder.resolve(), tracks.manifest)
        tasks = [
            _PartTask(
                replace(run, folder=run.folder.resolve()),
                shared,
                part,
                view,
                matches,
                windowing,
                left_out,
                device,
                threads,
                scratch / str(part),
            )
            for part in parts
        ]
        tallies, ranges = zip(*executor.map(_predict_part, tasks, torch=True), strict=True)
        ranked = pd.concat([pd.read_parquet(task.out.with_suffix(".tracks")) for task in tasks])
        ranked = ranked.sort_values("ood_score", ascending=False, kind="stable").reset_index(drop=True)
        if ranked.empty:
            raise RsgError(f"{where} has no box to score in its {view} view. Check the data, or pass --keep-objects.")
        is_csv = path.suffix.lower() == ".csv"
        write_predictions((pq.ParquetFile(task.out).read() for task in tasks), scratch / "rows", is_csv)
        write_predictions([pa.Table.from_pandas(ranked, preserve_index=False)], scratch / "tracks", is_csv)
        (scratch / "rows").replace(path)
        (scratch / "tracks").replace(tracks_path)
    synthetic, boxes = content.synthetic or spec.graphs.synthetic, int(ranked["frames"].sum())
    log.info("Wrote %s and %s%s", path, tracks_path, " (from SYNTHETIC data)" * synthetic)
    far, own_names = sum(ranges, OutOfRange()), {name: found.name for name, (found, _) in matches.items()}
    if warning := far.warning(boxes, run.manifest.model.inputs, own_names):
        log.warning(warning)
    return Prediction(
        path=path,
        tracks_path=tracks_path,
        rows=boxes,
        tracks=ranked,
        left_out=dict(sum(tallies, Counter[str]())),
        source_counts=content.counts,
        synthetic=synthetic,
        out_of_range={own_names[name]: count / boxes for name, count in far.by_feature.most_common()},
        source=content,
    )


def _has_detectors_classes(tracks: Tracks) -> bool:
    return bool(tracks.manifest.options.detections) or tracks.manifest.content.columns.get(CATEGORY) == "label"


def _refuse_existing(outputs: Iterable[Path], overwrite: bool) -> None:
    for output in outputs:
        if output.is_dir():
            raise RsgError(f"{output} is a folder. Choose another --out.")
        if output.exists() and not overwrite:
            raise RsgError(f"{output} exists. Choose another --out, or pass --overwrite.")


def _refuse_replacing(path: Path, tracks_path: Path, inputs: Iterable[Path]) -> None:
    """`--overwrite` covers neither an input, nor a file of the user's that they did not name."""
    existing = [output for output in (path, tracks_path) if output.exists()]
    if clashes := [output for file in inputs for output in existing if file.exists() and output.samefile(file)]:
        raise RsgError(f"Writing {path} would replace {clashes[0]}, which is an input. Choose another --out.")
    if tracks_path in existing and not is_prediction_file(tracks_path):
        raise RsgError(f"The ranked tracks would replace {tracks_path}, which rsg did not write. Choose another --out.")


def _predict_part(task: _PartTask) -> tuple[Counter[str], OutOfRange]:
    from road_graphs.tasks.driving.predictions import outputs_of, prediction_rows

    run, content = task.run, task.tracks.manifest.content
    experiment, features = run.manifest.experiment, content.views[task.view]
    nodes, left_out = nodes_from_tracks(task.tracks, task.part, task.view, task.left_out)
    nodes, topology = at_pace(nodes, features, task.windowing), causal_topology(nodes, task.windowing)
    with torch_threads(task.threads):
        model, matched = run.model(task.device), as_needed(nodes, task.matches)
        if _has_detectors_classes(task.tracks):  # A category is heeded only where it gave no label.
            matched = replace(matched, label=np.full_like(nodes.label, -1))
        outputs = outputs_of(model, matched, topology, task.windowing, causal=True, edges=experiment.config.edges)
        rows = prediction_rows(model, nodes, topology, outputs, features, guarded=True)
    rows = rows.append_column(
        "synthetic", pa.repeat(content.synthetic or experiment.driving.graphs.synthetic, len(rows))
    )
    with atomic_file(task.out) as rows_file, atomic_file(task.out.with_suffix(".tracks")) as tracks_file:
        pq.write_table(rows, rows_file, compression="none", use_dictionary=False, write_statistics=False)
        rank_tracks(rows.to_pandas()).to_parquet(tracks_file)
    return sum(left_out.values(), Counter[str]()), OutOfRange.of(model.record.inputs, outputs.x)
