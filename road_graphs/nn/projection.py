"""Several linear maps of one input's leading rows, as one differentiable operation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from road_graphs.nn.sparse import Features

# With fewer input features than this, BLAS is several times faster on the transposed product.
_NARROW = 32


def project(x: Features, maps: Sequence[tuple[nn.Linear, int]]) -> tuple[Tensor, ...]:
    """Apply each linear map to that many leading rows. The first map takes them all."""
    parameters = [parameter for linear, _ in maps for parameter in (linear.weight, linear.bias)]
    row_counts = [rows for _, rows in maps]
    if not torch.is_grad_enabled():
        return _products(x, row_counts, parameters)
    outputs: tuple[Tensor, ...] = _Projections.apply(x, row_counts, *parameters)  # type: ignore[no-untyped-call]
    return outputs


def _products(x: Features, row_counts: list[int], parameters: Sequence[Any]) -> tuple[Tensor, ...]:
    outputs = []
    for rows, weight, bias in zip(row_counts, parameters[::2], parameters[1::2], strict=True):
        if isinstance(x, Tensor):
            outputs.append(nn.functional.linear(x[:rows], weight, bias))
        else:
            product = x.prefix(rows) @ weight.T
            outputs.append(product if bias is None else product.add_(bias))
    return tuple(outputs)


class _Projections(torch.autograd.Function):
    """Autograd's own slices and sums would each copy the input's gradient."""

    @staticmethod
    def forward(ctx: Any, x: Features, row_counts: list[int], *parameters: Tensor | None) -> tuple[Tensor, ...]:
        ctx.sparse = None if isinstance(x, Tensor) else x
        ctx.save_for_backward(x if isinstance(x, Tensor) else None, *parameters[::2])
        return _products(x, row_counts, parameters)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        grad_x, parameter_grads = None, []
        for index, (grad, weight) in enumerate(zip(grads, weights, strict=True)):
            if ctx.needs_input_grad[0]:
                if grad_x is None:
                    grad_x = grad @ weight
                else:
                    grad_x[: len(grad)].addmm_(grad, weight)
            wants_weight, wants_bias = ctx.needs_input_grad[2 + 2 * index : 4 + 2 * index]
            rows = ctx.sparse.prefix(len(grad)) if x is None else x[: len(grad)]
            parameter_grads += [_weight_grad(rows, grad) if wants_weight else None]
            parameter_grads += [grad.sum(dim=0) if wants_bias else None]
        return grad_x, None, *parameter_grads


def _weight_grad(x: Features, grad: Tensor) -> Tensor:
    if isinstance(x, Tensor) and x.shape[1] >= _NARROW:
        return grad.T @ x
    return (x.T @ grad).T.contiguous()
