"""The stored results of scoring: `metrics.json` and `predictions.parquet`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from road_graphs.storage.columns import read_parquet
from road_graphs.storage.features import Feature
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.migrations import geometry_of_version_1

if TYPE_CHECKING:
    import pandas as pd

METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.parquet"
FEWEST_TRACKS = 5
"""Resampling fewer gives an interval that is too narrow, and for one track has no width at all."""


class Subject(msgspec.Struct, kw_only=True):
    """What was measured."""

    setting: str
    model: str
    preset: str
    seed: int
    data: str
    synthetic: bool
    data_fingerprint: str
    ood_classes: list[str]
    scoring: str
    false_alarm_rate: float
    frame_steps: list[int]
    """Frame numbers between a window's frames, in the dataset and in any other one."""
    geometry: list[Feature] = msgspec.field(
        default_factory=lambda: msgspec.convert(geometry_of_version_1(), list[Feature])
    )
    """The features from which a box is drawn."""
    class_aliases: list[dict[str, str]] = []
    """Of the dataset and of any other one."""
    has_papers_data: bool = True


class Metrics(Subject, kw_only=True):
    format_version: int = 1
    values: dict[str, float | None]
    """None where undefined."""
    undefined: dict[str, str]
    """Why."""
    intervals: dict[str, tuple[float, float]]
    """95%, from resampling whole tracks. Absent where there are too few."""
    counts: dict[str, int]
    by_class: list["ClassMetrics"]


class ClassMetrics(msgspec.Struct, kw_only=True):
    name: str
    is_ood: bool
    boxes: int
    tracks: int
    flagged: float
    accuracy: float | None = None
    auroc: float | None = None
    fpr95: float | None = None


class EvaluationManifest(Manifest, kw_only=True):
    KIND = "evaluation"
    FILE = "evaluation.json"
    MADE_BY = "`rsg evaluate`"


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    manifest: Manifest

    @cached_property
    def metrics(self) -> Metrics:
        return msgspec.json.decode(self.manifest.read_file(self.folder, METRICS_FILE), type=Metrics)

    def predictions(self) -> "pd.DataFrame":
        return read_parquet(self.manifest.read_file(self.folder, PREDICTIONS_FILE)).to_pandas()
