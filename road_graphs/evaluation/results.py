"""A results folder: rows of metrics over seeds, and the tables made from them."""

import math
import statistics
from collections.abc import Sequence

import msgspec

from road_graphs.evaluation.published import published_driving
from road_graphs.evaluation.records import Metrics
from road_graphs.storage.manifests import Manifest


class Row(msgspec.Struct, kw_only=True):
    """One model in one setting."""

    variant: str = ""
    """What sets it apart from other rows of that model and setting."""
    seeds: list[Metrics]
    folders: list[str] = []
    """Each seed's run, or its pooled folds, relative to the results folder."""
    config: dict[str, object] = {}

    @property
    def about(self) -> Metrics:
        return self.seeds[0]

    @property
    def key(self) -> str:
        about = self.about
        return "/".join(filter(None, [about.setting, about.model, about.preset, self.variant]))

    @property
    def published(self) -> dict[str, float]:
        about = self.about
        return published_driving(about.setting, about.model, about.ood_classes) if about.has_papers_data else {}

    def values(self, name: str) -> list[float | None]:
        return [metrics.values.get(name) for metrics in self.seeds]

    def mean_and_deviation(self, name: str) -> tuple[float | None, float | None]:
        return mean_and_deviation(self.values(name))


def mean_and_deviation(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    """Undefined if any value is; the sample deviation needs two."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    if not known or len(known) < len(values):
        return None, None
    return statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None


class BuildRow(msgspec.Struct, kw_only=True):
    """A row of Table 3."""

    dataset: str
    synthetic: bool
    windowing: str
    counts: tuple[int, int, int, int]
    fingerprint: str
    detector: str | None = None


class BenchmarkRow(msgspec.Struct, kw_only=True):
    """One score of one model on one benchmark, for one seed."""

    dataset: str
    model: str
    score: str
    seed: int
    auroc: float | None
    auprc: float | None
    fpr95: float | None
    accuracy: float | None
    ece: float | None
    variant: str = ""
    selection: str = "known-val"
    """`ood-val` if held-out labels of validation nodes chose the settings."""
    synthetic: bool = False
    papers_protocol: bool = True
    data_fingerprint: str = ""
    config: dict[str, object] = {}


class ResultsManifest(Manifest, kw_only=True):
    KIND = "results"
    FILE = "results.json"
    MADE_BY = "`rsg run`, `rsg benchmark` or `rsg train --seeds`"

    title: str
    rows: list[Row] = msgspec.field(default_factory=list)
    builds: list[BuildRow] = msgspec.field(default_factory=list)
    benchmarks: list[BenchmarkRow] = msgspec.field(default_factory=list)
    provenance: dict[str, str | None]
