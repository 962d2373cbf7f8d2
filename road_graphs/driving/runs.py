"""A run folder: `config.json`, `model.safetensors`, `metrics.json` and `predictions.parquet`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from road_graphs.driving.specs import ModelSpec, Plan
from road_graphs.evaluation.records import METRICS_FILE, PREDICTIONS_FILE, Evaluation
from road_graphs.storage.fingerprints import code_digest, value_digest
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.migrations import run_from_version_1
from road_graphs.storage.workspace import PathLike
from road_graphs.training.history import Epoch

if TYPE_CHECKING:
    from road_graphs.driving.scorer import Scorer

MODEL_FILE = "model.safetensors"


class RunManifest(Manifest, kw_only=True):
    KIND = "run"
    FILE = "config.json"
    VERSION = 2
    MIGRATIONS = (run_from_version_1,)
    MADE_BY = "`rsg train`"

    plan: Plan
    model: ModelSpec
    history: list[Epoch]
    provenance: dict[str, str | None]


RUN_FILES = (RunManifest.FILE, MODEL_FILE, METRICS_FILE, PREDICTIONS_FILE)


def run_fingerprint(plan: Plan) -> str:
    """Of the settings, the data's content and the code, but not of where the data lies."""
    portable = msgspec.to_builtins(plan) | {"graphs": [build.fingerprint for build in plan.builds], "ood_graphs": None}
    return value_digest(RunManifest.VERSION, code_digest(), portable)


@dataclass(frozen=True)
class Run(Evaluation):
    manifest: RunManifest

    @classmethod
    def open(cls, folder: "PathLike | Run") -> "Run":
        return folder if isinstance(folder, Run) else cls(Path(folder), RunManifest.read(folder))

    def scorer(self, device: str | None = None) -> "Scorer":
        """The model, loaded. Nothing in a run folder is executed."""
        import safetensors.torch
        import torch

        from road_graphs.driving.scorer import Scorer
        from road_graphs.nn.network import Network
        from road_graphs.training.devices import choose_device
        from road_graphs.training.networks import make_encoder, make_head

        spec, config = self.manifest.model, self.manifest.plan.config
        with torch.random.fork_rng([]):
            head = make_head(config, len(spec.class_names), spec.focal_sets)
            network = Network(make_encoder(config, len(spec.inputs)), head)
        network.load_state_dict(safetensors.torch.load(self.manifest.read_file(self.folder, MODEL_FILE)))
        return Scorer(spec, config, network.to(choose_device(device)).eval())


def load_run(folder: PathLike) -> Run:
    return Run.open(folder)
