"""A table as a sequence of chunks, and passes over it.

Every fit is written against `Chunks`, so the same code serves a table in memory, a file
read piece by piece, and the partitions of a cluster.
"""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shrinkcast.numerics.threads import in_threads

T = TypeVar("T")
U = TypeVar("U")

CHUNKS_AT_ONCE = 4
"""Each takes some 60 MB while its rows' distributions are made."""


class Chunks(ABC, Generic[T]):
    """At least one chunk, in a fixed order."""

    @abstractmethod
    def map(self, transform: Callable[[T], U]) -> Chunks[U]:
        """Transform every chunk. This may run now, or again in every later pass."""

    @abstractmethod
    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        """Make one pass: summarise each chunk, and merge the summaries in order."""


@dataclass(frozen=True)
class InMemory(Chunks[T]):
    """The whole table as one chunk."""

    whole: T

    def map(self, transform: Callable[[T], U]) -> InMemory[U]:
        return InMemory(transform(self.whole))

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        return summarise(self.whole)


def _unchanged(chunk: Any) -> Any:
    return chunk


@dataclass(frozen=True)
class Streamed(Chunks[T]):
    """Chunks that are read anew for each pass, so that only a few are held at a time."""

    read: Callable[[], Iterable[Any]]
    prepare: Callable[[Any], T] = _unchanged

    def map(self, transform: Callable[[T], U]) -> Streamed[U]:
        return Streamed(self.read, lambda raw: transform(self.prepare(raw)))

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        summaries = in_threads(self.map(summarise).prepare, self.read(), CHUNKS_AT_ONCE)
        return functools.reduce(merge, summaries)


def fieldwise(*merges: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Merge two tuples of summaries, with one function for each field.

    >>> fieldwise(operator.add, max)((1, 5), (2, 3))
    (3, 5)
    """
    return lambda left, right: tuple(
        merge(a, b) for merge, a, b in zip(merges, left, right, strict=True)
    )
