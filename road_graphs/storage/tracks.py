"""The tracks format: what every source writes and the graph builder reads.

Tracks are split into parts of whole sequences. Each part has two tables, sorted by sequence and frame:

- frames: `sequence`, `frame`, `timestamp_s`, `annotated`
- agents: `sequence`, `frame`, `track`, `label` (null if none), `category` (the source's name), features
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from road_graphs.storage.columns import read_parquet, write_parquet
from road_graphs.storage.manifests import Manifest

BOX_FEATURES = ["box_center_x_frac", "box_center_y_frac", "box_width_frac", "box_height_frac"]
FRAMES_PER_PART = 4096


class IngestOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    detections: str | None = None
    """nuScenes: a detection or tracking submission to read in place of the annotations."""
    min_score: float | None = None
    """nuScenes: detections scoring less are left out."""
    class_map: dict[str, str] = {}
    """nuScenes: category to class, over the built-in map. An empty class takes the category out of it."""
    columns: dict[str, str] = {}
    """Tables: our column name to the file's."""
    features: list[str] = []
    """Tables: the feature columns, if not all numeric ones."""
    fps: float | None = None
    """Tables: frame numbers a second, if there is no timestamp column."""


class SequenceInfo(msgspec.Struct, frozen=True):
    name: str
    part: int
    splits: list[str]
    """The source's own split ids."""
    group: str
    """Sequences of one group (a drive's log) are near-duplicates, and stay in one split where possible."""


class Description(msgspec.Struct, kw_only=True):
    """What a source reports about the tracks that it wrote."""

    synthetic: bool
    class_names: list[str]
    views: dict[str, list[str]]
    """The feature columns of each view. The first view is the default."""
    frame_rate_hz: float | None
    frame_unit: int = 1
    """The difference between the numbers of neighbouring frames."""
    unmapped_categories: list[str] = []
    """Kinds of agent outside the class map: kept for prediction, left out of training graphs."""
    object_categories: list[str] = []
    """Things that are not agents, such as barriers: left out unless asked for."""
    counts: dict[str, int]
    sequences: list[SequenceInfo]


class TracksManifest(Manifest, kw_only=True):
    KIND = "tracks"
    MADE_BY = "`rsg ingest`"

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


@dataclass(frozen=True)
class Tracks:
    folder: Path
    manifest: TracksManifest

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
