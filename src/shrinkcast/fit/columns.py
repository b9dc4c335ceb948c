"""One chunk of a user's table, and its columns as numbers or labels."""

from __future__ import annotations

import difflib
import reprlib
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from shrinkcast.errors import ROWS_NAMED, Fault, InputError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.memo import Memo

UNTYPED = ("Object", "Unknown", "Null")


@dataclass(frozen=True, eq=False)
class Column:
    """An argument that gives a value to each row: a column's name, or the values themselves."""

    role: str
    name: str
    values: NDArray[Any] | None = None
    """None for a column of the frame. A single value serves every row."""
    categorical: bool = False
    """Whether the values came as categories, and so are labels even if they are numbers."""

    def __str__(self) -> str:
        named = self.name != self.role
        return f"{self.role} (column {self.name!r})" if named else self.role


@dataclass(frozen=True, eq=False)
class Chunk(Memo):
    """Some rows of a frame, or of none when every column was given as values."""

    table: Any
    """A Polars or a Narwhals frame. Narwhals copies Polars' methods, and is slow to import."""
    size: int
    first_row: int = 0

    @property
    def frame(self) -> Any:
        """The table as a Narwhals frame, if there is one."""
        import narwhals as nw

        return None if self.table is None else nw.from_native(self.table, eager_only=True)

    def refuse(self, column: Column, at_fault: Bools, problem: str, advice: str = "") -> None:
        """Raise an error that names the rows, if there are any."""
        if at_fault.any():
            self._fail(column, at_fault, problem, advice)

    def _fail(self, column: Column, at_fault: Bools, problem: str, advice: str = "") -> NoReturn:
        rows = np.flatnonzero(at_fault) + self.first_row
        raise InputError(Fault(str(column), problem, rows[:ROWS_NAMED].tolist(), rows.size, advice))

    def is_numeric(self, column: Column) -> bool:
        if column.categorical:
            return False
        # pandas holds decimals, and many numbers read from a database, as objects.
        if column.values is None and str(self.table.get_column(column.name).dtype) not in UNTYPED:
            return self._has_numeric_type(column)
        values = self._values(column)
        return values.dtype.kind in "biuf" or (values.dtype.kind == "O" and _all_numbers(values))

    def _has_numeric_type(self, column: Column) -> bool:
        dtype = self.table.get_column(column.name).dtype
        return bool(dtype.is_numeric() or str(dtype) == "Boolean")

    def numbers(self, column: Column) -> Floats:
        """The column as doubles, with NaN for blanks."""
        return self.once((column, "numbers"), lambda: self._numbers(column))

    def _numbers(self, column: Column) -> Floats:
        if column.values is None and self._has_numeric_type(column):
            series = self.table.get_column(column.name)
            double = sys.modules["polars" if is_polars(self.table) else "narwhals"].Float64
            # Arrow refuses to round an integer over 2⁵³, which NumPy does.
            series = series if series.dtype.is_integer() else series.cast(double)
            return np.array(series.to_numpy(), float)
        values = self._values(column)
        if values.dtype.kind in "biuf":
            values = values.astype(float, copy=False)
            return values if values.ndim else np.full(self.size, values)
        cells = np.broadcast_to(values, self.size).tolist()
        numbers = [_number(cell) if values.dtype.kind in "OUST" else None for cell in cells]
        wrong = np.array([number is None for number in numbers])
        if wrong.any():
            self._fail(column, wrong, f"is not a number ({reprlib.repr(cells[wrong.argmax()])})")
        return np.array(numbers, dtype=float)

    def _values(self, column: Column) -> NDArray[Any]:
        if column.values is not None:
            return column.values
        series = self.table.get_column(column.name)
        if series.dtype.is_numeric() and not series.null_count():
            return np.asarray(series.to_numpy())
        return np.fromiter(series.to_list(), dtype=object, count=self.size)

    def labels(self, column: Column) -> tuple[list[Hashable], Ints]:
        """The column's distinct values, with None for a blank, and each row's place among them."""
        return self.once((column, "labels"), lambda: self._labels(column))

    def unlabelled(self, column: Column) -> Bools:
        """The rows whose label is blank."""
        labels, code = self.labels(column)
        return np.array([label is None for label in labels])[code]

    def _labels(self, column: Column) -> tuple[list[Hashable], Ints]:
        values = np.broadcast_to(self._values(column), self.size)
        if values.dtype.kind in "biuf":
            distinct, code = np.unique(values, return_inverse=True)
            found = distinct.tolist()
        else:
            first_row: dict[Hashable, int] = {}
            try:
                firsts = map(first_row.setdefault, values.tolist(), range(self.size))
                first = np.fromiter(firsts, dtype=np.intp, count=self.size)
            except TypeError:
                raise InputError(f"{column} must hold single values, such as names") from None
            found, code = list(first_row), (np.cumsum(first == np.arange(self.size)) - 1)[first]
        return [None if _is_blank(label) else label for label in found], code


def is_polars(table: Any) -> bool:
    return isinstance(table, getattr(sys.modules.get("polars"), "DataFrame", ()))


def require_column(role: str, name: str, names: list[Any]) -> None:
    """Refuse a name that the frame lacks, offering the nearest."""
    if name in names:
        return
    by_folded = {str(known).casefold().strip(): known for known in names}
    near = difflib.get_close_matches(name.casefold().strip(), by_folded, n=1, cutoff=0.5)
    listed = ", ".join(map(repr, names[:12])) + ", …" * (len(names) > 12)
    hint = f"Did you mean {by_folded[near[0]]!r}?" if near else f"The columns are {listed}."
    raise InputError(f"{role}: there is no column {name!r}. {hint}")


def _is_blank(cell: Any) -> bool:
    # pandas' NA cannot be compared, not even with itself.
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _number(cell: Any) -> float | None:
    try:
        return np.nan if _is_blank(cell) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _all_numbers(values: NDArray[Any]) -> bool:
    return not any(isinstance(cell, str) or _number(cell) is None for cell in values.flat)
