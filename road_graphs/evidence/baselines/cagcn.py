"""CaGCN (Wang et al., 2021): a GCN on the logits gives each node its own temperature."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from road_graphs.errors import RsgError
from road_graphs.evidence.base import Evidence, Ranges, Scores
from road_graphs.evidence.propagation import neighbour_mean
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch
from road_graphs.nn.node_sets import NodeSet
from road_graphs.nn.sparse import dense
from road_graphs.training.config import BENCHMARK
from road_graphs.training.networks import Training
from road_graphs.training.task import OneBatch
from road_graphs.training.trainer import fit

_WIDTH = 16
_GAP_WEIGHT = 0.5
_NODES_FOR_FITTING = 10_000
_TRAINING = {"epochs": 200, "patience": 0}


def gcn_inputs(logits: Tensor, graph: Adjacency) -> Tensor:
    """Each node's logits, those after the GCN's first (constant) propagation, and 1 / sqrt(degree)."""
    roots = np.sqrt(np.diff(graph.bounds)).astype(np.float32)[:, None]
    propagated = roots * (neighbour_mean(graph, self_loops=True) @ (logits.numpy() / roots))
    return torch.from_numpy(np.hstack([logits.numpy(), propagated, 1 / roots]))


class Calibrator(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.first, self.second = nn.Linear(classes, _WIDTH), nn.Linear(_WIDTH, 1)

    def calibrated(self, inputs: Tensor, adjacency: Adjacency) -> Tensor:
        logits, propagated, norm = inputs.split([self.classes, self.classes, 1], dim=1)
        hidden = nn.functional.dropout(self.first(propagated).relu(), 0.5, self.training)
        sources, targets = adjacency.edge_index(inputs.device)
        messages, count = (norm * hidden @ self.second.weight.T)[sources], adjacency.num_targets
        scalar = norm[:count] * inputs.new_zeros(count, 1).index_add(0, targets, messages) + self.second.bias
        return torch.mul(logits[:count], torch.logaddexp(scalar, scalar.new_tensor(1.1).log()))

    def forward(self, batch: Batch) -> Tensor:
        logits = self.calibrated(dense(batch.x), batch.adjacencies[0])
        top = logits.softmax(dim=1).topk(2)
        gap = top.values[:, 0] - top.values[:, 1]
        penalty = torch.where(top.indices[:, 0] == batch.y, 1 - gap, gap).mean()
        return nn.functional.cross_entropy(logits, batch.y) + _GAP_WEIGHT * penalty


@dataclass
class Cagcn(Evidence):
    decay: float = 5e-3
    search: ClassVar[Ranges] = {"decay": (1e-4, 1e-1)}

    def fit(self, known: NodeSet, training: Training) -> None:
        job, validation = training.job.part("CaGCN"), replace(training.task.validation, inference=known.inference)
        if not len(validation):
            raise RsgError("cagcn is fitted on validation nodes of known classes, and there are none. Add some.")
        with job.seeded():
            calibrator = Calibrator(len(training.task.class_names))
        config = BENCHMARK.updated(_TRAINING | {"weight_decay": self.decay})
        fit(calibrator, OneBatch(_batch_of(validation.thinned(_NODES_FOR_FITTING))), config, job)
        self.weights = calibrator.cpu().state_dict()

    @torch.no_grad()
    def score(self, nodes: NodeSet) -> Scores:
        with torch.device("meta"):
            calibrator = Calibrator(self.weights["first.weight"].shape[1]).eval()
        calibrator.load_state_dict(self.weights, assign=True)
        batch = _batch_of(nodes)
        probabilities = calibrator.calibrated(dense(batch.x), batch.adjacencies[0]).double().softmax(dim=1)
        # 1 - max, summed from the other classes so that confident nodes do not tie.
        return Scores(probabilities.sort(dim=1).values[:, :-1].sum(dim=1).numpy(), probabilities=probabilities)


def _batch_of(nodes: NodeSet) -> Batch:
    needed, adjacencies = nodes.graph.neighbourhoods.around(nodes.nodes, hops=1)
    inputs = gcn_inputs(nodes.everywhere.logits, nodes.graph.adjacency)
    return Batch(inputs[needed], adjacencies, torch.from_numpy(nodes.y))
