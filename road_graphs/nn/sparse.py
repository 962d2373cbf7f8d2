"""Mostly-zero features, such as bags of words, which multiply at the cost of their non-zeros."""

from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import torch
from numba import prange
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.nn.jit import kernel, match_torch_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_WORTHWHILE_DENSITY = 0.05


class SparseFeatures:
    """Constant float32 features on the CPU. No gradient flows to them."""

    def __init__(self, matrix: "csr_array") -> None:
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape
        self._prefixes: dict[int, SparseFeatures] = {}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array) -> "SparseFeatures":
        return SparseFeatures(self.matrix[rows])

    def prefix(self, rows: int) -> "SparseFeatures":
        if rows not in self._prefixes and rows != len(self):
            self._prefixes[rows] = SparseFeatures(self.matrix[:rows])
        return self._prefixes.get(rows, self)

    @cached_property
    def T(self) -> "SparseFeatures":
        return SparseFeatures(self.matrix.T.tocsr())

    def __matmul__(self, other: Tensor) -> Tensor:
        if len(other) != self.shape[1]:
            raise ValueError(f"Expected {len(other)} features, not {self.shape[1]}")
        out, matrix = other.new_empty(len(self), other.shape[1]), self.matrix
        match_torch_threads()
        _multiply(matrix.indptr, matrix.indices, matrix.data, other.detach().contiguous().numpy(), out.numpy())
        return out


Features: TypeAlias = Tensor | SparseFeatures


def compact(x: Tensor) -> Features:
    """The form of `x` that is quickest to project."""
    from scipy.sparse import csr_array

    if not x.is_cpu or x.dtype != torch.float32 or x.count_nonzero() > _WORTHWHILE_DENSITY * x.numel():
        return x
    values = x.numpy()
    rows, columns = np.divmod(np.flatnonzero(values != 0), x.shape[1])
    return SparseFeatures(csr_array((values[rows, columns], (rows, columns)), shape=values.shape))


def dense(x: Features) -> Tensor:
    return x if isinstance(x, Tensor) else torch.from_numpy(x.matrix.toarray())


@kernel(parallel=True)
def _multiply(bounds: Array, columns: Array, values: Array, matrix: Array, out: Array) -> None:
    for row in prange(len(out)):
        for c in range(out.shape[1]):
            out[row, c] = 0
        for entry in range(bounds[row], bounds[row + 1]):
            column, value = columns[entry], values[entry]
            for c in range(out.shape[1]):
                out[row, c] += value * matrix[column, c]
