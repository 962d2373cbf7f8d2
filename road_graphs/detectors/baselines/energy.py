"""The energy score (Liu et al., 2020), and GNNSafe (Wu et al., 2023), which spreads it over the graph."""

from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.propagation import diffuse, neighbour_mean


def energy_of(logits: Tensor, temperature: float = 1.0) -> Tensor:
    return -temperature * (logits.double() / temperature).logsumexp(dim=1)


def energy(backbones: Backbones, nodes: Array, temperature: float = 1.0) -> Detection:
    trained = backbones.softmax()
    return trained.detection(nodes, energy_of(trained.logits[nodes], temperature))


def gnnsafe(backbones: Backbones, nodes: Array, steps: int = 2, own_share: float = 0.5) -> Detection:
    trained, mean = backbones.softmax(), neighbour_mean(backbones.task.graph, self_loops=False)
    return trained.detection(nodes, diffuse(energy_of(trained.logits).numpy(), mean, steps, 1 - own_share)[nodes])
