"""A file's table, ready to be fitted, and the way back to the cells as they were written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from shrinkcast.files.grid import RECORD, Grid
from shrinkcast.files.numbers import lossless_types

AS_WRITTEN = "as written\x1f"  # a prefix that no header has

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True)
class Table:
    """What `read_table` found.

    `frame` has the file's columns under their own names, the wanted ones parsed. The cells
    of those as they were written ride along in further columns, so that a result computed from
    `frame`, chunk by chunk if need be, can be given back to `restore`.
    """

    frame: pl.LazyFrame
    names: dict[str, str]  # the column of `frame` for each wanted name that was found
    rows: int
    decimal: str
    notes: tuple[str, ...]
    grid: Grid
    exact_text: bool = False
    """Whether CSV is to hold its text unchanged, even where that looks like a formula."""

    @property
    def original(self) -> pl.LazyFrame:
        """The data rows as they were written."""
        return self.restore(self.frame)

    def restore(self, result: Frame) -> Frame:
        """Put the cells as written back in place of the parsed ones."""
        return _restore(result, keep_numbers=False)

    def restore_typed(self, result: pl.LazyFrame) -> pl.LazyFrame:
        """Like `restore`, for formats with types: numbers that came as text become numbers."""
        has_our_rows = any(name.startswith(AS_WRITTEN) for name in result.collect_schema())
        result = _restore(result, keep_numbers=True)
        if self.grid.format != "text" or not has_our_rows:
            return result
        wanted = set(self.names.values())
        untouched = [
            i
            for i, name in enumerate(self.frame.collect_schema())
            if name not in wanted and not name.startswith(AS_WRITTEN)
        ]
        types = lossless_types(self.frame, untouched, self.decimal)
        return result.with_columns(
            pl.nth(i).str.replace(",", ".").cast(types[name])
            for i, (name, dtype) in enumerate(result.collect_schema().items())
            if dtype == pl.String and name in types
        )

    def spelling_notes(self, names: Iterable[str]) -> Iterator[str]:
        """Labels that differ only in case, width or a full stop may be a slip, or may be meant."""
        schema = self.frame.collect_schema()
        for name in (name for name in dict.fromkeys(names) if schema[name] == pl.String):
            labels = self.frame.select(label=pl.nth(schema.names().index(name))).unique()
            folded = (
                pl.col("label").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
            )
            twins = labels.filter(folded.is_duplicated()).sort(folded, "label").head(2)
            if pair := twins.collect(engine="streaming")["label"].to_list():
                yield (
                    f"Column {name!r} has both {pair[0]!r} and {pair[1]!r}, which were kept "
                    "apart. If they are the same, spell them alike."
                )

    def lines(self, rows: Iterable[int]) -> list[int]:
        """The lines of the file, or rows of the sheet, for a few rows of `frame` counted from 0."""
        records = self.grid.cells.select(RECORD)
        return [self.grid.line(records.slice(int(row), 1).collect().item()) for row in rows]


def _restore(result: Frame, keep_numbers: bool) -> Frame:
    schema = result.collect_schema()
    position = {name: i for i, name in enumerate(schema)}
    columns = []
    for name, i in position.items():
        written = position.get(AS_WRITTEN + name, i)
        is_read_text = schema[name].is_numeric() and schema.get(AS_WRITTEN + name) == pl.String
        if not name.startswith(AS_WRITTEN):
            columns.append(pl.nth(i if keep_numbers and is_read_text else written).alias(name))
    return result.select(columns)
