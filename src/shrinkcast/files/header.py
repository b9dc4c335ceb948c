"""Finding the header by the columns that the caller asks for."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from shrinkcast.errors import InputError

ROWS_SEARCHED = 200
COLUMNS_NAMED = 12

Kind = Literal[
    "number",
    "limit",
    "spread",
    "size",
    "exposure",
    "count",
    "events",
    "period",
    "covariate",
    "group",
    "label",
]
COUNTS = ("count", "events")
SAME_SCALE = ("number", "limit", "spread")
MEASURED = (*SAME_SCALE, "size", "exposure", *COUNTS)


@dataclass(frozen=True)
class Wanted:
    """A column to find, and how to read it.

    A "number" becomes Float64. So do a "limit" of its interval, a "spread", which is its standard
    error or margin, a "size" or an "exposure", which have units of their own, and a "count", where
    1,234 is whole.
    "events" are counts that may be censored, and stay text if any is, as in "<10".
    A "label" or a "group" is never read as a number. A "covariate" is a number if all its cells
    are, and otherwise a label. A "period" is a number or a date. An optional column may be absent.
    """

    name: str
    kind: Kind = "number"
    optional: bool = False


class NotATable(InputError):
    """The file is not the table that was asked for, as opposed to a faulty one."""


class NoSuchColumn(NotATable):
    """A wanted column is not in the header."""

    def __init__(self, name: str, header: Sequence[str]) -> None:
        super().__init__(_no_such_column(name, header))
        self.name = name


def fold(name: str) -> str:
    """Reduce a name to what people mean by it.

    >>> fold(" SE  Next") == fold("se_next")
    True
    """
    name = unicodedata.normalize("NFKC", name).casefold().strip().strip("\ufeff\u200b")
    return re.sub(r"[\s_-]+", "_", name)


def header_score(cells: Sequence[str], wanted: Sequence[Wanted]) -> tuple[bool, int, int]:
    """Rank a row as a header: has it every column needed, how many wanted ones, how many words."""
    words = [cell for cell in cells if any(map(str.isalpha, cell))]
    names = set(map(fold, cells))
    found = [fold(column.name) in names for column in wanted]
    complete = all(hit or column.optional for hit, column in zip(found, wanted, strict=True))
    return complete, sum(found), len(words)


def locate(header: Sequence[str], wanted: Sequence[Wanted]) -> dict[str, int]:
    """Give the position of each wanted column that is there, preferring an exact spelling."""
    positions = {}
    for column in wanted:
        exact = [i for i, name in enumerate(header) if name == column.name]
        found = exact or [i for i, name in enumerate(header) if fold(name) == fold(column.name)]
        if len(found) > 1:
            raise InputError(
                f"columns {found[0] + 1} and {found[1] + 1} are both called {column.name!r}; "
                "rename one of them"
            )
        if found:
            positions[column.name] = found[0]
        elif not column.optional:
            raise NoSuchColumn(column.name, header)
    return positions


def _no_such_column(name: str, header: Sequence[str]) -> str:
    from difflib import get_close_matches

    names = {fold(cell): cell[:60] for cell in header if cell}
    nearest = get_close_matches(fold(name), names, n=1, cutoff=0.5)
    guess = f"; did you mean {names[nearest[0]]!r}?" if nearest else "."
    listed = ", ".join(map(repr, list(names.values())[:COLUMNS_NAMED]))
    more = ", ..." * (len(names) > COLUMNS_NAMED)
    return f"there is no column {name!r}{guess} The columns are {listed}{more}"


def distinct_names(header: Sequence[str]) -> list[str]:
    """Tell repeated names apart, as a data frame needs.

    >>> distinct_names(["a", "a", "a_2"])
    ['a', 'a_3', 'a_2']
    """
    names: dict[str, None] = {}
    for cell in header:
        name, copy = cell, 1
        while name in names or (copy > 1 and name in header):
            copy += 1
            name = f"{cell}_{copy}"
        names[name] = None
    return list(names)
