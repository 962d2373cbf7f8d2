"""The leave-out-class protocol. Only this module sees held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch

from road_graphs.arrays import Array
from road_graphs.benchmarks.graphs import NodeGraph
from road_graphs.errors import RsgError
from road_graphs.evaluation.metrics import classification_metrics, detection_metrics
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.sparse import as_features
from road_graphs.training.node_tasks import Labelled, NodeTask

FAN_OUT = 10


@dataclass(frozen=True)
class Truth:
    """The answers for some nodes: a known class's number, or -1 for a held-out class."""

    nodes: Array
    y: Array

    def measure(self, score: Array, probabilities: Array) -> dict[str, float | None]:
        """Both arguments have a row for each of `nodes`."""
        known = self.y >= 0
        classified = classification_metrics(probabilities[known], self.y[known])
        return detection_metrics(score, ~known) | {name: classified[name] for name in ("accuracy", "ece")}


def hold_out(
    graph: NodeGraph, held_out: Sequence[int], seed: int, both_directions: bool, batch_size: int
) -> tuple[NodeTask, Truth, Truth]:
    """The task to learn from, and the truth about the val and test nodes. Held-out nodes stay in the graph."""
    train, val, test = graph.split(seed)
    is_known = (graph.y >= 0) & ~np.isin(graph.y, held_out)
    known = np.unique(graph.y[is_known])
    y = np.where(is_known, np.searchsorted(known, graph.y), -1)
    for name, nodes in (("train", train), ("val", val)):
        if not is_known[nodes].any():
            raise RsgError(f"The {name} split has no node of a known class. Hold out fewer, or change the masks.")
    labelled = [Labelled(nodes[is_known[nodes]], y[nodes[is_known[nodes]]]) for nodes in (train, val)]
    edges = _with_reverses(graph.edges, len(y)) if both_directions else graph.edges
    task = NodeTask(
        as_features(graph.x),
        Adjacency.from_edge_index(torch.from_numpy(edges), len(y)),
        len(known),
        labelled[0],
        labelled[1],
        batch_size,
        FAN_OUT if batch_size else 0,
        graph.edges,
    )
    val, test = (nodes[graph.y[nodes] >= 0] for nodes in (val, test))
    return task, Truth(val, y[val]), Truth(test, y[test])


def _with_reverses(edges: Array, nodes: int) -> Array:
    given = scipy.sparse.csr_array((np.ones(edges.shape[1], bool), edges.astype(np.int32)), (nodes, nodes))
    return np.array((given + given.T).tocoo().coords)
