"""ODIN (Liang et al., 2017): confidence after a step of the inputs that raises it."""

import numpy as np
import torch

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.nn.sparse import dense
from road_graphs.training.node_tasks import Labelled

_NODES_PER_SAMPLED_BATCH = 2048


def odin(backbones: Backbones, nodes: Array, temperature: float = 1000.0, epsilon: float = 1e-3) -> Detection:
    """The gradient is that of the summed log-confidence of a batch's nodes."""
    trained, task = backbones.softmax(), backbones.task
    network, scores = trained.network, []
    batches = len(nodes) // _NODES_PER_SAMPLED_BATCH + 1 if task.batch_size else 1
    for part in np.array_split(nodes, batches):
        batch = task.batch(Labelled(part, np.zeros(len(part), np.int64))).to(network.device)
        batch.x = x = dense(batch.x).requires_grad_()
        confidence = (network.logits(batch).double() / temperature).log_softmax(dim=1).amax(dim=1)
        (gradient,) = torch.autograd.grad(confidence.sum(), x)
        with torch.no_grad():
            batch.x = gradient.sign_().mul_(epsilon).add_(x)
            scores.append(-(network.logits(batch).double() / temperature).softmax(dim=1).amax(dim=1).cpu())
    return trained.detection(nodes, torch.cat(scores))
