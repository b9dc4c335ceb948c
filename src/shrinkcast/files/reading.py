"""Reading a table from CSV, TSV, Excel or Parquet, as people save them."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.delimited import read_delimited, scan_delimited
from shrinkcast.files.grid import Grid, by_position
from shrinkcast.files.header import Kind, Wanted, distinct_names, locate
from shrinkcast.files.numbers import read_numbers
from shrinkcast.files.periods import read_periods
from shrinkcast.files.rows import keep_data_rows
from shrinkcast.files.table import AS_WRITTEN, Table
from shrinkcast.files.workbook import read_workbook

STREAM_ABOVE_BYTES = 100 * 10**6
PARQUET_START = b"PAR1\x15"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: str | os.PathLike[str],
    wanted: Sequence[Wanted],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Table:
    """Read a file, or standard input for "-", finding the header by the `wanted` columns.

    The format is told from the content. Every wanted cell is checked before this returns.
    Parquet files and large CSV files stay on disk, and are read again at each use.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ','; got {decimal!r}")
    try:
        return _build_table(_open(source, wanted, sheet, encoding), wanted, decimal)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"cannot read {source}: {cause}. It may be damaged; or, if it is a large CSV file "
            "that is irregular or not in UTF-8, give --encoding, which reads it into memory"
        ) from None


def _open(
    source: str | os.PathLike[str],
    wanted: Sequence[Wanted],
    sheet: str | None,
    encoding: str | None,
) -> Grid:
    path = None if source == "-" else Path(source).absolute()
    if path is not None and path.is_file():
        with path.open("rb") as file:
            data = file.read(len(PARQUET_START))
    elif path is None and sys.stdin is None:
        raise InputError("standard input is closed")
    else:  # A pipe can be read only once.
        data, path = path.read_bytes() if path else sys.stdin.buffer.read(), None

    if data.startswith(WORKBOOK_STARTS):
        return read_workbook(path.read_bytes() if path else data, wanted, sheet)
    if sheet is not None:
        raise InputError(f"--sheet is for workbooks, and {source} is not one")
    if data.startswith(PARQUET_START):
        cells = pl.scan_parquet(path or data, glob=False, hive_partitioning=False)
        return Grid(by_position(cells), cells.collect_schema().names(), "parquet", streamed=True)
    if path and encoding is None and path.stat().st_size > STREAM_ABOVE_BYTES:
        return scan_delimited(path, wanted)
    return read_delimited(path.read_bytes() if path else data, wanted, encoding)


def _build_table(grid: Grid, wanted: Sequence[Wanted], decimal: str | None) -> Table:
    if not any(grid.header):
        raise InputError("the file is empty")
    positions = locate(grid.header, wanted)
    # A column that is wanted twice is read in the more numeric way.
    found = sorted(
        (column for column in wanted if column.name in positions),
        key=lambda column: -get_args(Kind).index(column.kind),
    )
    kinds = {str(positions[column.name]): column.kind for column in found}
    if grid.format != "parquet":
        numeric = [column for column in found if column.kind in ("number", "count")]
        needed = [column for column in numeric if not column.optional] or numeric
        grid = keep_data_rows(grid, [str(positions[column.name]) for column in needed])
    rows = _count_rows(grid)
    if not rows:
        raise InputError("the file has a header but no data rows")

    periods, notes = {}, grid.notes
    for key in [key for key, kind in kinds.items() if kind == "period"]:
        period, period_notes = read_periods(grid, key)
        notes += tuple(period_notes)
        if period is None:
            kinds[key] = "number"
        else:
            periods[key], kinds[key] = period, "label"
    numbers = read_numbers(grid, {k: kind for k, kind in kinds.items() if kind != "label"}, decimal)
    dtypes = grid.columns
    parsed = {key: _tidy(pl.col(key)) for key in kinds if dtypes[key] == pl.String} | numbers.parsed
    parsed |= periods
    names = dict(zip(dtypes, distinct_names([grid.header[int(k)] for k in dtypes]), strict=True))
    frame = grid.cells.select(
        *(parsed.get(key, pl.col(key)).alias(name) for key, name in names.items()),
        *(pl.col(key).alias(AS_WRITTEN + names[key]) for key in parsed),
    )
    return Table(
        frame if grid.streamed else frame.collect().lazy(),
        names={name: names[str(position)] for name, position in positions.items()},
        rows=rows,
        decimal=numbers.decimal,
        notes=(*notes, *numbers.notes),
        grid=grid,
    )


def _count_rows(grid: Grid) -> int:
    if grid.streamed:  # Decode every cell now, so that damage shows here and not in the fit.
        return sum(batch.height for batch in grid.cells.collect_batches())
    return grid.cells.collect().height


def _tidy(label: pl.Expr) -> pl.Expr:
    """Make labels that look the same equal, so that a stray space does not start a new group."""
    label = label.str.replace_all("\u00a0", " ", literal=True).str.strip_chars()
    return pl.when(label != "").then(label.str.normalize("NFC"))
