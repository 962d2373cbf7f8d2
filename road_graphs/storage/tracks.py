"""The tracks format: what every source writes and the graph builder reads. docs/formats.md lists the columns.

Tracks are split into parts of whole sequences. Each part has a table of frames and a table of agents, both sorted by
sequence and frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import pyarrow as pa

from road_graphs.storage.columns import read_parquet, write_parquet
from road_graphs.storage.features import Feature
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.migrations import tracks_from_version_1

FRAMES_PER_PART = 4096
TICK = "clock_tick"
"""A frame's place on its sequence's regular clock. Without this column, frame numbers serve."""
ABSOLUTE_TIME = "absolute_time_s"
WORLD_POSE = ["world_x_m", "world_y_m", "world_z_m", "world_heading_rad"]
EGO_POSE = ["ego_x_m", "ego_y_m", "ego_z_m", "ego_heading_rad"]
MATCH = ["matched_category", "matched_track", "is_clutter"]


class IngestOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    detections: str | None = None
    """A detector's or tracker's boxes, to read in place of the annotations, which then only label them."""
    min_score: float | None = None
    """Boxes scoring less are left out."""
    class_map: dict[str, str] = {}
    """Category to class, over the source's own map. An empty class takes the category out of it."""
    columns: dict[str, str] = {}
    """Tables: our column name to the file's."""
    features: list[str] = []
    """Tables: the only columns to use as features."""
    roles: dict[str, str] = {}
    """Tables: column to role, where its name does not say so or misleads."""
    known_roles: dict[str, str] = {}
    """Tables: like `roles`, for columns that need not be there. Prediction fills it in from the run."""
    fps: float | None = None
    """Frame numbers a second, in place of the source's own times."""
    image_size: tuple[int, int] | None = None
    """Width and height in pixels."""


class SequenceInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    part: int
    splits: list[str]
    """The source's own split ids."""
    group: str
    """Its log. A log's sequences are near-duplicates, and stay in one split and one fold."""
    frame_rate_hz: float | None = None
    """If it differs from the set's."""
    classes: list[str] = []


class Conventions(msgspec.Struct, frozen=True, kw_only=True):
    """How a dataset is usually windowed, split and named."""

    window: int = 3
    stride: int = 1
    step: int = 1
    split_rule: Literal["stated", "official", "road"] = "stated"
    """How graphs/splits.py reads the sequences' split ids."""
    folds: list[str] = []
    """The choices of `--fold`, the default first."""
    class_aliases: dict[str, str] = {}
    """What other datasets call a class: car, truck, bus, trailer, pedestrian, motorcycle, bicycle and so on."""


class Description(msgspec.Struct, kw_only=True):
    """What a source reports about the tracks that it wrote."""

    synthetic: bool
    class_names: list[str]
    views: dict[str, list[Feature]]
    """The first view is the default."""
    conventions: Conventions
    frame_rate_hz: float | None
    frame_unit: int = 1
    """The difference between the ticks of neighbouring frames."""
    unmapped_categories: list[str] = []
    """Kinds of agent outside the class map: kept for prediction, left out of training graphs."""
    object_categories: list[str] = []
    """Things that are not agents, such as barriers: left out unless asked for."""
    columns: dict[str, str] = {}
    """Tables: what became of each column, in words."""
    measured_columns: list[str] = []
    """Tables: the columns that the features come from."""
    detected: dict[str, tuple[int, int]] = {}
    """Detections: how many of each class's annotated boxes were found, and of how many."""
    counts: dict[str, int]
    sequences: list[SequenceInfo]

    @property
    def other_rates(self) -> dict[str, float]:
        return {one.name: one.frame_rate_hz for one in self.sequences if one.frame_rate_hz}


class TracksManifest(Manifest, kw_only=True):
    KIND = "tracks"
    VERSION = 2
    MIGRATIONS = (tracks_from_version_1,)
    MADE_BY = "`rsg ingest`"

    data_fingerprint: str
    """Of the source's content and the options alone."""
    dataset: str
    source: str | None
    options: IngestOptions
    content: Description


def _part_file(fingerprint: str, table: str, part: int) -> str:
    return f"parts-{fingerprint[:8]}/{table}/{part:05d}.parquet"


@dataclass(frozen=True)
class PartWriter:
    folder: Path
    fingerprint: str

    def write(self, part: int, frames: pa.Table, agents: pa.Table) -> None:
        for name, table in (("frames", frames), ("agents", agents)):
            write_parquet(table, self.folder / _part_file(self.fingerprint, name, part))


@dataclass(frozen=True, repr=False)
class Tracks:
    folder: Path
    manifest: TracksManifest

    def __repr__(self) -> str:
        content = self.manifest.content
        sizes = f"{len(content.sequences):,} sequences, {content.counts['agents']:,} boxes"
        return f"<Tracks in {self.folder}: {'synthetic ' * content.synthetic}{self.manifest.dataset}, {sizes}>"

    @property
    def parts(self) -> list[int]:
        return sorted({sequence.part for sequence in self.manifest.content.sequences})

    def read(self, table: str, part: int) -> pa.Table:
        """The `frames` or `agents` table of one part."""
        name = _part_file(self.manifest.fingerprint, table, part)
        return read_parquet(self.manifest.read_file(self.folder, name))


def divide_into_parts(frame_counts: Sequence[int]) -> list[range]:
    """Group neighbouring sequences. Only frames count, so that removing agents never moves a boundary."""
    parts, start, frames = [], 0, 0
    for index, count in enumerate(frame_counts):
        frames += count
        if frames >= FRAMES_PER_PART or index == len(frame_counts) - 1:
            parts.append(range(start, index + 1))
            start, frames = index + 1, 0
    return parts
