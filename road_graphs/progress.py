"""Progress bars on standard error, shown only on a terminal."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from road_graphs.ranks import is_first_rank


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields the function that counts one step."""
    is_worker = multiprocessing.current_process().name != "MainProcess" or not is_first_rank()
    if is_worker or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda: bar.advance(task)
