"""The graph energy-based model (Fuchsgruber et al., 2024)."""

import numpy as np
import torch
from scipy.special import logsumexp

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.propagation import diffuse, neighbour_mean

_VARIANCE_FLOOR = 1e-3  # Of the mean variance: a unit can be dead for a whole class.


def gebm(backbones: Backbones, nodes: Array, steps: int = 10, own_share: float = 0.5) -> Detection:
    trained, task = backbones.softmax(), backbones.task
    layers = task.embed(trained.network.encoder, edges=False)
    z, logits, train = layers[-1], trained.logits_of(layers).double().numpy(), task.train
    floor = _VARIANCE_FLOOR * z[train.nodes].var(dim=0, correction=0).mean() + 1e-12
    present, columns = np.unique(train.y), []
    for label in present:
        variance, mean = torch.var_mean(z[train.nodes[train.y == label]], dim=0, correction=0)
        distance = ((z - mean).square_() @ (1 / (variance + floor))).double().numpy()
        # Measured on training nodes, so that novel nodes cannot stretch the range.
        (low, high), wanted = (np.quantile(v[train.nodes], [0.025, 0.975]) for v in (distance, logits[:, label]))
        columns.append(wanted[0] + (distance - low) * (wanted[1] - wanted[0]) / max(high - low, 1e-12))
    energies = logits[:, present] - np.stack(columns, axis=1)

    mean_matrix = neighbour_mean(task.graph, self_loops=True)
    own = -logsumexp(energies, axis=1)
    local = -logsumexp(diffuse(energies, mean_matrix, steps, 1 - own_share), axis=1)
    return trained.detection(nodes, (own + local + diffuse(own, mean_matrix, steps, 1 - own_share))[nodes])
