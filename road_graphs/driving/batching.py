"""Batches cut straight from the shards' arrays, with no Python object for each graph."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from road_graphs.arrays import Array, offsets, ranges
from road_graphs.driving.subsets import Subset
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import ShardInfo
from road_graphs.graphs.topology import Topology
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch, Neighbourhoods
from road_graphs.nn.sparse import dense
from road_graphs.training.config import Config
from road_graphs.training.devices import rank_and_world


@dataclass(frozen=True)
class Prepared:
    """A shard's graphs as the network sees them."""

    x: Array
    y: Array
    """For each row, its position among the head's classes, or -1."""
    topology: Topology
    is_output: Array
    """For each node, whether it is trained on or scored."""


def output_nodes(nodes: Nodes, topology: Topology, wanted_rows: Array, causal: bool) -> Array:
    """Edges run both ways in time, so only a window's last frame is free of the future."""
    is_output: Array = wanted_rows[topology.rows]
    if causal:
        is_output &= nodes.frame[topology.rows] == topology.per_node(nodes.frame[topology.last_rows])
    return is_output


class WindowBank:
    """Prepared shards as one large graph. Windows without an output node are passed over."""

    def __init__(self, shards: Sequence[Prepared], edges: bool) -> None:
        topology = Topology.concatenate([shard.topology for shard in shards], [len(shard.x) for shard in shards])
        self.x = torch.from_numpy(np.concatenate([shard.x for shard in shards]))
        self.rows = topology.rows
        self.outputs = np.flatnonzero(np.concatenate([shard.is_output for shard in shards]))
        self.y = np.concatenate([shard.y for shard in shards])[self.rows[self.outputs]].astype(np.int64)
        bounds = np.searchsorted(self.outputs, topology.node_bounds)
        counts = np.diff(bounds)
        self._starts, self._counts = bounds[:-1][counts > 0], counts[counts > 0]
        self.graph = Adjacency.loops_only(len(self.rows))
        if edges:
            shift = np.repeat(topology.node_bounds[:-1].astype(np.int32), np.diff(topology.edge_bounds))
            self.graph = Adjacency.from_arrays(topology.source + shift, topology.target + shift, *[len(self.rows)] * 2)
        self._neighbourhoods = Neighbourhoods(self.graph)

    def __len__(self) -> int:
        return len(self._counts)

    def outputs_of(self, windows: Array) -> tuple[Array, Array]:
        """Positions in `outputs`, and for each the place of its window in `windows`."""
        counts = self._counts[windows]
        return ranges(self._starts[windows], counts), np.repeat(np.arange(len(windows)), counts)

    def batch(self, positions: Array | slice) -> Batch:
        nodes, adjacencies = self._neighbourhoods.around(self.outputs[positions])
        x = torch.from_numpy(self.x.numpy().take(self.rows[nodes], axis=0))
        return Batch(x, adjacencies, torch.from_numpy(self.y[positions]))

    def in_order(self, outputs_per_batch: int) -> Iterator[Batch]:
        """Whole windows, about this many outputs at a time."""
        bounds = offsets(self._counts)
        cuts = np.unique(bounds[np.searchsorted(bounds, np.arange(0, bounds[-1], outputs_per_batch))])
        for start, stop in zip(cuts, [*cuts[1:], bounds[-1]], strict=False):
            yield self.batch(slice(start, stop))


class TrainingBatches:
    """Shuffled windows. A set too large for memory is read in shuffled groups of shards at each epoch.

    Under `torchrun`, every rank draws the same batches and works on its share of their windows. So all ranks
    take equally many steps whatever the shards' sizes, and their averaged gradient is a single process's.
    """

    def __init__(
        self,
        subset: Subset,
        prepare: Callable[[Nodes, Topology], Prepared],
        classes: int,
        config: Config,
        jitter: Array | None = None,
    ) -> None:
        """`jitter` is the deviation of the noise to add to each input."""
        self._jitter = jitter
        self._subset, self._prepare, self._config = subset, prepare, config
        self._groups = math.ceil(len(subset.shards) / config.shards_in_memory)
        self._resident = self._load(subset.shards) if self._groups == 1 else None
        self._windows, self.class_counts = 0, np.zeros(classes, np.int64)
        for bank in [self._resident] if self._resident is not None else (self._load([s]) for s in subset.shards):
            self._windows += len(bank)
            self.class_counts += np.bincount(bank.y, minlength=classes)
        self._class_weights = self.class_counts.clip(min=1) ** -config.class_weight_power

    def __len__(self) -> int:
        return math.ceil(self._windows / self._config.batch_size)

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self._resident is not None:
            yield from self._shuffled(self._resident, rng)
            return
        for group in np.array_split(rng.permutation(len(self._subset.shards)), self._groups):
            yield from self._shuffled(self._load([self._subset.shards[index] for index in group]), rng)

    def _load(self, shards: Sequence[ShardInfo]) -> WindowBank:
        return WindowBank([self._prepare(*self._subset.windows(shard)) for shard in shards], self._config.edges)

    def _shuffled(self, bank: WindowBank, rng: np.random.Generator) -> Iterator[Batch]:
        order, size = rng.permutation(len(bank)), self._config.batch_size
        positions, place = bank.outputs_of(order)
        step, weights = place // size, self._class_weights[bank.y[positions]]
        rank, world = rank_and_world()
        own = place % size % world == rank
        shares = (weights * world / np.bincount(step, weights)[step])[own].astype(np.float32)
        positions = positions[own]
        for start, stop in pairwise(np.searchsorted(step[own], range(math.ceil(len(order) / size) + 1)).tolist()):
            batch = bank.batch(positions[start:stop])
            batch.weights = torch.from_numpy(shares[start:stop])
            if self._jitter is not None:  # With a generator of its own: ranks draw unequally many numbers.
                x = dense(batch.x).numpy()
                x += np.random.default_rng(rng.integers(2**31)).standard_normal(x.shape, np.float32) * self._jitter
            yield batch
