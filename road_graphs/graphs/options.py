"""What to build, and the record of a finished build."""

import msgspec

from road_graphs.errors import RsgError, choose
from road_graphs.limits import MAX_FRAME_NUMBER, MAX_WINDOW
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.tracks import IngestOptions, TracksManifest

SPLITS = ("train", "val", "test")
FORMATS = ("parquet", "hdf5")
NODE_TYPE_FEATURES = ["is_scene", "is_agent"]
EDGE_TYPES = ["self_loop", "scene_agent", "scene_scene", "same_track"]
_ROAD_WINDOWING = (4, 4, 5)
_USUAL_WINDOWING = (3, 1, 1)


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
    """Check the options and fill in the dataset's defaults, which are the paper's."""
    defaults = _ROAD_WINDOWING if tracks.dataset.startswith("road") else _USUAL_WINDOWING
    sizes = {}
    for name, value, default in zip(("window", "stride", "step"), (window, stride, step), defaults, strict=True):
        sizes[name] = default if value is None else value
        limit = MAX_WINDOW if name == "window" else MAX_FRAME_NUMBER // MAX_WINDOW
        if not 1 <= sizes[name] <= limit:
            raise RsgError(f"--{name} must be between 1 and {limit}, not {value}.")
    if fold is not None and tracks.dataset != "road":
        raise RsgError(f"--fold applies only to --dataset road, not {tracks.dataset}. Leave it out.")
    views = list(tracks.content.views)
    return GraphOptions(
        **sizes,
        view=choose(f"view of this {tracks.dataset} data", view or views[0], views),
        fold=choose("fold", str(1 if fold is None else fold), ["1", "2", "3", "paper"])
        if tracks.dataset == "road"
        else None,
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
    MADE_BY = "`rsg build-graphs`"

    dataset: str
    synthetic: bool
    source: str | None
    ingest_options: IngestOptions
    tracks_fingerprint: str
    options: GraphOptions
    feature_names: list[str]
    class_names: list[str]
    edge_types: list[str]
    frame_rate_hz: float | None
    frame_unit: int
    split_rule: str
    frame_coverage: float
    """The share of annotated frames that some window holds."""
    splits: dict[str, Counts]
    source_counts: dict[str, int]
    shards: list[ShardInfo]

    def sequences(self, *splits: str) -> list[str]:
        return sorted({name for shard in self.shards if shard.split in splits for name in shard.sequences})
