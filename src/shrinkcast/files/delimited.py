"""CSV and its relatives, read as text so that ids survive."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.grid import Grid, by_position
from shrinkcast.files.header import ROWS_SEARCHED, Wanted, header_score

SEPARATORS = ",;\t|"
START_BYTES = 2**20


class Layout(NamedTuple):
    header: list[str]
    separator: str
    lines: int  # up to and including the header
    width: int  # of the widest row seen
    padded: bool  # with a space after each separator


def read_delimited(data: bytes, wanted: Sequence[Wanted], encoding: str | None) -> Grid:
    """Read a file that fits in memory."""
    data, encoding_found = _as_utf8(data, encoding)
    layout = _find_layout(data[:START_BYTES], wanted)
    cells = None
    if not layout.padded and not re.search(rb"\r(?!\n)", data):
        # Polars is quick, but knows only the standard form; `csv` reads what people type.
        with suppress(pl.exceptions.PolarsError, OSError):
            cells = _scan(data, layout).collect()
    if cells is None:
        cells = _read_irregular(data, layout)
    notes = ("The file was read as Windows-1252 text. If names look wrong, give --encoding.",)
    return _grid(
        cells.lazy(),
        layout,
        streamed=False,
        bom=data.startswith(codecs.BOM_UTF8) or encoding_found not in ("utf_8", None),
        notes=notes if encoding_found == "cp1252" else (),
    )


def scan_delimited(path: Path, wanted: Sequence[Wanted]) -> Grid:
    """Open a large file in standard form and UTF-8, reading only its start."""
    with path.open("rb") as file:
        start = file.read(START_BYTES)
    layout = _find_layout(start, wanted)
    bom = start.startswith(codecs.BOM_UTF8)
    return _grid(_scan(path, layout), layout, streamed=True, bom=bom, notes=())


def _grid(
    cells: pl.LazyFrame, layout: Layout, *, streamed: bool, bom: bool, notes: tuple[str, ...]
) -> Grid:
    header = [cell.strip() for cell in layout.header]
    cells = by_position(cells.select(pl.when(pl.all() != "").then(pl.all())))
    return Grid(cells, header, "text", layout.lines + 1, streamed, layout.separator, bom, notes)


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """Return the text in UTF-8, and the encoding if it had to be worked out."""
    if encoding is not None:
        try:
            return data.decode(encoding).encode(), None
        except (LookupError, ValueError) as error:
            raise InputError(f"cannot read the file with --encoding {encoding}: {error}") from None
    if data.isascii():
        return data, None
    from charset_normalizer import from_bytes

    # A table is mostly digits and punctuation, which the default threshold takes for noise.
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Bytes that are valid UTF-8 are hardly ever so by accident.
    match = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if match is None:
        raise InputError(
            "the file is not UTF-8, UTF-16 or Windows-1252 text, nor a workbook or Parquet; "
            "if it is text, name its --encoding"
        )
    return codecs.BOM_UTF8 * match.bom + str(match).encode(), match.encoding


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace", newline="")


def _find_layout(start: bytes, wanted: Sequence[Wanted]) -> Layout:
    """Find the separator and the line that together show the most wanted columns."""
    layouts = []
    for separator in SEPARATORS:
        reader = csv.reader(_lines(start), delimiter=separator, skipinitialspace=True)
        rows = []
        with suppress(csv.Error):  # The wrong separator can leave a quote open for ever.
            for row in islice(reader, ROWS_SEARCHED):
                rows.append((row, reader.line_num))
        header, lines = max(rows, key=lambda row: header_score(row[0], wanted), default=([], 0))
        width = max([1] + [len(row) for row, line in rows if line >= lines])
        last_line = "".join(islice(_lines(start), max(lines - 1, 0), lines))
        padded = 0 < last_line.count(f"{separator} ") == last_line.count(separator)
        layouts.append(Layout(header, separator, lines, width, padded))
    best = max(layouts, key=lambda layout: header_score(layout.header, wanted))
    if b"\0" in start and not header_score(best.header, wanted)[0]:
        raise InputError(
            "the file is not plain text, a workbook or Parquet; unpack it if it is compressed, "
            "or name its --encoding, such as utf-16-le"
        )
    return best


def _scan(source: bytes | Path, layout: Layout) -> pl.LazyFrame:
    return pl.scan_csv(
        source,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.lines,
        schema={str(i): pl.String for i in range(layout.width)},
        missing_columns="insert",
        truncate_ragged_lines=False,
        raise_if_empty=False,
        glob=False,
    )


def _read_irregular(data: bytes, layout: Layout) -> pl.DataFrame:
    """Read rows with stray quotes, uneven lengths, padding or old Mac line ends."""
    reader = csv.reader(
        islice(_lines(data), layout.lines, None),
        delimiter=layout.separator,
        skipinitialspace=layout.padded,
        strict=True,
    )
    rows, line, width = [], layout.lines + 1, layout.width
    try:
        for row in reader:
            # One more column takes all of a row's surplus, however long the row is.
            rows.append(row[:width] + [""] * (width - len(row)) + [" ".join(row[width:])])
            line = layout.lines + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line} has a quotation mark that does not enclose a whole cell ({error}); "
            'remove it, or put the cell in quotes and write each one inside it as ""'
        ) from None
    return pl.DataFrame(rows, {str(i): pl.String for i in range(width + 1)}, orient="row")
