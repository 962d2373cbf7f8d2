"""Batches cut straight from the shards' arrays, with no Python object for each graph."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from road_graphs.arrays import Array, offsets, pair_keys, ranges
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import ShardInfo
from road_graphs.graphs.topology import SAME_TRACK, Topology
from road_graphs.model.inputs import InputScaler
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import LAYERS, Batch
from road_graphs.nn.graph import Graph
from road_graphs.nn.node_sets import NodeSet
from road_graphs.nn.sparse import dense
from road_graphs.tasks.driving.subsets import Subset
from road_graphs.training.config import Config
from road_graphs.training.devices import rank_and_world


@dataclass(frozen=True)
class Prepared:
    """A shard's windows, and which of their nodes to train on or score."""

    x: Array
    """Scaled, NaN where missing."""
    y: Array
    """For each row, its position among the head's classes, or -1."""
    track: Array
    topology: Topology
    is_output: Array

    @classmethod
    def of(cls, scaler: InputScaler, nodes: Nodes, topology: Topology, y: Array, causal: bool) -> "Prepared":
        """Rows with a `y` give outputs. Edges run both ways in time, so only a last frame is free of the future."""
        is_output = (y >= 0)[topology.rows]
        if causal:
            is_output &= nodes.frame[topology.rows] == topology.per_node(nodes.frame[topology.last_rows])
        return cls(scaler.of(nodes), y, pair_keys(nodes.sequence, nodes.track), topology, is_output)


def side_by_side(shards: Sequence[Prepared], scaler: InputScaler, edges: bool) -> NodeSet:
    """The outputs of these shards, in one graph of all their windows."""
    topology = Topology.concatenate([shard.topology for shard in shards], [len(shard.x) for shard in shards])
    x, y, is_output = (np.concatenate([getattr(one, name) for one in shards]) for name in ("x", "y", "is_output"))
    size, outputs = len(topology.rows), np.flatnonzero(is_output)
    shift = np.repeat(topology.node_bounds[:-1].astype(np.int32), np.diff(topology.edge_bounds))
    source, target, is_new = topology.source + shift, topology.target + shift, np.ones(size, bool)
    is_new[target[(topology.edge_type == SAME_TRACK) & (source < target)]] = False
    adjacency = Adjacency.from_arrays(source, target, size, size) if edges else Adjacency.loops_only(size)
    graph = Graph(torch.from_numpy(scaler.filled(x)), adjacency, topology.rows, topology.node_bounds, x, is_new)
    track = distinct_tracks([shard.track for shard in shards])
    rows = topology.rows[outputs]
    return NodeSet(graph, outputs, y[rows].astype(np.int64), track[rows])


def distinct_tracks(by_shard: Sequence[Array]) -> Array:
    """Each shard numbers its tracks from 0."""
    shifts = offsets(np.array([track.max(initial=0) + 1 for track in by_shard]))
    return np.concatenate([track + shift for track, shift in zip(by_shard, shifts, strict=False)])


def window_of(outputs: NodeSet) -> Array:
    assert outputs.graph.window_bounds is not None
    return np.searchsorted(outputs.graph.window_bounds, outputs.nodes, side="right") - 1


def _outputs_by_window(outputs: NodeSet) -> Array:
    """Windows without an output are passed over."""
    counts = np.bincount(window_of(outputs))
    return np.asarray(counts[counts > 0])


class TrainingBatches:
    """Shuffled windows. A set too large for memory is read in shuffled groups of shards at each epoch.

    Under `torchrun`, every rank draws the same batches and works on its share of their windows. So all ranks
    take equally many steps whatever the shards' sizes, and their averaged gradient is a single process's.
    """

    def __init__(
        self, subset: Subset, load: Callable[[Sequence[ShardInfo]], NodeSet], classes: int, config: Config
    ) -> None:
        self.hops: int | None = LAYERS
        self.jitter: Array | None = None
        """The deviation of the noise to add to each input."""
        self._subset, self._load, self._config = subset, load, config
        self._groups = math.ceil(len(subset.shards) / config.shards_in_memory)
        self._resident = load(subset.shards) if self._groups == 1 else None
        self._windows, class_counts = 0, np.zeros(classes, np.int64)
        for outputs in [self._resident] if self._resident is not None else (load([one]) for one in subset.shards):
            self._windows += len(_outputs_by_window(outputs))
            class_counts += np.bincount(outputs.y, minlength=classes)
        self._class_weights = class_counts.clip(min=1) ** -config.class_weight_power

    def __len__(self) -> int:
        return math.ceil(self._windows / self._config.batch_size)

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self._resident is not None:
            yield from self._shuffled(self._resident, rng)
            return
        for group in np.array_split(rng.permutation(len(self._subset.shards)), self._groups):
            yield from self._shuffled(self._load([self._subset.shards[index] for index in group]), rng)

    def _shuffled(self, outputs: NodeSet, rng: np.random.Generator) -> Iterator[Batch]:
        counts = _outputs_by_window(outputs)
        order, size = rng.permutation(len(counts)), self._config.batch_size
        positions, place = (
            ranges(offsets(counts)[order], counts[order]),
            np.repeat(np.arange(len(order)), counts[order]),
        )
        step, weights = place // size, self._class_weights[outputs.y[positions]]
        rank, world = rank_and_world()
        own = place % size % world == rank
        shares = (weights * world / np.bincount(step, weights)[step])[own].astype(np.float32)
        nodes, y = outputs.nodes[positions[own]], outputs.y[positions[own]]
        for start, stop in pairwise(np.searchsorted(step[own], range(math.ceil(len(order) / size) + 1)).tolist()):
            batch = outputs.graph.batch(nodes[start:stop], y[start:stop], self.hops)
            batch.weights = torch.from_numpy(shares[start:stop])
            if self.jitter is not None:  # With a generator of its own: ranks draw unequally many numbers.
                x = dense(batch.x).numpy()
                x += np.random.default_rng(rng.integers(2**31)).standard_normal(x.shape, np.float32) * self.jitter
            yield batch
