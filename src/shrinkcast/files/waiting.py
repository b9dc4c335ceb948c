"""Waiting for a long query without going deaf to signals."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def interruptibly(work: Callable[[], object]) -> None:
    """Do it in another thread, since Python handles signals only while Polars is not in charge."""
    pool = ThreadPoolExecutor(1)
    try:
        pool.submit(work).result()
    finally:
        pool.shutdown(wait=False)
