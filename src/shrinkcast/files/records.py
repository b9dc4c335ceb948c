"""The one parser of delimited text, whatever the file's size, encoding or packing.

It works on a block of lines at a time. Only the quoted cells are visited one by one; the rest is
left to methods of whole strings, which are many times faster than a loop over the rows.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, count, islice
from typing import NamedTuple

from shrinkcast.errors import InputError

# Enough for a county's outline as text, yet a quote that is never closed cannot fill the memory.
LONGEST_CELL = 2**26


class Marked(NamedTuple):
    """Rows without their quoting, which are safe to split at two marks that no cell holds."""

    text: str
    between_cells: str
    between_rows: str
    lines: int


def records(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    """Split lines into cells, taking no more of them than each row needs.

    >>> list(records(iter(['1, "George "Babe" Ruth" ,5" disks']), ","))
    [['1', 'George "Babe" Ruth', '5" disks']]
    """
    for line in lines:
        row = mark(line, lines, separator)
        yield row.text.split(row.between_cells) if row.text else []


def mark(block: str, more: Iterator[str], separator: str, first_line: int = 1) -> Marked:
    """Parse whole lines, and as many `more` as finish the last row.

    A space as the `separator` stands for any run of spaces and tabs.
    """
    parts = _split_at_quotes(block, more, separator, first_line)
    content = "".join(parts)
    unused = (chr(code) for code in chain(range(1, 9), count(0xE000)) if chr(code) not in content)
    cell, row, gap = islice(unused, 3) if parts[1:] else (separator, "\n", "")
    bare, quoted = gap.join(parts[::2]), gap.join(parts[1::2])
    if "\r" in bare:
        bare = bare.replace("\r\n", "\n").replace("\r", "\n")
    if separator == " ":
        bare = bare.replace("\t", " ")
        while "  " in bare:
            bare = bare.replace("  ", " ")
        bare = bare.strip(" ").replace(" \n", "\n").replace("\n ", "\n")
    lines = bare.count("\n") + _line_breaks(quoted)
    bare = bare.removesuffix("\n").replace("\n", row).replace(separator, cell)
    if len(parts) == 1:
        return Marked(bare, cell, row, lines)
    parts[::2], parts[1::2] = bare.split(gap), quoted.replace('""', '"').split(gap)
    return Marked("".join(parts), cell, row, lines)


def _split_at_quotes(block: str, more: Iterator[str], separator: str, first_line: int) -> list[str]:
    """What is outside quoted cells and what is inside one, in turn."""
    if '"' not in block or _needless_quotes(separator).fullmatch(block):
        return [block.replace('"', "")]
    parts = _quoted_cell(separator, ' "' in block).split(block)
    unfinished: list[str] = []
    size = 0
    # A cell that is still open at the end goes on in the next line, as if that began with a quote.
    while parts[-2:] == [None, ""] and size < LONGEST_CELL and (line := next(more, "")):
        _, rest, *after = _quoted_cell(separator, True).split('"' + line)
        unfinished.append(rest)
        size += len(rest)
        if after != [None, ""]:
            parts[-3:] = ["".join([parts[-3], *unfinished]), *after]
            unfinished, size = [], 0
    if None in (closings := parts[2::3]):
        before = "".join(parts[: 3 * closings.index(None) + 1])
        raise InputError(
            f"line {first_line + _line_breaks(before)} has a quotation mark that does not enclose "
            'a whole cell; remove it, or put the cell in quotes and write each one inside it as ""'
        )
    del parts[2::3]
    return parts


@cache
def _quoted_cell(separator: str, padded: bool) -> re.Pattern[str]:
    """Its groups are the content and the closing quote, if there is one at the end of the cell."""
    ends = _cell_ends(separator)
    inner = f'""|"[^"{ends}]+"'
    closing = f"(?![^{ends}])" if separator == " " else f" *(?![^{ends}])"
    # A pattern that starts with a quote is found much faster, so padding is sought only if need be.
    opening = f'"(?<![^{ends}]")'
    if padded and separator != " ":  # After a space, a quote may only start a quoted word.
        opening = rf'(?<![^{ends}])(?: +(?="(?>(?:[^"\r\n]|{inner})*)(?:"{closing}|(?!"))))?"'
    # Groups repeat as (?>(...)*), since the equivalent (...)*+ mismatches before Python 3.11.5.
    return re.compile(f'{opening}([^"]*+(?>(?:(?:{inner})[^"]*+)*))(?:("){closing})?')


@cache
def _needless_quotes(separator: str) -> re.Pattern[str]:
    """Text that says the same without its quotes, as most of R's does."""
    ends = _cell_ends(separator)
    return re.compile(f'(?>(?:[^"]*+(?<![^{ends}])"[^"{ends}]++"(?![^{ends}]))*)[^"]*+')


def _cell_ends(separator: str) -> str:
    return re.escape(separator) + r"\r\n" + r"\t" * (separator == " ")


def _line_breaks(text: str) -> int:
    return text.count("\n") or text.count("\r")
