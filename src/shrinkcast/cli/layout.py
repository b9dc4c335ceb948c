"""Fitting columns of text to the width of the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shrinkcast.printable import printable
from shrinkcast.report.text import plain

NARROWEST_NAME, USUAL_NAME, WIDEST_NAME = 6, 16, 32
WIDEST_HEADING = 12
GAP = 2


class Column(NamedTuple):
    heading: str
    cells: list[str]
    priority: int = 0
    """Columns get room in this order. Those at 0 are always shown."""

    @property
    def width(self) -> int:
        heading = min(cell_len(printable(self.heading)), WIDEST_HEADING)
        return max([heading, *(cell_len(printable(cell)) for cell in self.cells)])


def print_columns(names: list[Column], numbers: list[Column], rules: Sequence[bool]) -> None:
    """Names may be cut short and whole columns left out, but a number is never cut.

    `rules` says which rows have a line under them.
    """
    console = Console()
    room = console.width + GAP - sum(min(column.width, USUAL_NAME) + GAP for column in names)
    kept = []
    for column in sorted(numbers, key=lambda column: column.priority):
        if not column.priority or column.width + GAP <= room:
            kept.append(column)
            room -= column.width + GAP
    numbers = [column for column in numbers if column in kept]
    widest = min(max(USUAL_NAME + room // len(names), NARROWEST_NAME), WIDEST_NAME)

    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, GAP - 1, 0, 0))
    for column in names:
        table.add_column(_text(column.heading), no_wrap=True, max_width=widest)
    for column in numbers:
        heading = _text(column.heading)
        heading.truncate(column.width, overflow="ellipsis")
        table.add_column(heading, justify="right", overflow="fold")
    cut = [[plain(printable(cell), widest) for cell in column.cells] for column in names]
    for rule, *cells in zip(rules, *cut, *(column.cells for column in numbers), strict=True):
        table.add_row(*map(_text, cells), end_section=rule)
    console.print(table)


def _text(cell: str) -> Text:
    """Rich reads markup in a string, but not in a `Text`."""
    return Text(printable(cell))
