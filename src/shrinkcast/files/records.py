"""The one parser of delimited text, whatever the file's size, encoding or packing."""

import csv
import re
from collections.abc import Iterable, Iterator

from shrinkcast.errors import InputError

# Enough for a county's outline as text, yet a quote that is never closed cannot fill the memory.
LONGEST_CELL = 2**26


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[list[str]]:
    """Split lines into cells. A space as the `separator` stands for any run of spaces and tabs.

    >>> list(records(['1, "George "Babe" Ruth" ,5" disks'], ","))
    [['1', 'George "Babe" Ruth', '5" disks']]
    """
    csv.field_size_limit(LONGEST_CELL)
    mark = re.escape(separator)
    padding = "" if separator == " " else " *"
    quoted = re.compile(
        rf'(?<![^{mark}]){padding}"((?:[^"]|""|"[^"{mark}]+")*+)(?:("){padding}(?=[{mark}\r\n]|\Z)|\Z)'
    )
    done = 0

    def standard_lines() -> Iterator[str]:
        for before, line in enumerate(lines):
            if before == done:  # Otherwise the line continues a quoted cell.
                if separator == " ":
                    line = line.replace("\t", " ").strip(" \r\n") + "\n"
                if ' "' in line or '" ' in line:
                    line = quoted.sub(_standard_cell, line)
            yield line

    reader = csv.reader(
        standard_lines(), delimiter=separator, skipinitialspace=separator == " ", strict=True
    )
    try:
        for row in reader:
            done = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(
            f"line {first_line + done} has a quotation mark that does not enclose a whole cell "
            f'({error}); remove it, or put the cell in quotes and write each one inside it as ""'
        ) from None


def _standard_cell(cell: re.Match[str]) -> str:
    """A quoted cell without its padding, and with the quotes inside it doubled."""
    return '"' + cell[1].replace('""', '"').replace('"', '""') + (cell[2] or "")
