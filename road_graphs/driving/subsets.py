"""Some sequences of a build, and how their shards are read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from road_graphs.arrays import lookup
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import ShardInfo
from road_graphs.graphs.shards import Graphs
from road_graphs.graphs.topology import Topology, connect
from road_graphs.graphs.windows import Windowing, windows_ending_at


def causal_topology(nodes: Nodes, windowing: Windowing) -> Topology:
    """For every frame, the window that ends there."""
    return connect(nodes, windows_ending_at(nodes, np.arange(len(nodes.frame_keys)), windowing), windowing.step)


@dataclass(frozen=True)
class Subset:
    graphs: Graphs
    shards: Sequence[ShardInfo]
    sequences: frozenset[str]
    removed_classes: Collection[str] = ()
    """Agents of these classes are deleted on reading."""

    @classmethod
    def of_splits(cls, graphs: Graphs, *splits: str) -> "Subset":
        shards = [shard for shard in graphs.manifest.shards if shard.split in splits]
        return cls(graphs, shards, frozenset(graphs.manifest.sequences(*splits)))

    def only(self, sequences: Collection[str]) -> "Subset":
        kept = self.sequences & set(sequences)
        return replace(self, shards=[s for s in self.shards if not kept.isdisjoint(s.sequences)], sequences=kept)

    def without_classes(self, names: Collection[str]) -> "Subset":
        return replace(self, removed_classes=names)

    def sample(self, shards: int) -> "Subset":
        """At most this many shards, evenly spread."""
        positions = np.unique(np.linspace(0, len(self.shards) - 1, min(shards, len(self.shards))).round())
        return replace(self, shards=[self.shards[int(position)] for position in positions])

    def folds(self, count: int) -> list[list[str]]:
        names = sorted(self.sequences)
        return [names[start::count] for start in range(min(count, len(names)))]

    def node_tables(self) -> Iterator[Nodes]:
        return (self._filtered(self.graphs.nodes(shard)) for shard in self.shards)

    def windows(self, shard: ShardInfo) -> tuple[Nodes, Topology]:
        """The shard's graphs, connected anew if anything was left out of them."""
        stored, topology = self.graphs.nodes(shard), self.graphs.topology(shard)
        nodes = self._filtered(stored)
        if nodes is stored:
            return nodes, topology
        last_frames = lookup(nodes.frame_keys, stored.frame_keys[stored.frame_index[topology.last_rows]])
        windowing = self.graphs.windowing
        return nodes, connect(nodes, windows_ending_at(nodes, last_frames[last_frames >= 0], windowing), windowing.step)

    def scoring_windows(self, causal: bool) -> Iterator[tuple[Nodes, Topology]]:
        """Each shard's graphs by the scoring rule: the window that ends at every frame, or the stored windows."""
        if causal:
            return ((nodes, causal_topology(nodes, self.graphs.windowing)) for nodes in self.node_tables())
        return map(self.windows, self.shards)

    def _filtered(self, nodes: Nodes) -> Nodes:
        is_removed = np.array([*(name in self.removed_classes for name in nodes.class_names), False])
        is_wanted = np.array([name in self.sequences for name in nodes.sequence_names], bool)
        return nodes.select(is_wanted[nodes.sequence] & ~is_removed[nodes.label])
