"""Distances to the nearest reference nodes."""

import numpy as np
import torch
from torch import Tensor

from road_graphs.arrays import Array

MAX_REFERENCES = 8_192
_PAIRS_PER_CHUNK = 1 << 22


def thinned(count: int, limit: int = MAX_REFERENCES) -> Array:
    """Positions of a fixed random sample, which keeps the cost linear in the size of the graph."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


class NearestNeighbours:
    """The mean Euclidean distance to the `k` nearest references, by default between unit vectors."""

    def __init__(self, references: Tensor, k: int = 10, normalise: bool = True) -> None:
        self.normalise = normalise
        self.kept = thinned(len(references))
        self.references = self._prepared(references[self.kept])
        self.k = min(k, len(self.references))

    def score(self, queries: Tensor) -> Array:
        return np.asarray(self.nearest(queries, self.k)[0].mean(dim=1).double().numpy())

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Distances in rising order, and the references' positions."""
        squares, size = self.references.square().sum(dim=1), _PAIRS_PER_CHUNK // len(self.references)
        # Allocated once: small results kept between large temporaries would fragment the heap by gigabytes.
        distances, positions = torch.empty(len(queries), k), torch.empty(len(queries), k, dtype=torch.int64)
        scratch = torch.empty(min(size, len(queries)), len(self.references))
        for start in range(0, len(queries), size):
            rows = slice(start, start + size)
            chunk = self._prepared(queries[rows])
            partial = torch.addmm(squares, chunk, self.references.T, alpha=-2, out=scratch[: len(chunk)])
            if k == 1:  # numpy's argmin is several times faster than topk.
                positions[rows, 0] = torch.from_numpy(partial.numpy().argmin(axis=1))
            else:
                positions[rows] = partial.topk(k, largest=False).indices
            # Measured again directly: the expansion above cannot tell a duplicate from a near miss.
            distances[rows] = (chunk[:, None] - self.references[positions[rows]]).norm(dim=2)
        return distances, torch.from_numpy(self.kept)[positions]

    def _prepared(self, rows: Tensor) -> Tensor:
        rows = rows.detach().cpu().float()
        return torch.nn.functional.normalize(rows) if self.normalise else rows
