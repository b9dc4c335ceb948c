"""Telling data rows from the empty rows, units, totals and footnotes around them.

In doubt a row is data: a footnote taken for a unit with no estimate moves no other row.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.grid import RECORD, Grid, first_record, summarise

FOOTER_ROWS = 100
TOTAL = r"(?i)^\s*(?:(?:grand |sub-?)?totals?|sum|gesamt|summe)\s*:?\s*$"
PERHAPS_SUMMARY = r"(?i)(?:average|mean|overall|all|pooled):?$"
FOOTNOTE_MARK = r"(?i)(?:(?:foot)?notes?|sources?)\s*:|[*†‡#]+\s|©"
SENTENCE = r"(?:\S+\s+){3}.*\.$|(?:\S+\s+){7}"
UNITS = r"(?:\(.*\)|\[.*\]|[-=:%]+)$"

Row = dict[str, Any]


def keep_data_rows(grid: Grid, numbers: Sequence[str]) -> Grid:
    """Drop what is not data, with a note for each row that had something in it.

    `numbers` are the columns in which a data row normally has a number.
    """
    filled = pl.any_horizontal(_is_filled(key, dtype) for key, dtype in grid.columns.items())
    cells = grid.cells.filter(filled)
    if not grid.streamed:
        cells = cells.collect().lazy()
    first_row = cells.head(1).collect(engine="streaming").rows(named=True)
    last_rows = cells.tail(FOOTER_ROWS).collect(engine="streaming").rows(named=True)
    skipped = [(row, "units") for row in first_row if _is_units(row, numbers)]
    skipped += _footer(grid, last_rows, numbers)
    notes = [
        f"Skipped {grid.place(row[RECORD])} as {what}: {' '.join(_texts(row))[:60]!r}."
        for row, what in skipped
    ]
    if grid.first_line > 2:
        notes.insert(
            0, f"Skipped what is above the header on {grid.line_word} {grid.first_line - 1}."
        )
    if skipped:
        cells = cells.filter(~pl.col(RECORD).is_in([row[RECORD] for row, _ in skipped]))
    return _check_remaining(replace(grid, cells=cells, notes=(*grid.notes, *notes)))


def _is_filled(key: str, dtype: pl.DataType) -> pl.Expr:
    cell = pl.col(key)
    if dtype == pl.String:
        return (cell.str.strip_chars() != "").fill_null(False)
    return cell.is_not_null()


def _texts(row: Row, keys: Sequence[str] | None = None) -> list[str]:
    """The filled cells of a row, as text."""
    cells = (row[key] for key in (row if keys is None else keys) if key != RECORD)
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def _footer(grid: Grid, rows: list[Row], numbers: Sequence[str]) -> list[tuple[Row, str]]:
    """Find the footnotes under the last row that has all its numbers, and totals ending there."""
    end = len(rows)
    while end and not _is_complete(rows[end - 1], numbers):
        end -= 1
    # In a matrix the rows are named as the columns are, and one called "total" is like any other.
    if not end or all("".join(_texts(row)[:1]) in grid.header for row in rows):
        return []
    footer = []
    for i, row in enumerate(rows[end:], start=end):
        after_gap = row[RECORD] - rows[end - 1][RECORD] > i - (end - 1)
        if _is_labelled(row, TOTAL, among=rows):
            footer.append((row, "a total"))
        elif _is_footnote(row, numbers, after_gap):
            footer.append((row, "a footnote"))
    while end > 1 and _is_labelled(rows[end - 1], TOTAL, among=rows):
        end -= 1
        footer.insert(0, (rows[end], "a total"))
    if _is_labelled(last := rows[end - 1], PERHAPS_SUMMARY, among=rows):
        raise InputError(
            f"the last row, {_texts(last)[0]!r} on {grid.place(last[RECORD])}, may sum up the "
            "others; delete it if it does, and otherwise rename it or move it up"
        )
    return footer


def _has_word(text: str) -> bool:
    return bool(re.search(r"[^\W\d]{3}", text))


def _count_numbers(row: Row, numbers: Sequence[str]) -> int:
    return sum(any(map(str.isdigit, text)) and not _has_word(text) for text in _texts(row, numbers))


def _is_complete(row: Row, numbers: Sequence[str]) -> bool:
    return _count_numbers(row, numbers) == len(numbers) and not _is_marked_prose(row)


def _is_units(row: Row, numbers: Sequence[str]) -> bool:
    """Whether a row only gives units or rules a line, as in `(kg), [%], -`."""
    return not _count_numbers(row, numbers) and all(re.match(UNITS, t) for t in _texts(row))


def _is_labelled(row: Row, pattern: str, among: list[Row]) -> bool:
    """Whether a row's only word is such a label. One that other rows share is just a name."""
    first, *others = _texts(row) or [""]
    if not re.match(pattern, first) or any(map(_has_word, others)):
        return False
    return sum(_texts(other)[:1] == [first] for other in among) == 1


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
    return after_gap or first == "```" or bool(re.match(SENTENCE, first))


def _check_remaining(grid: Grid) -> Grid:
    """Refuse rows longer than the header, drop unused columns, and point out totals."""
    columns = grid.columns
    unnamed = [key for key in columns if not any(grid.header[int(key) : int(key) + 1])]
    questions = {key: first_record(_is_filled(key, columns[key])) for key in unnamed}
    if columns["0"] == pl.String:
        questions["total"] = first_record(pl.col("0").str.contains(TOTAL))
    found = summarise(grid.cells, **questions)
    for key in unnamed:
        if int(key) >= len(grid.header) and found[key] is not None:
            raise InputError(
                f"{grid.place(found[key])} has more cells than the header's {len(grid.header)}; "
                f"put quotes around any cell that contains {grid.separator!r}, or name the column"
            )
    notes = grid.notes
    if found.get("total") is not None:
        total = grid.quote("0", found["total"])
        notes += (f"{total} was kept as data. If it sums up other rows, delete it.",)
    unused = [key for key in unnamed if found[key] is None]
    return replace(grid, cells=grid.cells.drop(unused), notes=notes)
