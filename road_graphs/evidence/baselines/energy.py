"""The energy score (Liu et al., 2020), and GNNSafe (Wu et al., 2023), which spreads it over the graph."""

from dataclasses import dataclass
from typing import ClassVar

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence, Ranges
from road_graphs.evidence.propagation import diffuse, neighbour_mean
from road_graphs.nn.node_sets import NodeSet


@dataclass
class Energy(Evidence):
    temperature: float = 1.0
    search: ClassVar[Ranges] = {"temperature": (0.1, 100.0)}

    def score(self, nodes: NodeSet) -> Array:
        return (-self.temperature * (nodes.logits.double() / self.temperature).logsumexp(dim=1)).numpy()


@dataclass
class GnnSafe(Evidence):
    steps: int = 2
    own_share: float = 0.5
    search: ClassVar[Ranges] = {"steps": (1, 16), "own_share": (0.1, 0.9)}

    def score(self, nodes: NodeSet) -> Array:
        energies, mean = Energy().score(nodes.everywhere), neighbour_mean(nodes.graph.adjacency, self_loops=False)
        return diffuse(energies, mean, self.steps, 1 - self.own_share).take(nodes.nodes)
