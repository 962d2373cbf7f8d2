"""What every detector takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.nn.network import Network
from road_graphs.training.config import Config
from road_graphs.training.networks import train_network
from road_graphs.training.node_tasks import NodeTask
from road_graphs.training.trainer import Job


class Detection(NamedTuple):
    """One row for each node asked about. Every score is higher for more novel nodes."""

    scores: dict[str, Array]
    """`ood_score`, the recommended one, comes first."""
    probabilities: Array


@dataclass(frozen=True)
class Trained:
    """A network and, once needed, its outputs for every node."""

    network: Network
    task: NodeTask

    @cached_property
    def layers(self) -> list[Tensor]:
        return self.task.embed(self.network.encoder)

    @cached_property
    def logits(self) -> Tensor:
        return self.logits_of(self.layers)

    @torch.no_grad()
    def logits_of(self, layers: list[Tensor]) -> Tensor:
        return self.network.read_out([layer.to(self.network.device) for layer in layers]).cpu()

    def detection(self, nodes: Array, score: Tensor | Array) -> Detection:
        """A post-hoc score beside the softmax's own probabilities."""
        probabilities = self.logits[nodes].double().softmax(dim=1).numpy()
        return Detection({"ood_score": torch.as_tensor(score).double().numpy()}, probabilities)


class Backbones:
    """Trains each network on first use, so that detectors share them."""

    def __init__(self, task: NodeTask, config: Config, job: Job) -> None:
        self.task, self.config, self.job = task, config, job
        self._networks: dict[tuple[Config, int], Network] = {}
        self._latest: dict[tuple[Config, int], Trained] = {}

    def with_config(self, config: Config) -> "Backbones":
        other = Backbones(self.task, config, self.job)
        other._networks, other._latest = self._networks, self._latest
        return other

    def softmax(self, member: int = 0) -> Trained:
        return self._trained(replace(self.config, model="vanilla"), member)

    def belief(self) -> Trained:
        return self._trained(replace(self.config, model="rsgnn"), 0)

    def validation_error(self, network: Network) -> float:
        return self.task.validation_error(network.logits, network.head, self.job.device)

    def _trained(self, config: Config, member: int) -> Trained:
        key, task = (config, member), self.task
        if key not in self._networks:
            job = self.job.part(f"{config.model} {member + 1}")
            batches, features = task.training_batches(), task.x.shape[1]
            self._networks[key], _ = train_network(batches, features, task.classes, config, job, self.validation_error)
        if key not in self._latest:  # Only one network's outputs are kept: on a large graph they take gigabytes.
            self._latest.clear()
            self._latest[key] = Trained(self._networks[key], task)
        return self._latest[key]


Detector = Callable[..., Detection]
"""Called as `detector(backbones, nodes, **settings)`."""
