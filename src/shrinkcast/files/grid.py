"""The cells under a header, in the one form that every file format is brought to."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import polars as pl

RECORD = "record"


@dataclass(frozen=True)
class Grid:
    """Cells whose columns are named by position, "0", "1", ..., with RECORD counting rows from 0.

    Positions, because a header may be blank, repeated, or something Polars takes for a pattern.
    Columns past the end of the header hold the surplus of rows that are too long.
    Any with other names are worked out from these.
    """

    cells: pl.LazyFrame
    header: list[str]
    format: Literal["text", "workbook", "parquet"]
    first_line: int = 1
    streamed: bool = False
    separator: str = ","
    bom: bool = False
    notes: tuple[str, ...] = ()
    blanks: tuple[str, ...] = ()
    """What the user says a missing number is written as."""

    @property
    def columns(self) -> dict[str, pl.DataType]:
        return {key: dtype for key, dtype in self.cells.collect_schema().items() if key.isdigit()}

    def records(self, *conditions: pl.Expr) -> list[int]:
        """Those that meet all the conditions. Each is tried only on the rows that are left."""
        cells = self.cells
        for condition in conditions:
            cells = cells.filter(condition)
        flags = pl.QueryOptFlags(predicate_pushdown=False)
        found = cells.select(RECORD).collect(engine="streaming", optimizations=flags)
        return found[RECORD].to_list()

    def without(self, records: list[int]) -> Self:
        return self.having(self.cells.filter(~pl.col(RECORD).is_in(records))) if records else self

    def having(self, cells: pl.LazyFrame) -> Self:
        """With these cells, which are worked out once if the table is held in memory."""
        return replace(self, cells=cells if self.streamed else cells.collect().lazy())

    def line(self, record: int) -> int:
        """The line of the file, or row of the sheet, on which a record starts."""
        if self.format != "text":
            return self.first_line + record
        breaks = pl.sum_horizontal(pl.selectors.string().str.count_matches("\n", literal=True))
        earlier = self.cells.filter(pl.col(RECORD) < record)
        return self.first_line + record + summarise(earlier, breaks=breaks.sum())["breaks"]

    @property
    def line_word(self) -> str:
        return "line" if self.format == "text" else "row"

    def place(self, record: int) -> str:
        return f"{self.line_word} {self.line(record)}"

    def quote(self, key: str, record: int) -> str:
        """A cell and its place, for a message."""
        cell = self.cells.filter(pl.col(RECORD) == record).select(key).collect(engine="streaming")
        return f"{str(cell.item())[:60]!r} on {self.place(record)}"


def by_position(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Put a frame in the form of `Grid.cells`."""
    positions = {name: str(i) for i, name in enumerate(frame.collect_schema())}
    return frame.rename(positions).with_row_index(RECORD)


def summarise(frame: pl.LazyFrame, **aggregates: pl.Expr) -> dict:
    """Evaluate aggregates in one pass, in bounded memory."""
    if not aggregates:
        return {}
    return frame.select(**aggregates).collect(engine="streaming").row(0, named=True)


def first_record(where: pl.Expr) -> pl.Expr:
    """The first record that meets a condition, or null."""
    return pl.when(where).then(pl.col(RECORD)).min()
