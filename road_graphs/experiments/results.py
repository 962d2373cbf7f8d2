"""A results folder: rows of metrics over seeds, and the tables made from them."""

import math
import statistics
from collections.abc import Sequence

import msgspec

from road_graphs.experiments.published import published_driving
from road_graphs.metrics.catalogue import METRICS
from road_graphs.metrics.records import BENCHMARK_SETTING, Difference, Metrics
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.migrations import results_from_version_1


class Row(msgspec.Struct, kw_only=True):
    """One model in one setting."""

    variant: str = ""
    """What sets it apart from other rows of that model and setting."""
    seeds: list[Metrics]
    folders: list[str] = []
    """Each seed's run, or its pooled folds, relative to the results folder."""
    config: dict[str, object] = {}
    behind_rsgnn: dict[str, Difference] = {}
    """RS-GNN's figures minus this row's, where it ran on the same boxes."""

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

    @property
    def test_key(self) -> str:
        """Equal for rows that were scored on the same boxes, and so compare."""
        about = self.about
        return repr((about.setting, about.data_fingerprint, about.ood_classes, about.scoring, self.variant))

    def values(self, name: str) -> list[float | None]:
        return [metrics.values.get(name) for metrics in self.seeds]

    def mean_and_deviation(self, name: str) -> tuple[float | None, float | None]:
        return mean_and_deviation(self.values(name))

    def interval(self, name: str) -> tuple[float, float] | None:
        """95%, for the mean over seeds. The spread over tracks and the seeds' own add as variances."""
        from scipy.special import stdtrit

        (mean, deviation), count = self.mean_and_deviation(name), len(self.seeds)
        if mean is None or not all(name in metrics.intervals for metrics in self.seeds):
            return None
        of_seeds = stdtrit(count - 1, 0.975) * deviation / math.sqrt(count) if deviation else 0
        low, high = (statistics.fmean(metrics.intervals[name][end] for metrics in self.seeds) for end in (0, 1))
        least, most = METRICS[name].range
        low, high = mean - math.hypot(max(mean - low, 0), of_seeds), mean + math.hypot(max(high - mean, 0), of_seeds)
        return max(low, least), min(high, most)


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


class ResultsManifest(Manifest, kw_only=True):
    KIND = "results"
    FILE = "results.json"
    VERSION = 2
    MIGRATIONS = (results_from_version_1,)
    MADE_BY = "`rsg run`, `rsg benchmark` or `rsg train --seeds`"

    title: str
    rows: list[Row] = msgspec.field(default_factory=list)
    builds: list[BuildRow] = msgspec.field(default_factory=list)
    provenance: dict[str, str | None]

    @property
    def driving_rows(self) -> list[Row]:
        return [row for row in self.rows if row.about.setting != BENCHMARK_SETTING]

    @property
    def benchmark_rows(self) -> list[Row]:
        return [row for row in self.rows if row.about.setting == BENCHMARK_SETTING]
