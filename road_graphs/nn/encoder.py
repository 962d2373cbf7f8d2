"""The two-layer GATv2 encoder (Eq. 21 of the paper)."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn

from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.gatv2 import FusedGATv2Conv
from road_graphs.nn.sparse import Features


class Encoder(nn.Module):
    """`heads` x `head_size` concatenated, ReLU and dropout; then one head of `hidden`, and ReLU."""

    def __init__(self, features: int, hidden: int, heads: int, head_size: int, dropout: float, skip: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [
                FusedGATv2Conv(features, head_size, heads, residual=skip),
                FusedGATv2Conv(heads * head_size, hidden, residual=skip),
            ]
        )
        self.dropouts = (dropout, 0.0)
        self.widths = (heads * head_size, hidden)

    @property
    def convolutions(self) -> list[FusedGATv2Conv]:
        """`layers`, with their type."""
        return cast(list[FusedGATv2Conv], list(self.layers))

    def layer(self, index: int, x: Features, adjacency: Adjacency) -> Tensor:
        out: Tensor = self.layers[index](x, adjacency, relu=True, output_dropout=self.dropouts[index])
        return out

    def forward(self, x: Features, adjacencies: Sequence[Adjacency]) -> list[Tensor]:
        """Each layer's output."""
        outputs: list[Tensor] = []
        for index, adjacency in enumerate(adjacencies):
            outputs.append(self.layer(index, outputs[-1] if outputs else x, adjacency))
        return outputs
