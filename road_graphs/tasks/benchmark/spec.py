"""Which benchmark an experiment uses, and how."""

import msgspec

from road_graphs.storage.manifests import Manifest


class BenchmarkManifest(Manifest, kw_only=True):
    KIND = "benchmark graph"
    MADE_BY = "`rsg benchmark`"

    data_fingerprint: str
    name: str
    nodes: int
    classes: list[int]
    synthetic: bool


class BenchmarkSpec(msgspec.Struct, frozen=True, kw_only=True, tag="benchmark"):
    """A stored graph, and how an experiment uses it."""

    folder: str
    manifest: BenchmarkManifest
    papers_classes: list[int] | None
    """Those that the paper holds out, if it has this graph."""
    sampled: bool
    ood_classes: list[int] = []
    tuning_trials: int = 0
    """Above 0, held-out labels of validation nodes choose the settings."""
