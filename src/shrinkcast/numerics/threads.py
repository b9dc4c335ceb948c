"""Work on several cores. The pieces never depend on how many there are, so nor do the results."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from shrinkcast.numerics.blas import one_blas_thread

T = TypeVar("T")
U = TypeVar("U")

LIMITS = (
    *("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"),
)
MOST_THREADS = 8
"""More would mostly wait for Python's lock, and each holds a piece of work in memory."""

_inside = ContextVar("inside a thread of ours", default=False)


def thread_count() -> int:
    """The cores that this process may use, or the least of the usual limits in its environment."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = (os.environ.get(name, "").partition(",")[0].strip() for name in LIMITS)
    return min(cores or 1, MOST_THREADS, *(int(n) for n in limits if n.isdecimal() and int(n)))


def in_threads(
    function: Callable[[T], U], pieces: Iterable[T], most: int = MOST_THREADS
) -> Iterator[U]:
    """`map`, in order, with only a few pieces under way at a time. A call within one is serial.

    >>> list(in_threads(abs, range(-2, 2)))
    [2, 1, 0, 1]
    """
    pieces = iter(pieces)
    first = list(islice(pieces, 2))
    if len(first) < 2 or _inside.get() or (threads := min(thread_count(), most)) == 1:
        yield from map(function, chain(first, pieces))
        return

    def run(piece: T) -> U:
        _inside.set(True)
        return function(piece)

    pool, started = _pool(os.getpid(), threads), deque[Future[U]]()
    with one_blas_thread:
        try:
            for piece in chain((first.pop(0) for _ in range(2)), pieces):
                # The context carries NumPy's handling of floating-point errors.
                started.append(pool.submit(copy_context().run, run, piece))
                if len(started) > threads:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            wait([future for future in started if not future.cancel()])


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """It is kept, since a new thread is slow to find a core. A forked process needs its own."""
    return ThreadPoolExecutor(threads, "shrinkcast")
