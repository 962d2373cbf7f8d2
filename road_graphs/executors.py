"""Where independent tasks run. Tasks read and write shared paths and return only summaries."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Apply `function` to each task and return the results in order."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class LocalExecutor:
    """All cores of this machine."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or usable_cores()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        workers = min(self.workers, len(tasks))
        if workers <= 1 or multiprocessing.current_process().daemon:
            return [function(task) for task in tasks]
        # Forking starts at once and needs no `__main__` guard in users' scripts, but only Linux does it safely.
        with (
            ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _exit_with_parent)
            if sys.platform == "linux"
            else ThreadPoolExecutor(workers)
        ) as pool:
            return list(pool.map(function, tasks))


def _exit_with_parent() -> None:
    """An orphaned worker would hold its parent's lock on the output folder for ever."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
