"""How many threads a run in a sweep gets."""

from collections.abc import Iterator
from contextlib import contextmanager

from road_graphs.executors import usable_cores


def threads_for(runs: int) -> int:
    """Each run's threads. Set by the whole sweep's size, so that results do not depend on who runs what."""
    return max(1, usable_cores() // runs)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)
