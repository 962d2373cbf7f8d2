"""How kernels are compiled, cached and threaded."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import torch

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(*, parallel: bool = False) -> Callable[[Kernel], Kernel]:
    def compiled(function: Kernel) -> Kernel:
        options = {"parallel": parallel, "fastmath": _FAST_MATH, "error_model": "numpy"}
        try:
            return cast(Kernel, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
            return cast(Kernel, numba.njit(**options)(function))

    return compiled


def match_torch_threads() -> int:
    """Give the kernels as many threads as torch has, and return that number."""
    wanted = torch.get_num_threads()
    threads = min(wanted, int(numba.config.NUMBA_NUM_THREADS))
    if numba.get_num_threads() != threads:
        numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # Starting numba's pool resets the OpenMP count that they share.
        torch.set_num_threads(wanted)
    return threads
