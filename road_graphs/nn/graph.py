"""A graph with its nodes' inputs: one large one, or many windows side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from road_graphs.arrays import Array
from road_graphs.context.boxes import Derived
from road_graphs.context.plan import ContextPlan
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import LAYERS, Batch, Neighbourhoods
from road_graphs.nn.sparse import Features, dense, take_rows


@dataclass(frozen=True, eq=False)
class Graph:
    x: Features
    """What the network reads."""
    adjacency: Adjacency
    """With one self-loop for each node."""
    rows: Array | None = None
    """Windows share rows of `x`: this gives each node's. None for one large graph."""
    window_bounds: Array | None = None
    """Each window's first node, then the number of nodes."""
    measured: Array | None = None
    """`x` before missing values were filled in and wild ones clamped."""
    derived: Derived | None = None
    """For each row of `x`, its context."""
    context_plan: ContextPlan | None = None
    track: Array | None = None
    """In training, for each row of `x` a number for its agent, or -1."""
    shipped_edges: Array | None = None
    """If `adjacency` has added their reverses."""
    fan_out: int = 0
    """If positive, a batch samples this many neighbours of each node."""

    def __len__(self) -> int:
        return self.adjacency.num_targets

    @cached_property
    def all_nodes(self) -> Array:
        return np.arange(len(self))

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.adjacency)

    def rows_of(self, nodes: Array) -> Array:
        return nodes if self.rows is None else self.rows[nodes]

    def inputs(self, nodes: Array) -> Features:
        if self.rows is None:
            return take_rows(self.x, nodes)
        return torch.from_numpy(dense(self.x).numpy().take(self.rows[nodes], axis=0))

    def batch(self, outputs: Array, y: Array, hops: int | None, seed: int = 0) -> Batch:
        hops = LAYERS if self.fan_out else hops
        nodes, adjacencies = self.neighbourhoods.around(outputs, hops, self.fan_out, seed)
        return Batch(self.inputs(nodes), adjacencies, torch.from_numpy(y), nodes=nodes)
