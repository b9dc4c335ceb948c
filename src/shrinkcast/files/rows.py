"""Telling data rows from the empty rows, totals and footnotes around them.

In doubt a row is data: a footnote taken for a unit with no estimate moves no other row.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.grid import RECORD, Grid, first_record, summarise

FOOTER_ROWS = 100
TOTAL = r"(?i)^\s*(?:(?:grand |sub-?)?totals?|sum|average|mean|overall|gesamt|summe)\s*:?\s*$"
FOOTNOTE_MARK = re.compile(r"(?i)(?:(?:foot)?notes?|sources?)\s*:|[*†‡#]+\s|©|```")
SENTENCE = re.compile(r":\s|(?:\S+\s+){3}.*\.$|(?:\S+\s+){7}")


def keep_data_rows(grid: Grid, numbers: Sequence[str]) -> Grid:
    """Drop what is not data, with a note for each row that had something in it.

    `numbers` are the columns in which a data row normally has a number.
    """
    filled = pl.any_horizontal(_is_filled(key, dtype) for key, dtype in grid.columns.items())
    cells = grid.cells.filter(filled)
    if not grid.streamed:
        cells = cells.collect().lazy()
    last_rows = cells.tail(FOOTER_ROWS).collect(engine="streaming").rows(named=True)
    footer = _footer(last_rows, numbers)
    notes = [
        f"Skipped {grid.place(row[RECORD])} as {what}: {' '.join(_texts(row))[:60]!r}."
        for row, what in footer
    ]
    if footer:
        cells = cells.filter(~pl.col(RECORD).is_in([row[RECORD] for row, _ in footer]))
    grid = replace(grid, cells=cells, notes=(*grid.notes, *notes))
    return _check_remaining(grid)


def _is_filled(key: str, dtype: pl.DataType) -> pl.Expr:
    cell = pl.col(key)
    if dtype == pl.String:
        return (cell.str.strip_chars() != "").fill_null(False)
    return cell.is_not_null()


def _texts(row: dict, keys: Sequence[str] | None = None) -> list[str]:
    """The filled cells of a row, as text."""
    cells = (row[key] for key in (row if keys is None else keys) if key != RECORD)
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def _footer(rows: list[dict], numbers: Sequence[str]) -> list[tuple[dict, str]]:
    """Find the footnotes under the last row that has all its numbers, and totals ending there."""
    end = len(rows)
    while end and _count_numbers(rows[end - 1], numbers) < len(numbers):
        end -= 1
    if not end:
        return []
    footer = []
    for i, row in enumerate(rows[end:], start=end):
        after_gap = row[RECORD] - rows[end - 1][RECORD] > i - (end - 1)
        if _is_total(row):
            footer.append((row, "a total"))
        elif _is_footnote(row, numbers, after_gap):
            footer.append((row, "a footnote"))
    # A label that other rows share is a unit's or a group's name.
    labels = [_texts(row)[:1] for row in rows]
    while end > 1 and _is_total(rows[end - 1]) and labels.count(labels[end - 1]) == 1:
        end -= 1
        footer.insert(0, (rows[end], "a total"))
    return footer


def _count_numbers(row: dict, numbers: Sequence[str]) -> int:
    """Count the cells that have a digit and no word."""
    texts = _texts(row, numbers)
    return sum(
        bool(re.search(r"\d", text)) and not re.search(r"[^\W\d]{2}", text) for text in texts
    )


def _is_total(row: dict) -> bool:
    return any(re.match(TOTAL, text) for text in _texts(row)[:1])


def _is_footnote(row: dict, numbers: Sequence[str], after_gap: bool) -> bool:
    first, *others = _texts(row) or [""]
    if FOOTNOTE_MARK.match(first):
        return True
    if others:  # Prose that its own commas split, if it has words where numbers belong.
        words = any(" " in text for text in _texts(row, numbers))
        return words and not _count_numbers(row, numbers) and (after_gap or " " in first)
    return not _count_numbers(row, numbers) and (after_gap or bool(SENTENCE.search(first)))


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
