"""The CPU's cores, for work on the host. NumPy and XLA both release the interpreter's lock."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_PART, _FEWEST_PARTS = 2**16, 8


def cores() -> int:
    """The number of CPU cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(workers: int, function: Callable[..., T], *items: Iterable[Any]) -> list[T]:
    """`map`, on threads that are kept for later calls. A forked process starts its own."""
    # A worker that waited for other workers could wait for ever.
    if workers == 1 or threading.current_thread().name.startswith("jaxsurv"):
        return list(map(function, *items))
    return list(_pool(workers, os.getpid()).map(function, *items))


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

    in_threads(workers, run, range(workers))
