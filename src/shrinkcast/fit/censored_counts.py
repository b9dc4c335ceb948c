"""Read a column of counts in which some are only ranges, such as "<10", or were suppressed."""

from __future__ import annotations

import re
import reprlib
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.numerics.arrays import Bools, Floats, Ints

BELOW = r"(?:<|less than|fewer than|under|below)"
ABOVE = r"(?:>|more than|greater than|over|above)"
FORMS = {
    rf"{BELOW} *(\d+)": lambda k: (0, k - 1),
    r"(?:<=|=<|≤|at most|up to) *(\d+)|(\d+) or (?:less|fewer)": lambda k: (0, k),
    rf"{ABOVE} *(\d+)": lambda k: (k + 1, np.inf),
    r"(?:>=|=>|≥|at least) *(\d+)|(\d+) *(?:\+|or more)": lambda k: (k, np.inf),
    r"(\d+) *(?:[-–—]|to) *(\d+)": lambda low, high: (low, high),
}
NOT_AVAILABLE = "not available"
"""A count that is missing, and so is not taken for a suppressed one as a blank is."""
HOW_TO_WRITE = 'Write a count as a whole number, or a range as "<10", "<=5", "1-9" or ">100".'
NEEDS_SUPPRESSED = (
    "If that marks a suppressed count, say which counts were suppressed, as in suppressed=(1, 9) "
    "(--suppressed 1 9)."
)


def count_range(text: str) -> tuple[float, float] | None:
    """The least and the greatest count that some text stands for, if it is a range.

    >>> [count_range(text) for text in ("<10", "1 to 9", ">100", "12")]
    [(0, 9.0), (1.0, 9.0), (101.0, inf), None]
    """
    text = " ".join(text.casefold().split())
    for form, ends in FORMS.items():
        if found := re.fullmatch(form, text):
            return ends(*(float(number) for number in found.groups() if number))  # type: ignore[operator]
    return None


class Written(NamedTuple):
    """What a column's cells say."""

    low: Floats
    """The least count that a cell allows; NaN for a blank."""
    high: Floats
    """The greatest. Without any range in the column, it is the same array."""


@dataclass(frozen=True)
class Censoring:
    """How a table writes the counts that it does not give exactly."""

    suppressed: tuple[float, float] | None = None
    """The range that a blank count or a word stands for."""
    least_positive: float = 0
    """If the table shows zeros, its least other exact count. Below that, "<10" leaves out 0."""

    @classmethod
    def of(cls, suppressed: Any) -> Censoring:
        if suppressed is None:
            return cls()
        ends = count_range(suppressed) if isinstance(suppressed, str) else suppressed
        ends = tuple(ends) if np.iterable(ends) else ()
        valid = len(ends) == 2 and all(
            isinstance(end, Real) and float(end) == np.floor(float(end)) for end in ends
        )
        if not (valid and 0 <= ends[0] <= ends[1] and ends[0] < np.inf):
            raise InputError(
                "suppressed must be the least and the greatest count that is hidden, such as "
                f"(1, 9); got {reprlib.repr(suppressed)}"
            )
        return cls((float(ends[0]), float(ends[1])))

    def read(self, chunk: Chunk, column: Column, sized: Bools) -> Written:
        """A blank is suppressed only in a row that is `sized`, and if it is a cell of a column."""
        if chunk.is_numeric(column):
            low = high = chunk.numbers(column)
        else:
            labels, code = chunk.labels(column)
            missing = np.array([str(label).strip().lower() == NOT_AVAILABLE for label in labels])
            labels = [None if gone else label for label, gone in zip(labels, missing, strict=True)]
            low, high = self._from_text(chunk, column, labels, code)
            sized = sized & ~missing[code]
        if self.suppressed and (column.values is None or column.values.ndim):
            hidden = np.isnan(low) & sized
            low, high = np.where(hidden, np.array(self.suppressed)[:, None], [low, high])
        return Written(low, high)

    def _from_text(self, chunk: Chunk, column: Column, labels: list[Any], code: Ints) -> Floats:
        ends = [self._ends(label) for label in labels]
        unread = np.array([each is None for each in ends])[code]
        if unread.any():
            first = labels[code[unread.argmax()]]
            advice = NEEDS_SUPPRESSED if _is_mark(first) else HOW_TO_WRITE
            chunk.refuse(column, unread, f"is not a number ({reprlib.repr(first)})", advice)
        return np.array(ends, dtype=float).T[:, code]

    def _ends(self, cell: Any) -> tuple[float, float] | None:
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return np.nan, np.nan
        try:
            return float(cell), float(cell)
        except (TypeError, ValueError, OverflowError):
            ends = count_range(cell) if isinstance(cell, str) else None
        if ends is None or ends[0] > ends[1]:
            return self.suppressed if _is_mark(cell) else None
        if ends[0] == 0 < ends[1] and not cell.strip().startswith("0"):
            least = self.suppressed[0] if self.suppressed else ends[1] < self.least_positive
            return min(least, 1), ends[1]
        return ends


def _is_mark(cell: Any) -> bool:
    """Whether it is a word or a symbol, such as "Suppressed" or "*"."""
    return isinstance(cell, str) and not any(map(str.isdigit, cell))
