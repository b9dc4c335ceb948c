"""Reading a table from text, a workbook or Parquet, as people save and publish them."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, get_args
from zipfile import BadZipFile, ZipFile

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.delimited import read_delimited
from shrinkcast.files.foreign import START_BYTES, refuse_foreign
from shrinkcast.files.grid import Grid, by_position, first_record, summarise
from shrinkcast.files.header import MEASURED, Kind, NotATable, Wanted, distinct_names, locate
from shrinkcast.files.numbers import read_numbers
from shrinkcast.files.rows import keep_data_rows
from shrinkcast.files.table import AS_WRITTEN, Table
from shrinkcast.files.totals import without_totals
from shrinkcast.files.workbook import read_workbook

PARQUET_START = b"PAR1\x15"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PACKINGS: dict[str, Any] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNPACKING_ERRORS = (EOFError, zlib.error, lzma.LZMAError, BadZipFile)


def read_table(
    source: str | os.PathLike[str],
    wanted: Sequence[Wanted],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    blanks: Sequence[str] = (),
) -> Table:
    """Read a file, or standard input for "-", finding the header by the `wanted` columns.

    The format is told from the content. Every wanted cell is checked before this returns.
    Parquet files and large text files stay on disk, and are read again at each use.
    `blanks` are further ways of writing that a number is missing.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ','; got {decimal!r}")

    def table_in(file: IO[bytes], *notes: str) -> Table:
        with file:
            grid = _open(file, source, wanted, sheet, encoding)
        grid = replace(grid, blanks=tuple(blanks), notes=(*notes, *grid.notes))
        return _build_table(grid, wanted, decimal)

    try:
        if Path(source).suffix.lower() == ".zip":
            return _from_archive(source, table_in)
        return table_in(_unpacked(source))
    except (OSError, *UNPACKING_ERRORS) as error:
        raise InputError(
            f"cannot read {source}: {getattr(error, 'strerror', 0) or error}"
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:300].rstrip(".")
        if "LogicalType" in cause:
            cause = "it has a column of a type that Polars does not know, such as geometry"
        raise InputError(
            f"Polars cannot read {source}: {cause}. If another program can, save from it only "
            "the columns that you need, as plain numbers and text"
        ) from None


def _from_archive(source: str | os.PathLike[str], table_in: Callable[..., Table]) -> Table:
    """The first file that has the wanted columns, as with a workbook's sheets."""
    with ZipFile(source) as archive:
        files = [each for each in archive.infolist() if not each.is_dir()]
        files = [each for each in files if not each.filename.startswith("__MACOSX/")]
        errors = {}
        for file in files:
            note = f"Of the {len(files)} files in the archive, only {file.filename!r} was read."
            try:
                member = archive.open(file)
            except RuntimeError as error:
                raise OSError(f"the archive is locked or of an unusual kind ({error})") from None
            try:
                return table_in(member, *[note] * (len(files) > 1))
            except NotATable as error:
                errors[file] = error
    if not files:
        raise OSError("the archive is empty")
    largest = max(files, key=lambda file: file.file_size)
    errors[largest].args = (f"in {largest.filename!r}, {errors[largest]}",)
    raise errors[largest]


def _unpacked(source: str | os.PathLike[str]) -> IO[bytes]:
    """The content, in a file that can be read from its start again, as a pipe cannot."""
    if source == "-":
        if sys.stdin is None:
            raise InputError("standard input is closed")
        return io.BytesIO(sys.stdin.buffer.read())
    path = Path(source).absolute()
    if unpack := PACKINGS.get(path.suffix.lower()):
        return unpack(path)
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())


def _open(
    file: IO[bytes],
    source: str | os.PathLike[str],
    wanted: Sequence[Wanted],
    sheet: str | None,
    encoding: str | None,
) -> Grid:
    start = file.read(START_BYTES)
    file.seek(0)
    refuse_foreign(start)
    if start.startswith(WORKBOOK_STARTS):
        return read_workbook(file, wanted, sheet)
    if sheet is not None:
        raise InputError(f"--sheet is for workbooks, and {source} is not one")
    if not start.startswith(PARQUET_START):
        return read_delimited(file, wanted, encoding)
    on_disk = Path(source).absolute() if isinstance(file, io.BufferedReader) else None
    cells = pl.scan_parquet(on_disk or file.read(), glob=False, hive_partitioning=False)
    return Grid(by_position(cells), cells.collect_schema().names(), "parquet", streamed=True)


def _build_table(grid: Grid, wanted: Sequence[Wanted], decimal: str | None) -> Table:
    if not any(grid.header):
        raise NotATable("the file is empty")
    positions = locate(grid.header, wanted)
    # A column that is wanted twice is read in the more numeric way.
    found = sorted(
        (column for column in wanted if column.name in positions),
        key=lambda column: -get_args(Kind).index(column.kind),
    )
    kinds = {str(positions[column.name]): column.kind for column in found}
    numeric = [column for column in found if column.kind in MEASURED]
    needed = [column for column in numeric if not column.optional] or numeric
    measured = list(dict.fromkeys(str(positions[column.name]) for column in needed))
    if grid.format != "parquet":
        grid = keep_data_rows(grid, measured)
    if grid.cells.head(1).collect(engine="streaming").is_empty():
        raise InputError("the file has a header but no data rows")

    # Totals are known by their numbers, and must go before their labels are taken for periods.
    numbers = read_numbers(grid, {k: kinds[k] for k in kinds if kinds[k] in MEASURED}, decimal)
    grid = numbers.grid
    if grid.format != "parquet":
        grid = without_totals(grid, {key: numbers.parsed[key] for key in measured}, kinds)
    periods, notes = {}, list(grid.notes)
    for key in [key for key, kind in kinds.items() if kind == "period"]:
        from shrinkcast.files.periods import read_periods

        period, period_notes = read_periods(grid, key)
        notes += period_notes
        if period is not None:
            periods[key], kinds[key] = period, "label"
    if {"covariate", "period"} & set(kinds.values()):
        unlabelled = {key: kind for key, kind in kinds.items() if kind not in ("group", "label")}
        numbers = read_numbers(grid, unlabelled, decimal)
        grid = numbers.grid
    dtypes = grid.columns
    parsed = {key: _tidy(pl.col(key)) for key in kinds if dtypes[key] == pl.String}
    parsed |= numbers.parsed | periods
    notes += numbers.notes
    notes += _blank_groups(
        grid, {k: parsed.get(k, pl.col(k)) for k in kinds if kinds[k] == "group"}
    )
    names = dict(zip(dtypes, distinct_names([grid.header[int(k)] for k in dtypes]), strict=True))
    frame = grid.cells.select(
        *(parsed.get(key, pl.col(key)).alias(name) for key, name in names.items()),
        *(pl.col(key).alias(AS_WRITTEN + names[key]) for key in parsed),
    )
    return Table(
        frame if grid.streamed else frame.collect().lazy(),
        names={name: names[str(position)] for name, position in positions.items()},
        rows=_count_rows(grid),
        decimal=numbers.decimal,
        notes=tuple(notes),
        grid=grid,
    )


def _count_rows(grid: Grid) -> int:
    if grid.format == "parquet":  # Decode every cell now, so that damage shows here and not later.
        return sum(batch.height for batch in grid.cells.select(*grid.columns).collect_batches())
    return summarise(grid.cells, rows=pl.len())["rows"]


def _blank_groups(grid: Grid, groups: dict[str, pl.Expr]) -> list[str]:
    firsts = summarise(grid.cells, **{key: first_record(g.is_null()) for key, g in groups.items()})
    return [
        f"Column {grid.header[int(key)]!r} is blank on some rows, first on {grid.place(record)}, "
        "and those make a group of their own. If a blank means the name above, fill it in."
        for key, record in firsts.items()
        if record is not None
    ]


def _tidy(label: pl.Expr) -> pl.Expr:
    """Make labels that look the same equal, so that a stray space does not start a new group."""
    label = label.str.replace_all("\u00a0", " ", literal=True).str.strip_chars()
    return pl.when(label != "").then(label.str.normalize("NFC"))
