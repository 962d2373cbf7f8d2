"""CaGCN (Wang et al., 2021): a GCN on the logits gives each node its own temperature."""

import numpy as np
import torch
from torch import Tensor, nn

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.propagation import neighbour_mean
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch
from road_graphs.nn.sparse import dense
from road_graphs.training.config import BENCHMARK
from road_graphs.training.node_tasks import OneBatch
from road_graphs.training.trainer import fit

_WIDTH = 16
_GAP_WEIGHT = 0.5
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


def cagcn(backbones: Backbones, nodes: Array, decay: float = 5e-3) -> Detection:
    task, job = backbones.task, backbones.job.part("CaGCN")
    inputs = gcn_inputs(backbones.softmax().logits, task.graph)

    def around(outputs: Array, y: Array) -> Batch:
        needed, adjacencies = task.neighbourhoods.around(outputs, hops=1)
        return Batch(inputs[needed], adjacencies, torch.from_numpy(y))

    with job.seeded():
        calibrator = Calibrator(task.classes)
    rows, config = task.validation_rows, BENCHMARK.updated(_TRAINING | {"weight_decay": decay})
    fit(calibrator, OneBatch(around(task.val.nodes[rows], task.val.y[rows])), config, job)
    with torch.no_grad():
        batch = around(nodes, nodes)
        probabilities = calibrator.cpu().calibrated(dense(batch.x), batch.adjacencies[0]).double().softmax(dim=1)
    # 1 - max, summed from the other classes so that confident nodes do not tie.
    doubt = probabilities.sort(dim=1).values[:, :-1].sum(dim=1)
    return Detection({"ood_score": doubt.numpy()}, probabilities.numpy())
