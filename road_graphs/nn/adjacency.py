"""Edges, grouped once for all the layers and steps that use them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.nn.kernels import group_edges


class ByTarget(NamedTuple):
    bounds: Array
    sources: Array
    targets: Array
    order: Array
    """Each grouped edge's position in `edge_index`."""


class Adjacency:
    """Edges from `num_sources` nodes to `num_targets` nodes. It adds no self-loops and checks no index."""

    def __init__(self, edge_index: Tensor, num_sources: int, num_targets: int | None = None) -> None:
        self.edge_index = edge_index
        self.num_sources = num_sources
        self.num_targets = num_sources if num_targets is None else num_targets

    @classmethod
    def checked(cls, edge_index: Tensor, num_sources: int, num_targets: int, self_loops: bool) -> "Adjacency":
        """From a user's edges. With `self_loops`, each node gets exactly one, as in PyG."""
        if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point() or edge_index.is_sparse:
            raise ValueError(f"edge_index must be integers of shape (2, edges), not {tuple(edge_index.shape)}")
        edges = edge_index.as_subclass(Tensor).long()
        for ends, count in zip(edges, (num_sources, num_targets), strict=True):
            if len(ends) and not 0 <= int(ends.min()) <= int(ends.max()) < count:
                raise IndexError(f"edge_index refers to nodes outside 0 to {count - 1}")
        if self_loops:
            loops = torch.arange(min(num_sources, num_targets), device=edges.device).expand(2, -1)
            edges = torch.cat([edges[:, edges[0] != edges[1]], loops], dim=1)
        return cls(edges, num_sources, num_targets)

    def to(self, device: torch.device) -> "Adjacency":
        if self.edge_index.device == device:
            return self
        return Adjacency(self.edge_index.to(device), self.num_sources, self.num_targets)

    @cached_property
    def by_target(self) -> ByTarget:
        sources, targets = np.ascontiguousarray(self.edge_index.numpy())
        bounds, order = group_edges(targets, self.num_targets)
        # Unsigned indices spare the kernels the check for negative ones.
        return ByTarget(bounds, sources[order].astype(np.uint32), targets[order].astype(np.uint32), order)

    @cached_property
    def by_source(self) -> tuple[Array, Array]:
        """Each source's bounds, and its edges as positions in `by_target`."""
        return group_edges(self.by_target.sources.astype(np.int64), self.num_sources)
