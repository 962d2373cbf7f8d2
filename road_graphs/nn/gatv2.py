"""A fast drop-in for PyG's `GATv2Conv`."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from road_graphs.nn.adjacency import Adjacency, checked_edges
from road_graphs.nn.cpu.autograd import fused_layer
from road_graphs.nn.cpu.layer import Options
from road_graphs.nn.sparse import Features, dense


class FusedGATv2Conv(nn.Module):
    r"""GATv2 (Brody et al., 2021), with `GATv2Conv`'s arguments, state dict and results.

    .. math::
        x'_i = \sum_j \alpha_{ij} W_l x_j, \qquad
        \alpha_{ij} = \mathrm{softmax}_j \, a^\top \mathrm{LeakyReLU}(W_l x_j + W_r x_i)

    Float32 on the CPU runs the fused kernels. Other devices and types run PyG's operator on the same
    parameters. Edge features, lazy sizes and second derivatives are not supported.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        *,
        bias: bool = True,
        share_weights: bool = False,
        residual: bool = False,
    ) -> None:
        super().__init__()
        sources, targets = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        if min(sources, targets, out_channels, heads) < 1:
            raise ValueError("Channels and heads must be positive; lazy sizes (-1) are not supported")
        self.in_channels, self.out_channels, self.heads, self.concat = in_channels, out_channels, heads, concat
        self.negative_slope, self.dropout, self.add_self_loops = negative_slope, dropout, add_self_loops
        self.share_weights = share_weights
        width = heads * out_channels if concat else out_channels
        self.lin_l = nn.Linear(sources, heads * out_channels, bias)
        self.lin_r = self.lin_l if share_weights else nn.Linear(targets, heads * out_channels, bias)
        self.att = nn.Parameter(torch.empty(1, heads, out_channels))
        self.res = nn.Linear(targets, width, bias=False) if residual else None
        self.bias = nn.Parameter(torch.empty(width)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for linear in filter(None, (self.lin_l, self.lin_r, self.res)):
            linear.reset_parameters()
            nn.init.xavier_uniform_(linear.weight)
        bound = math.sqrt(6 / (self.heads + self.out_channels))
        nn.init.uniform_(self.att, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self,
        x: Features | tuple[Tensor, Tensor],
        edge_index: Tensor | Adjacency,
        *,
        return_attention_weights: bool | None = None,
        relu: bool = False,
        output_dropout: float = 0.0,
    ) -> Any:
        """An `Adjacency` is used as it is, and its targets are the first nodes of `x`.

        `relu` and `output_dropout` apply those steps to the output, within the kernel where possible.
        Returned attention weights carry no gradient on the CPU.
        """
        counts = (len(x[0]), len(x[1])) if isinstance(x, tuple) else (len(x), len(x))
        edges = edge_index
        if isinstance(edges, Tensor):
            edges = checked_edges(edges, *counts, self.add_self_loops)
        elif edges.num_sources != counts[0] or edges.num_targets > counts[1]:
            raise ValueError("The adjacency was made for another number of nodes")
        dropout = output_dropout if self.training else 0.0
        use_kernel = self.att.is_cpu and self.att.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        fuse = use_kernel and relu and dropout < 1 and (self.concat or self.heads == 1)
        if use_kernel:
            adjacency = edges
            if isinstance(adjacency, Tensor):
                adjacency = Adjacency.from_arrays(adjacency[0].numpy(), adjacency[1].numpy(), *counts)
            out, weights = self._fused(x, adjacency, fuse, dropout if fuse else 0.0)
            if return_attention_weights and isinstance(edges, Tensor):
                weights = weights[edges[1].argsort(stable=True).argsort()]
        else:
            out, (_, weights) = self._with_pyg(x, edges)
        if not fuse:
            out = nn.functional.dropout(out.relu() if relu else out, dropout)
        if not return_attention_weights:
            return out
        return out, (edges if isinstance(edges, Tensor) else edges.edge_index(out.device), weights)

    def kernel_parameters(self) -> list[Tensor | None]:
        left, right, skip = self.lin_l, self.lin_r, None if self.res is None else self.res.weight
        return [left.weight, left.bias, right.weight, right.bias, self.att, skip, self.bias]

    def kernel_options(self, training: bool, relu: bool, output_dropout: float) -> Options:
        return Options(float(self.negative_slope), self.dropout if training else 0.0, relu, float(output_dropout))

    def _fused(
        self, x: Features | tuple[Tensor, Tensor], adjacency: Adjacency, relu: bool, dropout: float
    ) -> tuple[Tensor, Tensor]:
        sources, targets = x if isinstance(x, tuple) else (x, None)
        inputs = (adjacency, self.kernel_options(self.training, relu, dropout), sources, targets)
        if self.concat or self.heads == 1:
            return fused_layer(*inputs, *self.kernel_parameters())
        out, weights = fused_layer(*inputs, *self.kernel_parameters()[:-2], None, None)  # These follow the mean.
        out = out.view(len(out), self.heads, self.out_channels).mean(dim=1)
        if self.res is not None:
            out = out + self.res(dense(sources if targets is None else targets)[: len(out)])
        return out if self.bias is None else out + self.bias, weights

    def _with_pyg(self, x: Features | tuple[Tensor, Tensor], edges: Tensor | Adjacency) -> Any:
        operator = _pyg_operator(
            self.in_channels,
            self.out_channels,
            self.heads,
            self.concat,
            self.negative_slope,
            self.dropout,
            bias=self.bias is not None,
            residual=self.res is not None,
        ).train(self.training)
        sources, targets = x if isinstance(x, tuple) else (dense(x),) * 2
        if isinstance(edges, Adjacency):
            targets, edges = targets[: edges.num_targets], edges.edge_index(targets.device)
        parameters: dict[str, Tensor] = dict(self.named_parameters(remove_duplicate=False))
        inputs = ((sources, targets), edges)
        return torch.func.functional_call(operator, parameters, inputs, {"return_attention_weights": True})


@cache
def _pyg_operator(*arguments: Any, **options: bool) -> Any:
    """A `GATv2Conv` without weights of its own. PyG is imported only here, since that takes seconds."""
    from torch_geometric.nn import GATv2Conv

    with torch.device("meta"):
        return GATv2Conv(*arguments, add_self_loops=False, **options)
