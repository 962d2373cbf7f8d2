"""One-to-one pairing of boxes, at a cost that grows with the candidate pairs and not with their square."""

from itertools import pairwise
from typing import Any

import numpy as np

from road_graphs.arrays import Array, run_starts

_PAIRS_PER_SOLVE = 1024  # The solver's time grows with the square of its rows, so it gets many small problems.
_RESOLUTION = 2**30  # Whole numbers keep the solver clear of rounding.
FRAMES_APART = 1e7


def in_frames(points: Array, frame: Array) -> Array:
    """The points with one more axis, along which frames lie too far apart for any search to cross."""
    return np.column_stack([points, frame * FRAMES_APART])


def search_tree(points: Array) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False, compact_nodes=False)


def best_pairs(left: Array, right: Array, gain: Array) -> tuple[Array, Array]:
    """Of the distinct candidate pairs, those with the greatest total gain that use no box twice.

    Gains are at most 1, and pairs that gain nothing are never chosen.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    left, right, gain = (values[gain > 0] for values in (left, right, gain))
    is_chosen = (np.bincount(left)[left] == 1) & (np.bincount(right)[right] == 1)
    contested = np.flatnonzero(~is_chosen)
    if len(contested):
        size = left.max() + right.max() + 2
        graph = coo_array((gain[contested], (left[contested], left.max() + 1 + right[contested])), (size, size))
        cluster = connected_components(graph, directed=False)[1][left[contested]]
        order = np.argsort(cluster, kind="stable")
        starts = np.flatnonzero(run_starts(cluster[order]))
        for start, stop in pairwise([*starts[run_starts(starts // _PAIRS_PER_SOLVE)], len(order)]):
            pairs = contested[order[start:stop]]
            is_chosen[pairs] = _solve(left[pairs], right[pairs], gain[pairs])
    return left[is_chosen], right[is_chosen]


def _solve(left: Array, right: Array, gain: Array) -> Array:
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    row, column = (np.unique(side, return_inverse=True)[1] for side in (left, right))
    alone = np.arange(row.max() + 1)  # Each row may instead take a column of its own, and gain nothing.
    costs = np.round((2 - np.append(gain, np.zeros(len(alone)))) * _RESOLUTION)
    places = np.append(row, alone), np.append(column, column.max() + 1 + alone)
    _, partner = min_weight_full_bipartite_matching(csr_matrix((costs, places)))
    return np.asarray(partner[row] == column)
