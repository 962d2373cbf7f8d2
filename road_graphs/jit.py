"""How kernels are compiled, cached and threaded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numba
import torch
from threadpoolctl import ThreadpoolController

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
# Only `prange` loops run in parallel, and each ends before the next begins.
_NO_REWRITES = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")
_MAX_BLAS_CALLERS = 64  # scipy's OpenBLAS is built for this many threads.


def kernel(*, parallel: bool = False) -> Callable[[Kernel], Kernel]:
    """A cached kernel notices changes to its own file only, so it should call kernels of that file alone."""

    def compiled(function: Kernel) -> Kernel:
        options: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy"}
        options["parallel"] = parallel and numba.core.cpu.ParallelOptions(dict.fromkeys(_NO_REWRITES, False))
        try:
            return cast(Kernel, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
            return cast(Kernel, numba.njit(**options)(function))

    return compiled


@contextmanager
def kernel_threads() -> Iterator[int]:
    """Give the kernels as many threads as torch has, and yield that number. Each calls BLAS for itself."""
    wanted = torch.get_num_threads()
    threads = min(wanted, int(numba.config.NUMBA_NUM_THREADS), _MAX_BLAS_CALLERS)
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # Starting numba's pool resets the OpenMP count that they share.
        torch.set_num_threads(wanted)
    with _blas_libraries().limit(limits=1):
        yield threads


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401 (numba multiplies with scipy's BLAS, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")
