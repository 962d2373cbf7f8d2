"""Evidence of novelty in one large graph: how far each node is from its nearest training node."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence, Ranges
from road_graphs.evidence.neighbours import NearestNeighbours, thinned
from road_graphs.evidence.propagation import diffuse, neighbour_mean
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training
from road_graphs.training.task import Task

_DIMENSIONS = 128
_NODES_FOR_AXES = 20_000
_NODES_PER_CHUNK = 65_536
_SHARPNESS = 4


@dataclass
class GraphNovelty(Evidence):
    """Fitting scores every node of the graph, and it can score no other."""

    steps: int = 10
    search: ClassVar[Ranges] = {"steps": (0, 20)}

    def fit(self, known: NodeSet, training: Training) -> None:
        views = Views(training.task)
        self.values = views.spread(views.distances(known.everywhere.layers[0]), self.steps)

    def score(self, nodes: NodeSet) -> Array:
        return np.asarray(self.values[nodes.nodes])


class Views:
    """Looks at a node in several views: its features, its embedding, and whom it links to or from.

    Labelled nodes show how to combine them. Where neighbours share classes, all views count alike and the
    result is spread over the graph. Where they do not, nothing is spread, and the views whose nearest
    training node most often has the right class dominate. Whether a node is labelled never enters its own
    evidence: a training node is compared with the others only.
    """

    def __init__(self, task: Task) -> None:
        self.graph, self.train, self.val = task.known.graph, task.known, task.validation

    @cached_property
    def homophily(self) -> float:
        """Adjusted homophily (Platonov et al., 2023) over edges between training nodes, from 0 to 1."""
        graph, y = self.graph.adjacency, np.full(len(self.graph), -1, np.int16)
        y[self.train.nodes] = self.train.y
        sources, targets = y[graph.sources], y[graph.targets]
        counted = (sources >= 0) & (targets >= 0) & (graph.sources != graph.targets)
        if not counted.any():
            return 0.0
        by_chance = ((np.bincount(targets[counted]) / counted.sum()) ** 2).sum()
        agreement = (sources[counted] == targets[counted]).mean()
        return float(np.clip((agreement - by_chance) / max(1 - by_chance, 1e-9), 0, 1))

    @cached_property
    def links(self) -> list[Any]:
        """The shipped adjacency matrix, and its transpose if that differs."""
        graph, edges = self.graph.adjacency, self.graph.shipped_edges
        sources, targets = (graph.sources, graph.targets) if edges is None else edges
        sources, targets = (ends[sources != targets].astype(np.int32) for ends in (sources, targets))
        outgoing = scipy.sparse.csr_array(
            (np.ones(len(sources), np.float32), (sources, targets)), (len(self.graph),) * 2
        )
        incoming = outgoing.T.tocsr()
        return [outgoing, incoming] if (outgoing != incoming).nnz else [outgoing]

    def principal_features(self, dimensions: int = _DIMENSIONS) -> Array:
        x = self.graph.x.numpy() if isinstance(self.graph.x, Tensor) else self.graph.x.matrix
        sample = normalize(x[thinned(len(self.graph), _NODES_FOR_AXES)])
        _, _, axes = randomized_svd(sample, min(dimensions, *sample.shape), n_iter=2, random_state=0)
        projected = np.empty((len(self.graph), len(axes)), np.float32)
        for start in range(0, len(projected), _NODES_PER_CHUNK):
            projected[start : start + _NODES_PER_CHUNK] = normalize(x[start : start + _NODES_PER_CHUNK]) @ axes.T
        projected -= projected.mean(axis=0, dtype=np.float64)
        return projected

    def distances(self, embedding: Tensor) -> Array:
        """The views' weighted mean distance, each standardised on validation nodes."""
        train, val = self.train, self.val
        total, weights = np.zeros(len(self.graph)), 0.0
        for view in self._views(embedding):
            index = NearestNeighbours(view[train.nodes[kept := thinned(len(train.nodes))]])
            distance, nearest = (found[:, 0].numpy() for found in index.nearest(view, 1))
            distance[train.nodes[kept]] = index.nearest(view[train.nodes[kept]], min(2, len(kept)))[0][:, -1].numpy()
            error = ((train.y[kept][nearest[val.nodes]] != val.y).sum() + 1) / (len(val.y) + 2)
            weight = error ** -(_SHARPNESS * (1 - self.homophily))
            total += weight * (distance - distance[val.nodes].mean()) / max(distance[val.nodes].std(), 1e-3)
            weights += weight
            del view
        return total / weights

    def spread(self, values: Array, steps: int) -> Array:
        return diffuse(values, neighbour_mean(self.graph.adjacency, self_loops=False), steps, self.homophily / 2)

    def _views(self, embedding: Tensor) -> Iterator[Tensor]:
        yield embedding
        yield torch.from_numpy(self.principal_features())
        for links in self.links:  # A random projection of the rows keeps the angles between them.
            rng = np.random.default_rng(0)
            yield torch.from_numpy(links @ rng.standard_normal((len(self.graph), _DIMENSIONS), np.float32))
