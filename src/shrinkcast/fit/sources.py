"""Where a table lives: how to pass over it, and how to hand it back with more columns."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column, is_polars
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import CHUNKS_AT_ONCE, Chunks, InMemory, Streamed
from shrinkcast.numerics.threads import in_threads

Results = Callable[[Chunk], dict[str, Floats]]

ROWS_A_CHUNK = 100_000


class Source(ABC):
    """A table of at least one row."""

    names: list[Any]
    """The columns that a result keeps."""
    chunks: Chunks[Chunk]
    """The columns that the fit uses."""

    @abstractmethod
    def whole(self) -> Chunk:
        """The columns that the fit uses, in memory."""

    @abstractmethod
    def extended(self, names: Sequence[str], results: Results) -> Any:
        """The table, of the kind that it came as, with `results` added to each chunk."""


def with_results(frame: Any, results: dict[str, Floats]) -> Any:
    """A chunk's table as a native frame, with more columns in which NaN is a blank."""
    if is_polars(frame):
        return frame.hstack(type(frame)(results, nan_to_null=True))
    import narwhals as nw

    native = frame.to_native()
    if frame.implementation.is_pandas_like():
        return native.assign(**results)
    backend = frame.implementation
    added = (nw.new_series(name, values, backend=backend) for name, values in results.items())
    return frame.with_columns(*(series.fill_nan(None) for series in added)).to_native()


class InMemorySource(Source):
    def __init__(self, chunk: Chunk, names: list[Any]) -> None:
        self.chunk, self.names, self.chunks = chunk, names, InMemory(chunk)

    def whole(self) -> Chunk:
        return self.chunk

    def extended(self, names: Sequence[str], results: Results) -> Any:
        return with_results(self.chunk.table, results(self.chunk))


class ArraySource(InMemorySource):
    """Arrays come back as a Polars frame, and pandas Series as a pandas frame."""

    def __init__(self, columns: Sequence[Column], size: int, index: Any) -> None:
        super().__init__(Chunk(None, size), [column.name for column in columns])
        self.columns, self.index = columns, index

    def extended(self, names: Sequence[str], results: Results) -> Any:
        table = {column.name: self._cells(column) for column in self.columns}
        table |= results(self.chunk)
        if self.index is not None:
            return sys.modules["pandas"].DataFrame(table, index=self.index)
        import polars as pl

        return pl.DataFrame(
            [pl.Series(*own, nan_to_null=True, strict=False) for own in table.items()]
        )

    def _cells(self, column: Column) -> Any:
        assert column.values is not None
        values = np.broadcast_to(column.values, self.chunk.size)
        if values.dtype.kind != "O":
            return values.copy()
        labels, code = self.chunk.labels(column)
        cells = [labels[place] for place in code.tolist()]
        if self.index is not None and set(map(type, labels)) == {int, type(None)}:
            return sys.modules["pandas"].array(cells)  # A list would be rounded to floats.
        return cells


class LazySource(Source):
    """A Polars LazyFrame, run again for each pass and never held whole."""

    def __init__(self, frame: Any, used: list[str]) -> None:
        self.frame, self.used = frame, frame.select(used)
        self.names = frame.collect_schema().names()
        self.chunks = Streamed(partial(_batches, self.used))

    def whole(self) -> Chunk:
        return chunk_of(self.used.collect())

    def extended(self, names: Sequence[str], results: Results) -> Any:
        from concurrent.futures import ThreadPoolExecutor

        import polars as pl
        from polars.io.plugins import register_io_source

        def produce(columns: Any, predicate: Any, rows: int | None, _: Any) -> Iterator[Any]:
            chunks = _batches(self.frame if rows is None else self.frame.head(rows))
            made = in_threads(lambda chunk: (chunk.table, results(chunk)), chunks, CHUNKS_AT_ONCE)
            # Polars asks from one thread after another, and each would keep a heap of its own.
            with ThreadPoolExecutor(1) as always_the_same:
                while part := always_the_same.submit(next, made, None).result():
                    batch = with_results(*part)
                    batch = batch if predicate is None else batch.filter(predicate)
                    yield batch if columns is None else batch.select(columns)

        schema = dict(self.frame.collect_schema()) | dict.fromkeys(names, pl.Float64)
        return register_io_source(produce, schema=schema)


class HeldSource(InMemorySource):
    """A lazy or Dask table whose used columns are held in memory, since its rows share effects."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.whole(), source.names)
        self.source = source

    def extended(self, names: Sequence[str], results: Results) -> Any:
        return self.source.extended(names, partial(_rows_of, results(self.chunk)))


class PartOfHeld(InMemorySource):
    """Some `rows` of a held table. `chunk` has those rows, and a last column that is new."""

    def __init__(self, held: HeldSource, rows: Ints, chunk: Chunk) -> None:
        super().__init__(chunk, [*held.names, chunk.table.columns[-1]])
        self.held, self.rows = held, rows

    def extended(self, names: Sequence[str], results: Results) -> Any:
        new = self.names[-1]
        marker = "_" * max(len(str(name)) for name in [*self.names, *names]) + "kept"
        own: dict[str, Any] = {
            new: self.chunk.numbers(Column(new, new)),
            **results(self.chunk),
            marker: 1.0,
        }
        columns = {name: np.zeros(self.held.chunk.size) for name in own}
        for name, values in own.items():
            columns[name][self.rows] = values
        table = self.held.extended(list(columns), lambda _: columns)
        if isinstance(self.held.source, LazySource):
            return table.filter(**{marker: 1}).drop(marker)
        return table[table[marker] == 1].drop(columns=marker)


def _rows_of(results: dict[str, Floats], chunk: Chunk) -> dict[str, Floats]:
    return {name: values[chunk.first_row :][: chunk.size] for name, values in results.items()}


def held(source: Source) -> InMemorySource:
    return source if isinstance(source, InMemorySource) else HeldSource(source)


def chunk_of(native: Any, first_row: int = 0) -> Chunk:
    if is_polars(native):
        return Chunk(native, len(native), first_row)
    import narwhals as nw

    frame = nw.from_native(native, eager_only=True)
    return Chunk(frame, len(frame), first_row)


def _batches(frame: Any) -> Iterator[Chunk]:
    first_row = 0
    for batch in frame.collect_batches(chunk_size=ROWS_A_CHUNK):
        if batch.height:
            yield chunk_of(batch, first_row)
            first_row += batch.height
    if first_row == 0:
        raise no_rows()


def no_rows() -> InputError:
    return InputError("the table has no rows")
