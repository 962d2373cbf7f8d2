"""A split's graphs as a PyG dataset."""

from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from road_graphs.arrays import Array, offsets
from road_graphs.errors import choose
from road_graphs.graphs.options import SPLITS
from road_graphs.graphs.shards import Graphs
from road_graphs.graphs.topology import Topology, causal_topology
from road_graphs.storage.workspace import PathLike

_CACHED_SHARDS = 64


class _Shard(NamedTuple):
    x: Array
    by_row: dict[str, Array]
    topology: Topology
    is_scored: Array


class WindowGraphs(Dataset):  # type: ignore[misc]
    """Each item has `x`, `edge_index`, `edge_type` and `y` (-1 for scene nodes and unlabelled agents).

    It also has each node's `frame`; its `sequence` and `track`, as arrays of text; and `scored`, which marks each
    labelled box once in all the graphs, where it has the least of its future in view.
    """

    def __init__(self, graphs: Graphs, split: str, causal: bool) -> None:
        super().__init__()
        self.graphs, self._causal = graphs, causal
        self.feature_names = graphs.manifest.feature_names
        self.class_names = graphs.manifest.class_names
        self._shards = [shard for shard in graphs.manifest.shards if shard.split == split]
        self._bounds = offsets(np.array([shard.frames if causal else shard.graphs for shard in self._shards]))
        self._loaded: dict[int, _Shard] = {}

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    def len(self) -> int:
        return int(self._bounds[-1])

    def get(self, idx: int) -> Data:
        number = int(np.searchsorted(self._bounds, idx, side="right")) - 1
        x, by_row, topology, is_scored = self._load(number)
        graph = idx - self._bounds[number]
        nodes, edges = (slice(*bounds[graph : graph + 2]) for bounds in (topology.node_bounds, topology.edge_bounds))
        rows = topology.rows[nodes]
        return Data(
            x=torch.from_numpy(x[rows]),
            edge_index=torch.from_numpy(np.array([topology.source[edges], topology.target[edges]], np.int64)),
            edge_type=torch.from_numpy(topology.edge_type[edges].astype(np.int64)),
            scored=torch.tensor(is_scored[nodes]),
            **{name: torch.from_numpy(by_row[name][rows].astype(np.int64)) for name in ("y", "frame")},
            **{name: by_row[name][rows].astype(str) for name in ("sequence", "track")},
        )

    def _load(self, number: int) -> _Shard:
        if number not in self._loaded:
            if len(self._loaded) == _CACHED_SHARDS:
                del self._loaded[next(iter(self._loaded))]
            graphs, shard = self.graphs, self._shards[number]
            nodes = graphs.nodes(shard)
            topology = causal_topology(nodes, graphs.windowing) if self._causal else graphs.topology(shard)
            is_scored = np.zeros(len(topology.rows), bool)
            is_scored[np.unique(topology.rows, return_index=True)[1]] = True  # A row's first window ends soonest.
            by_row = {
                "y": nodes.label,
                "frame": nodes.frame,
                "sequence": np.array(nodes.sequence_names, object)[nodes.sequence],
                "track": np.array([*nodes.track_names, ""], object)[nodes.track],
            }
            is_scored &= nodes.label[topology.rows] >= 0
            self._loaded[number] = _Shard(nodes.matrix(self.feature_names), by_row, topology, is_scored)
        return self._loaded[number]


def load_graphs(path: PathLike | Graphs, split: str, *, causal: bool = False) -> WindowGraphs:
    """A build's graphs as a PyG dataset, with features in their natural units; NaN is missing.

    Args:
        path: A build or its folder.
        split: train, val or test.
        causal: In place of the stored windows, give the one that ends at each frame. These are exactly the graphs
            from which a default run scores, and `scored` then marks their last frames.
    """
    return WindowGraphs(Graphs.open(path), choose("split", split, SPLITS), causal)
