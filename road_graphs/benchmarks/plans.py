"""One model on one benchmark with one seed: what to run, and where its result is kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from road_graphs.benchmarks.store import StoredGraph
from road_graphs.evaluation.results import BenchmarkRow
from road_graphs.storage.fingerprints import code_digest, value_digest
from road_graphs.training.config import BENCHMARK, SAMPLED_BENCHMARK, Config

_POWER_SET_UP_TO_CLASSES = 8
_PAPER_BUDGET = 20


@dataclass(frozen=True)
class Trial:
    graph: StoredGraph
    held_out: list[int]
    seed: int
    model: str
    changes: dict[str, Any]
    variant: str
    tuning_trials: int
    """Above 0, held-out labels of validation nodes choose the settings."""

    @property
    def config(self) -> Config:
        config = SAMPLED_BENCHMARK if self.graph.sampled else BENCHMARK
        if self.model == "rsgnn-paper":
            few = len(self.graph.manifest.classes) - len(self.held_out) <= _POWER_SET_UP_TO_CLASSES
            config = config.updated({"focal_sets": "power-set" if few else "tsne-gmm", "focal_budget": _PAPER_BUDGET})
        return config.updated(self.changes)

    def file(self, folder: Path) -> Path:
        inputs = (self.graph.manifest.fingerprint, self.held_out, self.config, self.variant, self.tuning_trials)
        return folder / f"{self.model}-seed{self.seed}-{value_digest(code_digest(), *inputs)}.json"

    def result(self, folder: Path) -> list[BenchmarkRow] | None:
        try:
            return msgspec.json.decode(self.file(folder).read_bytes(), type=list[BenchmarkRow])
        except (FileNotFoundError, msgspec.DecodeError):
            return None
