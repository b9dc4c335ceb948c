"""Excel workbooks, in and out."""

import datetime
import logging
import math
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.grid import Grid, by_position
from shrinkcast.files.header import ROWS_SEARCHED, Wanted, fold, header_score

MAX_ROWS = 1_048_575  # under the header
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
MAX_WHOLE_NUMBER = 10**15  # Excel keeps 15 digits
TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}


def read_workbook(data: bytes, wanted: Sequence[Wanted], sheet: str | None) -> Grid:
    """Read the named sheet, or else the first visible one that has the wanted columns."""
    import fastexcel

    for chatty in ("fastexcel", "calamine"):  # They warn of empty columns and missing colours.
        logging.getLogger(chatty).setLevel(logging.ERROR)
    try:
        book = fastexcel.read_excel(data)
        name, text, row = _find_header(book, wanted, sheet)
        header = [(cell or "").strip() for cell in text.row(row)] if text.height else []
        cells = _typed_cells(book, name, text.slice(row + 1), skip=row + 1)
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"cannot read the workbook ({str(error).splitlines()[0]}); "
            "if it has a password or is damaged, save a plain copy"
        ) from None
    chosen = sheet is None and len(book.sheet_names) > 1
    notes = (f"Read the sheet {name!r}; --sheet chooses another.",) if chosen else ()
    return Grid(by_position(cells.lazy()), header, "workbook", first_line=row + 2, notes=notes)


def _find_header(
    book: Any, wanted: Sequence[Wanted], sheet: str | None
) -> tuple[str, pl.DataFrame, int]:
    """Give the best sheet's name, its cells as text, and the index of its header row."""
    names = [name for name in book.sheet_names if sheet is None or fold(name) == fold(sheet)]
    candidates = []
    for name in sorted(names, key=lambda name: name != sheet):
        loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet is None and loaded.visible != "visible":
            continue
        text = pl.DataFrame(loaded)
        rows = text.head(ROWS_SEARCHED).fill_null("").rows() or [()]
        scores = [header_score(row, wanted) for row in rows]
        best = max(scores)
        candidates.append((best, (name, text, scores.index(best))))
        if best[0] and best[1]:
            break
    if not candidates:
        missing = "visible sheet" if sheet is None else f"sheet {sheet!r}"
        sheets = ", ".join(map(repr, book.sheet_names))
        raise InputError(f"the workbook has no {missing}; --sheet may be one of {sheets}")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _typed_cells(book: Any, sheet: str, text: pl.DataFrame, skip: int) -> pl.DataFrame:
    """Give each column its own type if all its cells share one; otherwise keep it as text."""
    if text.is_empty():
        return text
    below = {"header_row": None, "skip_rows": skip}
    typed = pl.DataFrame(book.load_sheet(sheet, schema_sample_rows=None, **below))
    numbers = pl.DataFrame(book.load_sheet(sheet, dtypes="float", **below))
    # Text that looks like a number converts to a float, but not to a boolean.
    truths = pl.DataFrame(book.load_sheet(sheet, dtypes="boolean", **below))
    return pl.DataFrame(map(_best_column, text, typed, numbers, truths))


def _best_column(
    text: pl.Series, typed: pl.Series, numbers: pl.Series, truths: pl.Series
) -> pl.Series:
    is_number = truths.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    # The typed reading blanks text such as NA, and turns TRUE among numbers into 1.
    kept = is_number.sum() if typed.dtype.is_numeric() else typed.count()
    if typed.dtype in (pl.String, pl.Null) or kept != text.count():
        # `text` has numbers rounded to nine decimals. A fourth decimal keeps a stored 1.234
        # from passing for thousands.
        exact = numbers.cast(pl.String).str.strip_suffix(".0")
        exact = exact.str.replace(r"^-?[1-9]\d{0,2}\.\d{3}$", "${0}0")
        return exact.zip_with(is_number, text)
    if typed.dtype.is_float() and ((typed % 1 == 0) & (typed.abs() < MAX_WHOLE_NUMBER)).all():
        return typed.cast(pl.Int64)
    if typed.dtype == pl.Datetime and (typed.dt.truncate("1d") == typed).all():
        return typed.cast(pl.Date)
    return typed


def check_sheet_size(rows: int, columns: int = 0) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"a workbook holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, "
            "and this table has more; write .csv or .parquet"
        )


def write_workbook(table: pl.LazyFrame, path: Path) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    import xlsxwriter

    frame = table.head(MAX_ROWS + 1).collect()
    check_sheet_size(*frame.shape)
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            formats = {kind: book.add_format({"num_format": f}) for kind, f in TIME_FORMATS.items()}
            for column, (name, dtype) in enumerate(frame.schema.items()):
                width = 19 if dtype == pl.Datetime else 11
                sheet.set_column(column, column, min(max(len(name) + 2, width), 40))
                _write_text(sheet, 0, column, name)
            for row, values in enumerate(frame.iter_rows(), start=1):
                for column, value in enumerate(values):
                    _write_cell(sheet, row, column, value, formats)
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise OSError(str(error)) from None


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: dict) -> None:
    """Write a value as its own type where Excel has that type, and otherwise as text."""
    if value is None or value != value:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif _is_excel_number(value):
        sheet.write_number(row, column, value)
    elif type(value) in formats and _is_excel_time(value):
        sheet.write_datetime(row, column, value, formats[type(value)])
    else:
        _write_text(sheet, row, column, str(value))


def _is_excel_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | Decimal) and -MAX_WHOLE_NUMBER < value < MAX_WHOLE_NUMBER


def _is_excel_time(value: object) -> bool:
    return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"row {row}, column {column + 1} is longer than the {MAX_CHARACTERS:,} characters "
            "that a workbook's cell holds; write .csv or .parquet"
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup and copy it into the file unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
