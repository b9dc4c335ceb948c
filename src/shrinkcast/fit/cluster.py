"""Dask dataframes: each partition is a chunk, summarised on the worker that holds it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import dask.dataframe
import numpy as np

from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.sources import Results, Source, chunk_of, no_rows, with_results
from shrinkcast.numerics.chunks import Chunks

T = TypeVar("T")
U = TypeVar("U")

MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class Partitions(Chunks[T]):
    """Delayed pandas frames, their first rows, and what turns one into a chunk."""

    frames: list[tuple[Any, int]]
    prepare: Callable[[Any, int], T]

    def map(self, transform: Callable[[T], U]) -> Partitions[U]:
        prepare = self.prepare
        return Partitions(self.frames, lambda *partition: transform(prepare(*partition)))

    def delayed(self) -> list[Any]:
        task = dask.delayed(self.prepare, pure=False)
        return [task(*partition) for partition in self.frames]

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        summaries = self.map(summarise).delayed()
        merge_all = dask.delayed(lambda *parts: functools.reduce(merge, parts), pure=False)
        while len(summaries) > 1:
            starts = range(0, len(summaries), MERGED_AT_ONCE)
            summaries = [merge_all(*summaries[at : at + MERGED_AT_ONCE]) for at in starts]
        return summaries[0].compute()


class DaskSource(Source):
    def __init__(self, frame: Any, used: list[str]) -> None:
        self.frame, self.used = frame, [name for name in used if name in frame.columns]
        self.names = list(frame.columns)

    @functools.cached_property
    def chunks(self) -> Partitions[Chunk]:  # type: ignore[override]
        return self._partitions(self.frame[self.used])

    @staticmethod
    def _partitions(frame: Any) -> Partitions[Chunk]:
        parts = frame.to_delayed()
        sizes = np.array(dask.compute(*map(dask.delayed(len), parts)))
        if not sizes.any():
            raise no_rows()
        starts = sizes.cumsum() - sizes
        return Partitions([(parts[k], int(starts[k])) for k in np.flatnonzero(sizes)], chunk_of)

    def whole(self) -> Chunk:
        return chunk_of(self.frame[self.used].compute())

    def extended(self, names: Sequence[str], results: Results) -> Any:
        parts = self._partitions(self.frame).map(lambda s: with_results(s.frame, results(s)))
        meta = self.frame._meta.assign(**dict.fromkeys(names, np.empty(0)))
        # Dask would otherwise turn every column of Python objects, such as lists, into text.
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(parts.delayed(), meta=meta, verify_meta=False)
