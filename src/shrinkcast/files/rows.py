"""Telling data rows from the empty rows, units and footnotes around them.

In doubt a row is data: a footnote taken for a unit with no estimate moves no other row.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import polars as pl

from shrinkcast.errors import InputError, counted
from shrinkcast.files.blanks import UNAVAILABLE, WITHHELD
from shrinkcast.files.grid import RECORD, Grid, first_record, summarise
from shrinkcast.files.header import ROWS_SEARCHED
from shrinkcast.files.totals import TOTAL

FOOTER_ROWS = 1000
FOOTNOTE_MARK = r"(?i)(?:(?:foot)?notes?|sources?|key|abbreviations)\s*:|[*†‡#]+\s|©"
RULE = r"[-=_`][-=_`+]{2,}$"
ROW_COUNT = r"\(\d+ rows?(?: affected)?\)$"
SENTENCE = r"(?:\S+\s+){3}.*\.$|(?:\S+\s+){7}"
UNITS = r"(?:\(.*\)|\[.*\]|[-=:%][-=:%+]*)$"

Row = dict[str, Any]


def keep_data_rows(grid: Grid, numbers: Sequence[str]) -> Grid:
    """Drop what is not data, with a note for each row that had something in it.

    `numbers` are the columns in which a data row normally has a number.
    """
    grid = grid.without(grid.records(*(~_is_filled(*each) for each in grid.columns.items())))
    first_rows = grid.cells.head(ROWS_SEARCHED).collect(engine="streaming").rows(named=True)
    last_rows = grid.cells.tail(FOOTER_ROWS).collect(engine="streaming").rows(named=True)
    units = list(takewhile(lambda row: _is_heading(row, numbers), first_rows))
    units[1:] = takewhile(lambda row: re.search(r"\w", "".join(_texts(row))), units[1:])
    footer = _footer(grid, last_rows, numbers)
    notes = [f"Skipped {_describe(grid, units)} as units or labels{_quote(units)}"] if units else []
    notes += [f"Skipped {_describe(grid, footer)} as a footer{_quote(footer)}"] if footer else []
    if repeats := _repeated_headers(grid, numbers):
        where = grid.place(repeats[0])
        notes.append(f"Skipped {counted(len(repeats), 'repeat')} of the header, from {where}.")
    if grid.first_line > 2:
        notes.insert(
            0, f"Skipped what is above the header on {grid.line_word} {grid.first_line - 1}."
        )
    grid = grid.without([row[RECORD] for row in units + footer] + repeats)
    return _check_remaining(replace(grid, notes=(*grid.notes, *notes)))


def _repeated_headers(grid: Grid, numbers: Sequence[str]) -> list[int]:
    """Files that were joined end to end, such as one for each chromosome, keep their headers."""
    names = {key: grid.header[int(key)] for key in numbers}
    if (
        grid.format != "text"
        or not names
        or not all(re.search(r"[^\W\d]", name) for name in names.values())
    ):
        return []
    return grid.records(*(pl.col(key).str.strip_chars() == name for key, name in names.items()))


def _describe(grid: Grid, rows: list[Row]) -> str:
    if len(rows) == 1:
        return grid.place(rows[0][RECORD])
    first, last = (grid.line(row[RECORD]) for row in (rows[0], rows[-1]))
    return f"{len(rows)} {grid.line_word}s from {first} to {last}"


def _quote(rows: list[Row]) -> str:
    texts = (" ".join(_texts(row)) for row in rows)
    words = " / ".join(text for text in texts if not re.match(RULE, text))
    return f": {words[:60]!r}." if words else "."


def _is_filled(key: str, dtype: pl.DataType) -> pl.Expr:
    cell = pl.col(key)
    if dtype == pl.String:
        return (cell.str.strip_chars() != "").fill_null(False)
    return cell.is_not_null()


def _texts(row: Row, keys: Sequence[str] | None = None) -> list[str]:
    """The filled cells of a row, as text."""
    cells = (row[key] for key in (row if keys is None else keys) if key != RECORD)
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def _footer(grid: Grid, rows: list[Row], numbers: Sequence[str]) -> list[Row]:
    """Find the footnotes under the last row that has all its numbers, and above it if a total."""
    end = len(rows)
    while end and not _is_complete(rows[end - 1], numbers):
        end -= 1
    if end > 1 and not _is_complete(rows[end - 2], numbers) and _is_called_total(rows[end - 1]):
        return _footer(grid, rows[: end - 1], numbers) + _footnotes(grid, rows, end, numbers)
    return _footnotes(grid, rows, end, numbers)


def _is_called_total(row: Row) -> bool:
    return bool(re.match(TOTAL, _texts(row)[0]))


def _footnotes(grid: Grid, rows: list[Row], end: int, numbers: Sequence[str]) -> list[Row]:
    if not end:
        return []
    footer, under_rule = [], False
    for i, row in enumerate(rows[end:], start=end):
        after_gap = row[RECORD] - rows[end - 1][RECORD] > i - (end - 1)
        under_rule |= bool(re.match(RULE, "".join(_texts(row)[:1])))
        if any(_says_missing(text, grid.blanks) for text in _texts(row, numbers)):
            continue
        is_ruled_off = under_rule and not _count_numbers(row, numbers)
        if is_ruled_off or _is_footnote(row, numbers, after_gap) or _is_bare_total(row, numbers):
            footer.append(row)
    return footer


def _says_missing(text: str, blanks: Sequence[str]) -> bool:
    declared = text.lower() in (blank.strip().lower() for blank in blanks)
    return declared or bool(re.fullmatch(f"(?i){UNAVAILABLE}|{WITHHELD}", text))


def _is_bare_total(row: Row, numbers: Sequence[str]) -> bool:
    """Whether the word stands where a number belongs, or has no number to be checked by."""
    candidates = _texts(row, numbers) if _count_numbers(row, numbers) else _texts(row)[:1]
    return any(re.match(TOTAL, text) for text in candidates)


def _has_word(text: str) -> bool:
    return bool(re.search(r"[^\W\d]{3}", text))


def _count_numbers(row: Row, numbers: Sequence[str]) -> int:
    return sum(any(map(str.isdigit, text)) and not _has_word(text) for text in _texts(row, numbers))


def _is_complete(row: Row, numbers: Sequence[str]) -> bool:
    return _count_numbers(row, numbers) == len(numbers) and not _is_marked_prose(row)


def _is_heading(row: Row, numbers: Sequence[str]) -> bool:
    """Whether a row is a remark, units such as `(kg), [%], -`, or the Census Bureau's labels."""
    if any("!!" in text and _has_word(text) for text in _texts(row, numbers)):
        return True
    is_remark = _is_marked_prose(row) and ":" in _texts(row)[0]
    is_units = all(re.match(UNITS, text) for text in _texts(row))
    return not _count_numbers(row, numbers) and (is_units or is_remark)


def _is_marked_prose(row: Row) -> bool:
    """Whether a row reads like `Source: census, 2020`, with a space after any comma."""
    first, *others = [str(cell) for key, cell in row.items() if key != RECORD and cell is not None]
    return bool(re.match(FOOTNOTE_MARK, first)) and all(cell.startswith(" ") for cell in others)


def _is_footnote(row: Row, numbers: Sequence[str], after_gap: bool) -> bool:
    if _is_marked_prose(row):
        return True
    if _count_numbers(row, numbers):
        return False
    first, *others = _texts(row) or [""]
    if others:  # Prose that its own commas split has phrases where numbers belong.
        split = any(" " in text for text in _texts(row, numbers))
        return split and (after_gap or bool(re.match(SENTENCE, " ".join(_texts(row)))))
    return after_gap or bool(re.match(f"{SENTENCE}|{ROW_COUNT}", first))


def _check_remaining(grid: Grid) -> Grid:
    """Refuse rows whose cells cannot be matched with the header's, and drop unused columns."""
    columns = grid.columns
    unnamed = [key for key in columns if not any(grid.header[int(key) : int(key) + 1])]
    questions = {key: first_record(_is_filled(key, columns[key])) for key in unnamed}
    if grid.separator == " ":
        questions["short"] = first_record(pl.col(str(len(grid.header) - 1)).is_null())
    found = summarise(grid.cells, **questions)
    for key in unnamed:
        if int(key) >= len(grid.header) and found[key] is not None:
            raise InputError(
                f"{grid.place(found[key])} has more cells than the header's {len(grid.header)}; "
                f"put quotes around any cell that contains {grid.separator!r}, or give every "
                "column a heading, including any row names"
            )
    if found.get("short") is not None:
        raise InputError(
            f"{grid.place(found['short'])} has fewer cells than the header's {len(grid.header)}, "
            "and spaces do not show which are missing; write NA in each empty cell"
        )
    unused = [key for key in unnamed if found[key] is None]
    return replace(grid, cells=grid.cells.drop(unused))
