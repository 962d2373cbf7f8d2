"""Spreading node values over the graph."""

from typing import Any

import numpy as np
import scipy.sparse

from road_graphs.arrays import Array
from road_graphs.nn.adjacency import Adjacency


def neighbour_mean(graph: Adjacency, self_loops: bool) -> Any:
    """The sparse matrix that averages over each node's sources. A node without others keeps its own value."""
    weights = np.ones(len(graph.sources), np.float32)
    if not self_loops:
        weights[(graph.sources == graph.targets) & (np.diff(graph.bounds) > 1)[graph.targets]] = 0
    weights /= np.bincount(graph.targets, weights).astype(np.float32)[graph.targets]
    shape = (graph.num_targets, graph.num_sources)
    return scipy.sparse.csr_array((weights, graph.sources.astype(np.int32), graph.bounds), shape)


def diffuse(values: Array, mean: Any, steps: int, share: float) -> Array:
    """At each step, `share` of a node's value comes from its neighbours."""
    for _ in range(steps if share else 0):
        values = (1 - share) * values + share * (mean @ values)
    return values
