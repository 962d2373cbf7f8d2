"""Projecting mostly-zero features, such as bags of words, at the cost of their non-zeros."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from numba import prange
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from road_graphs.arrays import Array
from road_graphs.nn.jit import kernel, match_torch_threads

_WORTHWHILE_DENSITY = 0.05


class SparseFeatures:
    """Constant float32 features on the CPU. No gradient flows to them."""

    def __init__(self, matrix: scipy.sparse.csr_array) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: Tensor | slice) -> "SparseFeatures":
        return SparseFeatures(self.matrix[rows.numpy() if isinstance(rows, Tensor) else rows])

    @cached_property
    def transposed(self) -> scipy.sparse.csr_array:
        return self.matrix.T.tocsr()


def compact(x: Tensor) -> Tensor | SparseFeatures:
    """The form of `x` that is quickest to project."""
    if not x.is_cpu or x.dtype != torch.float32 or x.count_nonzero() > _WORTHWHILE_DENSITY * x.numel():
        return x
    values = x.numpy()
    rows, columns = np.divmod(np.flatnonzero(values != 0), x.shape[1])
    return SparseFeatures(scipy.sparse.csr_array((values[rows, columns], (rows, columns)), shape=values.shape))


def dense(x: Tensor | SparseFeatures) -> Tensor:
    return x if isinstance(x, Tensor) else torch.from_numpy(x.matrix.toarray())


def project(x: Tensor | SparseFeatures, linear: nn.Linear) -> Tensor:
    if isinstance(x, Tensor):
        return nn.functional.linear(x, linear.weight, linear.bias)
    product: Tensor = _SparseProduct.apply(linear.weight, x)
    return product if linear.bias is None else product.add_(linear.bias)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: SparseFeatures) -> Tensor:
        if weight.shape[1] != x.matrix.shape[1]:
            raise ValueError(f"Expected {weight.shape[1]} features, not {x.matrix.shape[1]}")
        ctx.x = x
        return _multiply(x.matrix, weight.detach().T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _multiply(ctx.x.transposed, grad).T.contiguous(), None


def _multiply(sparse: scipy.sparse.csr_array, matrix: Tensor) -> Tensor:
    out = matrix.new_zeros(sparse.shape[0], matrix.shape[1])
    match_torch_threads()
    _accumulate(sparse.indptr, sparse.indices, sparse.data, matrix.contiguous().numpy(), out.numpy())
    return out


@kernel(parallel=True)
def _accumulate(bounds: Array, columns: Array, values: Array, matrix: Array, out: Array) -> None:
    for row in prange(len(out)):
        for entry in range(bounds[row], bounds[row + 1]):
            column, value = columns[entry], values[entry]
            for c in range(out.shape[1]):
                out[row, c] += value * matrix[column, c]
