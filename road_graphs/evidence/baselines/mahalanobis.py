"""The least Mahalanobis distance to a class (Lee et al., 2018), squared."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence, Ranges
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training


@dataclass
class Mahalanobis(Evidence):
    ridge: float = 1e-6
    """A share of the mean variance, which keeps dead units from dividing by zero."""
    search: ClassVar[Ranges] = {"ridge": (1e-8, 1.0)}

    def fit(self, known: NodeSet, training: Training) -> None:
        z, (_, y) = known.embedding.double(), torch.from_numpy(known.y).unique(return_inverse=True)
        self.means = torch.stack([z[y == label].mean(dim=0) for label in y.unique()])
        z -= self.means[y]
        variances, axes = torch.linalg.eigh(z.T @ z / len(z))
        self.whitening = axes / (variances.clamp(min=0) + self.ridge * variances.mean() + 1e-30).sqrt()

    def score(self, nodes: NodeSet) -> Array:
        distances = torch.cdist(nodes.embedding.double() @ self.whitening, self.means @ self.whitening)
        return distances.amin(dim=1).square().numpy()
