"""Joint latent density estimation: nearest neighbours across all layers."""

import torch
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.neighbours import NearestNeighbours


def jlde(backbones: Backbones, nodes: Array, k: int = 5, variance: float = 0.95) -> Detection:
    trained, train = backbones.softmax(), backbones.task.train.nodes
    axes = [_principal_axes(layer[train], variance) for layer in trained.layers]

    def joint(rows: Array) -> Tensor:
        return torch.cat([layer[rows] @ own for layer, own in zip(trained.layers, axes, strict=True)], dim=1)

    return trained.detection(nodes, NearestNeighbours(joint(train), k, normalise=False).score(joint(nodes)))


def _principal_axes(z: Tensor, variance: float) -> Tensor:
    variances, axes = torch.linalg.eigh(z.T.cov(correction=0).double())
    explained = variances.flip(0).cumsum(dim=0)
    return torch.as_tensor(axes.flip(1)[:, : int((explained < variance * explained[-1]).sum()) + 1].float())
