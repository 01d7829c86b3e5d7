"""The CPU's cores, for work on the host. NumPy and XLA both release the interpreter's lock."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_PART, _FEWEST_PARTS = 2**16, 8


def cores() -> int:
    """The number of CPU cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def pool(workers: int) -> ThreadPoolExecutor:
    """Threads that are kept for later calls. A forked process starts its own."""
    return _pool(workers, os.getpid())


@functools.cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="jaxsurv")


def in_parts(function: Callable[[slice], Any], rows: int, width: int = 1) -> None:
    """Call a function on cache-sized slices of some rows, on every core if there are many."""
    size, workers = max(1, _PART // max(width, 1)), min(cores(), 8)
    if rows < size * _FEWEST_PARTS:
        function(slice(0, rows))
        return

    def run(worker: int) -> None:
        stop = rows * (worker + 1) // workers
        for first in range(rows * worker // workers, stop, size):
            function(slice(first, min(first + size, stop)))

    list(pool(workers).map(run, range(workers)))
