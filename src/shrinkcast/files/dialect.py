"""How a text file is laid out: its separator, its header, and any column of row names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from shrinkcast.errors import InputError
from shrinkcast.files.header import MEASURED, ROWS_SEARCHED, Wanted, fold, header_score
from shrinkcast.files.records import records

SEPARATORS = ",;\t| "
NUMBER = re.compile(r"\s*[-+]?[\d.,]+(?:[eE][-+]?\d+)?\s*")
HEADING_OF_NAMES = re.compile(r"(?:.*_)?(?:id|name|unit|label)")
HEADING_OF_REMARKS = re.compile(r"comment|note|remark|flag|annotation|warning")


class Dialect(NamedTuple):
    header: list[str]
    separator: str
    lines: int  # up to and including the header
    width: int  # of the widest row seen
    row_names: bool


def find_dialect(lines: list[str], wanted: Sequence[Wanted]) -> Dialect:
    """Find the separator and the line that together show the most wanted columns."""
    candidates = []
    for separator in SEPARATORS:
        # Each line is read alone, so that a stray quote in a title cannot hide the header.
        for start in range(min(len(lines), ROWS_SEARCHED)):
            if separator != "," and not {separator, "\t", '"'} & set(lines[start]):
                continue  # It is one cell, which the comma has been tried on.
            rest = iter(lines[start : start + ROWS_SEARCHED])
            with suppress(InputError):
                header = next(records(rest, separator))
                if separator == " " and header[:1] == ["#"]:  # NumPy writes a header so.
                    del header[0]
                complete, found, words = header_score(header, wanted)
                if separator != " " or (found and _is_spaced_header(header, lines[start + 1 :])):
                    end = min(len(lines), start + ROWS_SEARCHED) - len(list(rest))
                    score = (complete, found, len(header) > 1 and separator != " ", words)
                    candidates.append((score, header, separator, end))
    if not candidates:
        return Dialect([], ",", 0, 1, False)
    _, header, separator, end = max(candidates, key=lambda candidate: candidate[0])
    rows = _first_rows(lines[end:], separator)
    quoted = all(line.startswith('"') for line in lines[end - 1 : end + 1])
    row_names = _has_row_names(header, rows, separator, quoted, wanted)
    header = [""] * row_names + [cell.strip() for cell in header]
    return Dialect(header, separator, end, max(map(len, [header, [""], *rows])), row_names)


def _first_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(InputError):  # It is raised again, with its line, when the whole file is read.
        rows.extend(islice(records(iter(lines), separator), ROWS_SEARCHED))
    return rows


def _is_spaced_header(words: list[str], below: list[str]) -> bool:
    """Any sentence splits at spaces, so a header needs a row as long as itself under it."""
    rows = (row for row in _first_rows(below[:3], " ") if re.search(r"\d", "".join(row)))
    return not re.search("[,;|]", "".join(words)) and len(next(rows, [])) >= len(words)


def _has_row_names(
    header: list[str], rows: list[list[str]], separator: str, quoted: bool, wanted: Sequence[Wanted]
) -> bool:
    """Whether the header leaves out the first column, as R's `write.table` does.

    Every row is then one cell too long. But so it is if each ends with a separator, or has a
    comma outside quotes, and the two readings put different numbers under each name.
    """
    data = [row for row in rows if len(row) >= len(header) and any(map(NUMBER.fullmatch, row))]
    rows = [row for row in data if len(row) == len(header) + 1]
    # A row may have lost its last cell if that is empty, but not otherwise.
    filled = any(row[-1].strip() for row in rows)
    if len(rows) < max(2, len(data) if filled else len(data) / 2):
        return False
    if len({row[0] for row in rows}) < len(rows):
        return False
    kinds = {fold(column.name): column.kind for column in wanted}
    first, last = fold(header[0]), fold(header[-1])

    def has_numbers(column: int) -> bool:
        return 2 * sum(bool(NUMBER.fullmatch(row[column])) for row in rows) > len(rows)

    heads_names = kinds.get(first) == "label" or bool(HEADING_OF_NAMES.fullmatch(first))
    if kinds.get(first) in MEASURED:
        if not has_numbers(0):
            return True
    elif heads_names and has_numbers(1) and not has_numbers(0):
        return False
    if filled:
        return quoted or separator in "\t "
    if HEADING_OF_REMARKS.search(last) and has_numbers(-2):
        return True
    if separator != "\t" or heads_names or last in kinds:
        return False
    raise InputError(
        "every row has one more cell than the header, and the last is empty. If the first column "
        "holds row names, add a heading for it; if not, add a tab at the end of the header"
    )
