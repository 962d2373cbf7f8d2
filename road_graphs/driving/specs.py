"""What a run is asked to do, and what it learns besides its weights. Neither needs torch."""

import msgspec

from road_graphs.belief.discounting import Discount
from road_graphs.detectors.class_density import ClassDensity
from road_graphs.driving.features import Input
from road_graphs.graphs.options import GraphOptions
from road_graphs.graphs.shards import Graphs
from road_graphs.training.config import Config


class DataRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A build, as a run remembers it."""

    folder: str
    fingerprint: str
    tracks_fingerprint: str
    dataset: str
    synthetic: bool
    options: GraphOptions
    frame_rate_hz: float | None
    frame_unit: int

    @classmethod
    def of(cls, graphs: Graphs) -> "DataRecord":
        fields = {name: getattr(graphs.manifest, name) for name in cls.__struct_fields__ if name != "folder"}
        return cls(folder=str(graphs.folder.resolve()), **fields)


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    setting: str
    preset: str
    seed: int
    config: Config
    graphs: DataRecord
    ood_graphs: DataRecord | None
    ood_classes: list[str]
    feature_names: list[str]
    zero_padded: bool = False
    """The paper's cross-dataset input: the other dataset's columns by position, then zeros."""
    cv_fold: tuple[int, int] | None = None
    """Which fold of how many."""

    @property
    def builds(self) -> list[DataRecord]:
        return [self.graphs] if self.ood_graphs is None else [self.graphs, self.ood_graphs]


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    temperature: float = 1.0
    discount: Discount | None = None
    flag_above: float | None = None
    """An `ood_score` above this is flagged. None flags nothing."""
    plausible_from: float = 0.0
    """A class is plausible if its upper probability reaches this."""
    nodes: int = 0
    sequences: int = 0


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    class_names: list[str]
    """The head's classes, in order."""
    inputs: list[Input]
    focal_sets: list[tuple[int, ...]]
    density: ClassDensity | None
    size_only_density: ClassDensity | None
    """The baseline that sees only box sizes."""
    calibration: Calibration = Calibration()
    fitted_sequences: list[str] = []
    """Every sequence that training or calibration saw."""
