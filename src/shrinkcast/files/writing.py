"""Writing a table as CSV, TSV, Excel or Parquet."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.atomic import atomic_write, check_writable
from shrinkcast.files.formulas import as_plain_text
from shrinkcast.files.table import Table
from shrinkcast.files.waiting import interruptibly
from shrinkcast.files.workbook import check_sheet_size, duration_text, write_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def check_destination(
    destination: str | os.PathLike[str],
    source: str | os.PathLike[str] | None = None,
    *,
    rows: int = 0,
) -> None:
    """Refuse, before any work is done, an output that would fail or would replace the input."""
    if destination == "-":
        return
    suffix = Path(destination).suffix.lower()
    check_writable(destination, source)
    if suffix not in SUFFIXES:
        raise InputError(f"the name {destination} should end in one of {', '.join(SUFFIXES)}")
    if suffix == ".xlsx":
        check_sheet_size(rows)


def write_table(
    result: pl.DataFrame | pl.LazyFrame,
    destination: str | os.PathLike[str] = "-",
    *,
    like: Table | None = None,
) -> None:
    """Write in the format of the suffix, or CSV to standard output for "-".

    `like` is the table that `result` was computed from. Its cells go out as they came in,
    and CSV takes its separator and decimal mark. Only a workbook is held in memory.
    """
    check_destination(destination)
    frame = result.lazy()
    if destination == "-":
        _write_to_stdout(frame, like)
        return
    suffix = Path(destination).suffix.lower()
    with atomic_write(destination) as path:
        if is_text(destination):
            _write_text(frame, path, like, tabs=suffix == ".tsv")
            return
        typed = like.restore_typed(frame) if like else frame
        if suffix == ".xlsx":
            write_workbook(typed, path)
        else:
            _write_parquet(typed, path)


def is_text(destination: str | os.PathLike[str]) -> bool:
    return destination == "-" or Path(destination).suffix.lower() in (".csv", ".tsv")


def _write_parquet(frame: pl.LazyFrame, path: Path) -> None:
    try:
        interruptibly(lambda: frame.sink_parquet(path))
    except pl.exceptions.ComputeError as error:  # It is how Polars reports a full disk.
        raise OSError(str(error).partition("\n")[0].rpartition("IO error: ")[2]) from None


def _write_to_stdout(frame: pl.LazyFrame, like: Table | None) -> None:
    sys.stdout.flush()
    try:
        _write_text(frame, sys.stdout.buffer, like, tabs=False)
    except OSError as error:
        if "Broken pipe" in str(error):  # Polars gives the text, but no error number.
            raise BrokenPipeError from None
        raise InputError(f"cannot write to standard output: {error}") from None


def _write_text(
    frame: pl.LazyFrame, target: Path | IO[bytes], like: Table | None, tabs: bool
) -> None:
    frame = like.restore(frame) if like else frame
    for name, dtype in frame.collect_schema().items():
        if dtype.is_nested() or dtype == pl.Binary:
            raise InputError(f"CSV cannot hold column {name!r}, of type {dtype}; write .parquet")
    if like is None or not like.exact_text:
        frame = as_plain_text(frame)
    if pl.Duration in frame.collect_schema().dtypes():
        frame = frame.with_columns(pl.selectors.duration().map_elements(duration_text, pl.String))
    decimal_comma = like is not None and like.decimal == ","
    semicolons = decimal_comma or (like is not None and like.grid.separator == ";")
    sink = partial(
        frame.sink_csv,
        target,
        separator="\t" if tabs else ";" if semicolons else ",",
        decimal_comma=decimal_comma,
        time_format="%H:%M:%S%.f",
        # Excel needs the mark to recognise UTF-8; the next program in a pipe does not want it.
        include_bom=like is not None and like.grid.bom and isinstance(target, Path),
    )
    interruptibly(sink)
