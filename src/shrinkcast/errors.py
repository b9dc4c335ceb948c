"""The two ways in which a call can refuse to answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

ROWS_NAMED = 5


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""


@dataclass(frozen=True)
class Fault:
    """What is wrong with some rows of a column. It is the argument of an `InputError`, kept
    in parts so that the command can name a file's lines instead of rows.

    >>> print(InputError(Fault("se", "is zero", [1, 2], 9, "Leave it blank.")))
    se is zero in rows 2, 3 and 7 more. Leave it blank.
    """

    column: str
    problem: str
    rows: list[int]
    """The first few, counting from 0."""
    count: int
    advice: str

    def sentence(self, place: str, numbers: Sequence[int]) -> str:
        """The message, with the rows under other numbers, such as those of lines."""
        places = name_places(place, numbers, self.count)
        preposition = "on" if place == "line" else "in"
        return f"{self.column} {self.problem} {preposition} {places}. {self.advice}".strip()

    def __str__(self) -> str:
        return self.sentence("row", [row + 1 for row in self.rows])


class AccuracyError(ArithmeticError):
    """An integral or solver missed its tolerance even after refinement."""


def name_rows(at_fault: ArrayLike, first_row: int = 1) -> str:
    """Name the first rows where a mask is true, counting from `first_row`.

    >>> name_rows([False, True, True])
    'rows 2, 3'
    """
    rows = np.flatnonzero(at_fault) + first_row
    return name_places("row", rows[:ROWS_NAMED].tolist(), rows.size)


def name_places(place: str, first: Sequence[int], count: int) -> str:
    """Name the `first` few of `count` rows or lines."""
    rest = f" and {count - len(first):,} more" * (count > len(first))
    return f"{place}{'s' * (count != 1)} {', '.join(map(str, first))}{rest}"


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'s' * int(number != 1)}"
