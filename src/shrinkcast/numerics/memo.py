"""Work on a chunk that several passes need."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached(Generic[T]):
    """`functools.cached_property` without the lock that it has before Python 3.12, which is one
    for all instances, and so would let only one thread at a time into any of them."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Memo:
    """Remembers results for as long as the chunk lives: for good, if it is held in memory."""

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, the first time that `key` is asked for."""
        results: dict[Hashable, Any] = self.__dict__.setdefault("_results", {})
        if key not in results:
            results[key] = compute()
        return results[key]
