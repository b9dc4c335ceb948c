"""CSV and its relatives, read as text so that ids survive."""

import codecs
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.dialect import Dialect, find_dialect
from shrinkcast.files.grid import Grid, by_position
from shrinkcast.files.header import ROWS_SEARCHED, NotATable, Wanted, header_score, locate
from shrinkcast.files.records import mark
from shrinkcast.files.waiting import interruptibly

STREAM_ABOVE_BYTES = 100 * 10**6
CHARACTERS_A_BATCH = 4 * 10**6


def read_delimited(file: IO[bytes], wanted: Sequence[Wanted], encoding: str | None) -> Grid:
    """Parse the text once. A large file's cells are kept on disk, and a small one's in memory."""
    start = file.read(STREAM_ABOVE_BYTES + 1)
    streamed = len(start) > STREAM_ABOVE_BYTES
    found = encoding or _encoding_of(start[: start.rfind(b"\n")] if streamed else start)
    bom = start.startswith(codecs.BOM_UTF8) or (encoding is None and found != "utf_8")
    del start
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, found, newline="")
        lines = [text.readline().removeprefix("\ufeff"), *islice(text, 2 * ROWS_SEARCHED)]
        dialect = find_dialect(lines, wanted)
        if any("\0" in line for line in lines) and not header_score(dialect.header, wanted)[0]:
            raise _not_text()
        if any(dialect.header):
            locate(dialect.header, wanted)  # A wrong name should not wait for a large file.
        batches = _batches("".join(lines[dialect.lines :]), text, dialect)
        cells = _on_disk(batches) if streamed else pl.concat(batches).lazy()
    except (LookupError, UnicodeError) as error:
        if encoding is None:
            raise _not_text() from None
        raise InputError(f"cannot read the file with --encoding {encoding}: {error}") from None
    notes = []
    if encoding is None and found == "cp1252":
        notes.append(
            "The file was read as Windows-1252 text. If names look wrong, give --encoding."
        )
    if dialect.row_names:
        notes.append("The header is one cell short, so the first column was read as row names.")
    return Grid(
        by_position(cells),
        dialect.header,
        "text",
        dialect.lines + 1,
        streamed,
        dialect.separator,
        bom,
        tuple(notes),
    )


def _encoding_of(data: bytes) -> str:
    if data.isascii():
        return "utf_8"
    from charset_normalizer import from_bytes

    # A table is mostly digits and punctuation, which the default threshold takes for noise.
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Bytes that are valid UTF-8 are hardly ever so by accident.
    return max((match.encoding for match in matches), key="utf_8".__eq__, default="utf_8")


def _not_text() -> InputError:
    return NotATable(
        "the file is not UTF-8, UTF-16 or Windows-1252 text, nor a workbook or Parquet. If it is "
        "text, name its --encoding; if it is compressed, give its path, ending in .gz or the like"
    )


def _batches(start: str, text: IO[str], dialect: Dialect) -> Iterator[pl.DataFrame]:
    """At least one frame. A last column takes all of a row's surplus, however long the row is."""
    line, names = dialect.lines + 1, [str(i) for i in range(dialect.width + 1)]
    yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    while block := start + text.read(CHARACTERS_A_BATCH) + text.readline():
        marked = mark(block, text, dialect.separator, line)
        line, start = line + marked.lines, ""
        rows = pl.Series([marked.text]).str.split(marked.between_rows).explode()
        cells = rows.str.splitn(marked.between_cells, len(names)).struct.unnest()
        cells.columns = names
        cells = cells.with_columns(
            pl.last().str.replace_all(marked.between_cells, " ", literal=True)
        )
        # Between spaces, only a cell that is absent is null, so that it shows.
        yield cells if dialect.separator == " " else cells.select(pl.all().replace("", None))


def _on_disk(batches: Iterator[pl.DataFrame]) -> pl.LazyFrame:
    """Keep the cells in a temporary file that has no name, and so cannot be left behind."""
    import tempfile

    from polars.io.plugins import register_io_source

    first = next(batches)
    source = register_io_source(lambda *_: chain([first], batches), schema=first.schema)
    with tempfile.TemporaryFile() as file:
        try:
            interruptibly(lambda: source.sink_parquet(file, compression="lz4"))
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"cannot keep a working copy of this large file in {tempfile.gettempdir()}: "
                f"{error}. Set TMPDIR to a folder with more room"
            ) from None
        file.seek(0)
        return pl.scan_parquet(file)
