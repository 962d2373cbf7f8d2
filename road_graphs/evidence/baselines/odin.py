"""ODIN (Liang et al., 2017): confidence after a step of the inputs that raises it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence, Ranges
from road_graphs.nn.node_sets import NodeSet
from road_graphs.nn.sparse import dense

_NODES_PER_BATCH = 2048


@dataclass
class Odin(Evidence):
    temperature: float = 1000.0
    epsilon: float = 1e-3
    search: ClassVar[Ranges] = {"temperature": (1.0, 1000.0), "epsilon": (1e-5, 1e-1)}

    def score(self, nodes: NodeSet) -> Array:
        """The gradient is that of the summed log-confidence of a batch's nodes. A batch holds whole windows."""
        graph, network, scores = nodes.graph, nodes.network, []
        for part in np.split(nodes.nodes, _cuts(nodes)):
            batch = graph.batch(part, part, network.encoder.hops).to(network.device)
            with torch.enable_grad():
                batch.x = x = dense(batch.x).requires_grad_()
                confidence = (network.logits(batch).double() / self.temperature).log_softmax(dim=1).amax(dim=1)
                (gradient,) = torch.autograd.grad(confidence.sum(), x)
            with torch.no_grad():
                batch.x = gradient.sign_().mul_(self.epsilon).add_(x)
                scores.append(-(network.logits(batch).double() / self.temperature).softmax(dim=1).amax(dim=1).cpu())
        return torch.cat(scores).numpy()


def _cuts(nodes: NodeSet) -> Array:
    graph, wanted = nodes.graph, np.arange(_NODES_PER_BATCH, len(nodes), _NODES_PER_BATCH)
    if graph.window_bounds is None:
        return wanted if graph.fan_out else wanted[:0]
    window = np.searchsorted(graph.window_bounds, nodes.nodes, side="right")
    return np.setdiff1d(np.searchsorted(window, window[wanted]), [0])
