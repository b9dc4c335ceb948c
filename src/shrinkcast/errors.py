"""The two ways in which a call can refuse to answer."""

import numpy as np
from numpy.typing import ArrayLike

ROWS_NAMED = 5


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""


class AccuracyError(ArithmeticError):
    """An integral or solver missed its tolerance even after refinement."""


def name_rows(at_fault: ArrayLike, first_row: int = 1) -> str:
    """Name the first rows where a mask is true, counting from `first_row`.

    >>> name_rows([False, True, True])
    'rows 2, 3'
    """
    rows = np.flatnonzero(at_fault) + first_row
    listed = ", ".join(map(str, rows[:ROWS_NAMED]))
    rest = f" and {rows.size - ROWS_NAMED:,} more" if rows.size > ROWS_NAMED else ""
    return f"row{'s' * (rows.size != 1)} {listed}{rest}"


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'s' * int(number != 1)}"
