"""What a run is asked to do, and what it learns besides its weights. Neither needs torch."""

from pathlib import Path

import msgspec

from road_graphs.belief.discounting import Discount
from road_graphs.detectors.class_density import ClassDensity
from road_graphs.driving.features import Input
from road_graphs.graphs.options import NODE_TYPE_FEATURES, GraphOptions
from road_graphs.graphs.shards import Graphs
from road_graphs.storage.features import Feature, names_of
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
    features: list[Feature]
    class_aliases: dict[str, str]
    is_default_view: bool = True
    measured_columns: list[str] = []
    known_roles: dict[str, str] = {}
    """What a table's columns meant, where their names do not say."""
    detector: str | None = None
    """The name of the file or folder of detections; None for annotations."""

    @classmethod
    def of(cls, graphs: Graphs) -> "DataRecord":
        manifest, options = graphs.manifest, graphs.manifest.ingest_options
        unrecognisable = {one.name: str(one.role) for one in manifest.features if one.role in ("trait", "flag")}
        return cls(
            folder=str(graphs.folder.resolve()),
            known_roles=unrecognisable | options.known_roles | options.roles,
            detector=options.detections and Path(options.detections).name,
            **{name: getattr(manifest, name) for name in cls.__struct_fields__ if hasattr(manifest, name)},
        )


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    setting: str
    preset: str
    seed: int
    config: Config
    graphs: DataRecord
    ood_graphs: DataRecord | None
    ood_classes: list[str]
    features: list[Feature]
    """Those that the model reads."""
    zero_padded: bool = False
    """The paper's cross-dataset input: the other dataset's columns by position, then zeros."""
    cv_fold: tuple[int, int] | None = None
    """Which fold of how many."""

    @property
    def feature_names(self) -> list[str]:
        return [*names_of(self.features), *NODE_TYPE_FEATURES]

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
    untrained_classes: list[str] = []
    """Not held out, but without a training agent, and so novel too."""
    doubt_out_of_range: float = 0.99
    """The least ignorance for an agent with an input far from all that training saw."""
