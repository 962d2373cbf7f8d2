"""The least Mahalanobis distance to a class (Lee et al., 2018)."""

import torch

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection


def mahalanobis(backbones: Backbones, nodes: Array, ridge: float = 1e-6) -> Detection:
    """The squared distance. `ridge`, a share of the mean variance, keeps dead units from dividing by zero."""
    trained, train = backbones.softmax(), backbones.task.train
    z, (_, y) = trained.layers[-1][train.nodes].double(), torch.from_numpy(train.y).unique(return_inverse=True)
    means = torch.stack([z[y == label].mean(dim=0) for label in y.unique()])
    z -= means[y]
    variances, axes = torch.linalg.eigh(z.T @ z / len(z))
    whitening = axes / (variances.clamp(min=0) + ridge * variances.mean() + 1e-30).sqrt()
    distances = torch.cdist(trained.layers[-1][nodes].double() @ whitening, means @ whitening)
    return trained.detection(nodes, distances.amin(dim=1).square())
