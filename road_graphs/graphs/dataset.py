"""A split's graphs as a PyG dataset."""

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from road_graphs.arrays import Array, offsets
from road_graphs.errors import choose
from road_graphs.graphs.options import SPLITS
from road_graphs.graphs.shards import Graphs
from road_graphs.graphs.topology import Topology
from road_graphs.storage.workspace import PathLike

_CACHED_SHARDS = 64


class WindowGraphs(Dataset):  # type: ignore[misc]
    """Each item has `x`, `edge_index`, `edge_type` and `y` (-1 for scene nodes and unlabelled agents)."""

    def __init__(self, graphs: Graphs, split: str) -> None:
        super().__init__()
        self.graphs = graphs
        self.feature_names = graphs.manifest.feature_names
        self.class_names = graphs.manifest.class_names
        self._shards = [shard for shard in graphs.manifest.shards if shard.split == split]
        self._bounds = offsets(np.array([shard.graphs for shard in self._shards]))
        self._loaded: dict[int, tuple[Array, Array, Topology]] = {}

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    def len(self) -> int:
        return int(self._bounds[-1])

    def get(self, idx: int) -> Data:
        shard = int(np.searchsorted(self._bounds, idx, side="right")) - 1
        x, y, topology = self._load(shard)
        graph = idx - self._bounds[shard]
        rows = topology.rows[slice(*topology.node_bounds[graph : graph + 2])]
        edges = slice(*topology.edge_bounds[graph : graph + 2])
        return Data(
            x=torch.from_numpy(x[rows]),
            edge_index=torch.from_numpy(np.array([topology.source[edges], topology.target[edges]], np.int64)),
            edge_type=torch.from_numpy(topology.edge_type[edges].astype(np.int64)),
            y=torch.from_numpy(y[rows]),
        )

    def _load(self, shard: int) -> tuple[Array, Array, Topology]:
        if shard not in self._loaded:
            if len(self._loaded) == _CACHED_SHARDS:
                del self._loaded[next(iter(self._loaded))]
            nodes, topology = self.graphs.nodes(self._shards[shard]), self.graphs.topology(self._shards[shard])
            self._loaded[shard] = nodes.matrix(self.feature_names), nodes.label.astype(np.int64), topology
        return self._loaded[shard]


def load_graphs(path: PathLike | Graphs, split: str) -> WindowGraphs:
    """The `train`, `val` or `test` graphs of a build, with features in their natural units; NaN is missing."""
    return WindowGraphs(Graphs.open(path), choose("split", split, SPLITS))
