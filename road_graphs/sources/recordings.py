"""What a reader hands over: some whole sequences, with their frames and boxes as tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array, offsets
from road_graphs.storage.columns import codes_and_names, with_columns
from road_graphs.storage.tracks import SequenceInfo

VELOCITY = ["velocity_x", "velocity_y"]


@dataclass(frozen=True)
class Recording:
    """A table of boxes has `frame_row` (a row of `frames`), `track` (null if untracked), `category` and `source_id`.

    It also has what is known of the features, the world pose, `detector_score` and the world `VELOCITY`. A `truth`
    column names a box's class where `category` does not.
    """

    sequences: list[SequenceInfo]
    frames: pa.Table
    """As in the tracks, but `sequence` is a position in `sequences`."""
    annotations: pa.Table | None
    detections: pa.Table | None = None
    unlabelled_regions: pa.Table | None = None
    """Image boxes that the annotators passed over, in which a detection is neither right nor clutter."""
    counts: Counter[str] = field(default_factory=Counter)
    synthetic: bool = False


def frame_table(numbers: Array, timestamp_s: Array, more: Mapping[str, Any] | None = None) -> pa.Table:
    """One sequence's frames."""
    columns = {"sequence": np.zeros(len(numbers), np.int32), "frame": numbers.astype(np.int32)}
    return pa.table(columns | {"timestamp_s": timestamp_s, "annotated": np.ones(len(numbers), bool)} | dict(more or {}))


def by_sequence(boxes: pa.Table, column: str) -> dict[str, pa.Table]:
    """The boxes of each sequence that `column` names, in their order."""
    codes, names = codes_and_names(boxes[column].cast(pa.string()))
    order, bounds = np.argsort(codes, kind="stable"), offsets(np.bincount(codes))
    return {name: boxes.take(order[bounds[index] : bounds[index + 1]]) for index, name in enumerate(names)}


def joined(recordings: Sequence[Recording]) -> Recording:
    if len(recordings) == 1:
        return recordings[0]

    def stacked(name: str, link: str, counts: list[int]) -> pa.Table | None:
        tables = [
            with_columns(table, {link: table[link].to_numpy() + shift})
            for recording, shift in zip(recordings, offsets(np.array(counts)), strict=False)
            if (table := getattr(recording, name)) is not None
        ]
        return pa.concat_tables(tables, promote_options="default") if tables else None

    frames = [len(recording.frames) for recording in recordings]
    counts: Counter[str] = Counter()
    for recording in recordings:
        counts.update(recording.counts)
    return Recording(
        sequences=[sequence for recording in recordings for sequence in recording.sequences],
        frames=stacked("frames", "sequence", [len(recording.sequences) for recording in recordings]),
        annotations=stacked("annotations", "frame_row", frames),
        detections=stacked("detections", "frame_row", frames),
        unlabelled_regions=stacked("unlabelled_regions", "frame_row", frames),
        counts=counts,
        synthetic=any(recording.synthetic for recording in recordings),
    )
