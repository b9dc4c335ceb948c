"""Work on a chunk that several passes need."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Remembers results for as long as the chunk lives: for good, if it is held in memory."""

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, the first time that `key` is asked for."""
        results: dict[Hashable, Any] = self.__dict__.setdefault("_results", {})
        if key not in results:
            results[key] = compute()
        return results[key]
