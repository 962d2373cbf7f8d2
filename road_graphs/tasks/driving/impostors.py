"""Agents of no known class, made from known ones by changing their sizes. They teach a head where each class ends."""

from dataclasses import dataclass

import numpy as np
import torch

from road_graphs.arrays import Array
from road_graphs.nn.batches import Batch
from road_graphs.nn.graph import Graph
from road_graphs.nn.sparse import dense

_LOG_STRETCH = 0.55
_DRAWS = 251  # For each batch. A prime, so that tracks spread over them whatever their numbers.


@dataclass(frozen=True)
class Impostors:
    share: float
    stretches: Array
    """Ways of stretching, by inputs."""
    label: int

    def plant(self, batch: Batch, graph: Graph, rng: np.random.Generator) -> None:
        """A track is stretched alike in all its frames, so that nothing but its new size gives it away."""
        assert graph.track is not None and batch.nodes is not None
        is_drawn = np.append(rng.random(_DRAWS) < self.share * bool(len(self.stretches)), False)
        amounts = rng.standard_normal((_DRAWS + 1, len(self.stretches)), np.float32) * _LOG_STRETCH
        track = graph.track[graph.rows_of(batch.nodes)]
        draw = np.where(track < 0, -1, track % _DRAWS)
        x = dense(batch.x).numpy()
        x += ((amounts * is_drawn[:, None]) @ self.stretches)[draw]
        batch.y = torch.from_numpy(np.where(is_drawn[draw[: len(batch.y)]], self.label, batch.y.numpy()))
