"""Progress on work that turns out to be slow, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

PATIENCE_SECONDS = 1.5

_showing = threading.Lock()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar on standard error once the block has run for a while, and clear it after.

    The block may report finished work, out of `total`, to the function that it is given.
    Only the outermost of nested blocks is shown. Also usable as a decorator.

    >>> with progress("Adding", total=2) as advance:
    ...     advance(1)
    """
    if not (sys.stderr and sys.stderr.isatty() and _showing.acquire(blocking=False)):
        yield lambda amount: None
        return
    display = _Display(description, total)
    timer = threading.Timer(PATIENCE_SECONDS, display.start)
    timer.daemon = True
    try:
        timer.start()
        yield display.advance
    finally:
        timer.cancel()
        timer.join()
        display.stop()
        _showing.release()


class _Display:
    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self.bar: Any = None

    def start(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = self.description, BarColumn(), TimeElapsedColumn()
        bar = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        self.task = bar.add_task("", total=self.total, completed=int(self.done))
        bar.start()
        self.bar = bar

    def advance(self, amount: float) -> None:
        self.done += amount
        if self.bar is not None:
            self.bar.update(self.task, completed=self.done)

    def stop(self) -> None:
        if self.bar is not None:
            self.bar.stop()
