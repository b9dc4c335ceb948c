"""Excel workbooks, in and out."""

import datetime
import io
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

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
    datetime.timedelta: "[h]:mm:ss",
}

Rows = list[list[Any]]


def read_workbook(file: IO[bytes], wanted: Sequence[Wanted], sheet: str | None) -> Grid:
    """Read the named sheet, or else the first visible one that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        name, rows, row = _find_header(book, wanted, sheet)
    except CalamineError as error:
        raise InputError(
            f"cannot read the workbook ({str(error).splitlines()[0]}); if it has a password or is "
            "damaged, save a plain copy, and if it is an archive, give its path, ending in .zip"
        ) from None
    header = [_as_text(cell).strip() for cell in rows[row]]
    columns = list(zip(*rows[row + 1 :], strict=True)) or [()] * len(header)
    cells = pl.LazyFrame({str(i): _as_column(column) for i, column in enumerate(columns)})
    chosen = sheet is None and len(book.sheet_names) > 1
    notes = (f"Read the sheet {name!r}; --sheet chooses another.",) if chosen else ()
    return Grid(by_position(cells), header, "workbook", first_line=row + 2, notes=notes)


def _find_header(book: Any, wanted: Sequence[Wanted], sheet: str | None) -> tuple[str, Rows, int]:
    """Give the best sheet's name, its rows, and the index of its header row."""
    from python_calamine import SheetVisibleEnum

    visible = [
        each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
    ]
    names = visible if sheet is None else [n for n in book.sheet_names if fold(n) == fold(sheet)]
    candidates = []
    for name in sorted(names, key=lambda name: name != sheet):
        rows = _rows(book, name) or [[]]
        scores = [header_score([*map(_as_text, row)], wanted) for row in rows[:ROWS_SEARCHED]]
        best = max(scores)
        candidates.append((best, (name, rows, scores.index(best))))
        if best[0] and best[1]:
            break
    if not candidates:
        missing = "visible sheet" if sheet is None else f"sheet {sheet!r}"
        sheets = ", ".join(map(repr, book.sheet_names))
        raise InputError(f"the workbook has no {missing}; --sheet may be one of {sheets}")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _rows(book: Any, name: str) -> Rows:
    """A sheet's rows. A cell that is merged down several of them is repeated in each."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            # A row with nothing of its own only makes the one above it taller.
            if left < len(row) and row.count(None) < len(row):
                row[left] = rows[top][left]
    return rows


def _as_column(cells: Sequence[Any]) -> pl.Series:
    """Give a column its own type if all its cells share one; otherwise make it text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64)
        whole = ((numbers % 1 == 0) & (numbers.abs() < MAX_WHOLE_NUMBER)).all()
        return numbers.cast(pl.Int64) if whole else numbers
    if kinds == {datetime.date, datetime.datetime}:
        return pl.Series(cells, dtype=pl.Datetime, strict=False)
    if len(kinds) == 1 and str not in kinds:
        return pl.Series(cells)
    return pl.Series([_as_text(cell) or None for cell in cells], dtype=pl.String)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        # A fourth decimal keeps a stored 1.234 from passing for thousands.
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime.timedelta):
        return duration_text(cell)
    return "" if cell is None else str(cell)


def duration_text(duration: datetime.timedelta) -> str:
    """A duration as a spreadsheet shows it.

    >>> duration_text(datetime.timedelta(hours=30, minutes=5))
    '30:05:00'
    """
    hours, rest = divmod(abs(duration), datetime.timedelta(hours=1))
    return f"{'-' * (duration.days < 0)}{hours}{str(rest).removeprefix('0')}"


def check_sheet_size(rows: int, columns: int = 0) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"a workbook holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, "
            "and this table has more; write .csv or .parquet"
        )


def write_workbook(table: pl.LazyFrame, path: Path) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    from tempfile import TemporaryDirectory

    import xlsxwriter

    frame = table.head(MAX_ROWS + 1).collect()
    check_sheet_size(*frame.shape)
    # Packed in memory, since an archive that fails on disk complains again as Python exits.
    packed = io.BytesIO()
    with TemporaryDirectory(prefix="shrinkcast-") as folder:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder})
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
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(str(error)) from None
    path.write_bytes(packed.getbuffer())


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
