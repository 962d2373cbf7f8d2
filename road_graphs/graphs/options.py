"""What to build, and the record of a finished build."""

from pathlib import Path

import msgspec

from road_graphs.errors import RsgError, choose
from road_graphs.limits import MAX_FRAME_NUMBER, MAX_WINDOW
from road_graphs.storage.features import Feature, names_of
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.migrations import graphs_from_version_1
from road_graphs.storage.tracks import IngestOptions, TracksManifest
from road_graphs.tables import Table

SPLITS = ("train", "val", "test")
FORMATS = ("parquet", "hdf5")
NODE_TYPE_FEATURES = ["is_scene", "is_agent"]
EDGE_TYPES = ["self_loop", "scene_agent", "scene_scene", "same_track"]


class GraphOptions(msgspec.Struct, frozen=True, kw_only=True):
    window: int
    stride: int
    step: int
    view: str
    fold: str | None
    format: str


def graph_options(
    tracks: TracksManifest,
    *,
    window: int | None = None,
    stride: int | None = None,
    step: int | None = None,
    view: str | None = None,
    fold: str | int | None = None,
    format: str = "parquet",
) -> GraphOptions:
    """Check the options and fill in the dataset's defaults."""
    conventions, sizes = tracks.content.conventions, {}
    for name, value in {"window": window, "stride": stride, "step": step}.items():
        sizes[name] = getattr(conventions, name) if value is None else value
        limit = MAX_WINDOW if name == "window" else MAX_FRAME_NUMBER // MAX_WINDOW
        if not 1 <= sizes[name] <= limit:
            raise RsgError(f"--{name} must be between 1 and {limit}, not {value}.")
    views, folds = list(tracks.content.views), conventions.folds
    if fold is not None and not folds:
        raise RsgError(f"--fold applies only to data with official folds, not to {tracks.dataset}. Leave it out.")
    return GraphOptions(
        **sizes,
        view=choose(f"view of this {tracks.dataset} data", view or views[0], views),
        fold=choose("fold", folds[0] if fold is None else str(fold), folds) if folds else None,
        format=choose("format", format, FORMATS),
    )


class Counts(msgspec.Struct, kw_only=True):
    """A split's or a shard's size. Nodes are counted once for each window that holds them, as in Table 3."""

    graphs: int
    nodes: int
    edges: int
    labelled_nodes: int
    labelled_nodes_by_class: list[int]
    frames: int
    frames_in_windows: int
    windows_skipped: int
    agents_left_out: dict[str, int]


class ShardInfo(msgspec.Struct, kw_only=True):
    split: str
    path: str
    """Without its suffixes."""
    graphs: int
    frames: int
    sequences: list[str]


class GraphsManifest(Manifest, kw_only=True):
    KIND = "graphs"
    VERSION = 2
    MIGRATIONS = (graphs_from_version_1,)
    MADE_BY = "`rsg build-graphs`"

    dataset: str
    synthetic: bool
    source: str | None
    ingest_options: IngestOptions
    data_fingerprint: str
    """Of the source's content and the options alone, as is that of the tracks."""
    tracks_fingerprint: str
    options: GraphOptions
    is_default_view: bool = True
    features: list[Feature]
    columns: dict[str, str] = msgspec.field(default_factory=dict)
    """Like `measured_columns` and `detected`, as the tracks describe them."""
    measured_columns: list[str] = msgspec.field(default_factory=list)
    detected: dict[str, tuple[int, int]] = msgspec.field(default_factory=dict)
    class_names: list[str]
    class_aliases: dict[str, str]
    edge_types: list[str]
    frame_rate_hz: float | None
    other_rates: dict[str, float] = msgspec.field(default_factory=dict)
    """By sequence, for those at another frame rate."""
    frame_unit: int
    logs: dict[str, str] = msgspec.field(default_factory=dict)
    """By sequence, for those that are not a log of their own."""
    split_rule: str
    frame_coverage: float
    """The share of annotated frames that some window holds."""
    splits: dict[str, Counts]
    source_counts: dict[str, int]
    shards: list[ShardInfo]

    @property
    def feature_names(self) -> list[str]:
        return [*names_of(self.features), *NODE_TYPE_FEATURES]

    def sequences(self, *splits: str) -> list[str]:
        return sorted({name for shard in self.shards if shard.split in splits for name in shard.sequences})

    def table(self) -> Table:
        options = self.options
        columns = {
            "graphs": "Graphs",
            "nodes": "Nodes",
            "edges": "Edges",
            "labelled_nodes": "Labelled nodes",
            "windows_skipped": "Windows skipped",
        }
        rows = [
            [split, f"{len(self.sequences(split)):,}", *(f"{getattr(counts, name):,}" for name in columns)]
            for split, counts in self.splits.items()
        ]
        title = f"{'SYNTHETIC ' * self.synthetic}{self.dataset}: window {options.window}, stride {options.stride}, "
        title += f"step {options.step}, {options.view} view, {options.format}"
        if self.ingest_options.detections:
            title += f", boxes of {Path(self.ingest_options.detections).name}"
        return Table(title, ["Split", "Sequences", *columns.values()], rows)
