"""Printing text that may have come from a user's file."""

import shutil
import sys
import textwrap
from typing import TextIO

from shrinkcast.printable import printable

WIDEST_PROSE = 100


def tell(*paragraphs: str, stream: TextIO | None = None) -> None:
    """Print to standard error by default, a line each, or wrapped at words on a terminal."""
    stream = stream or sys.stderr
    width = min(shutil.get_terminal_size().columns, WIDEST_PROSE)
    for paragraph in map(printable, paragraphs):
        is_table_row = "  " in paragraph
        if stream.isatty() and not is_table_row:
            paragraph = textwrap.fill(
                paragraph, width, subsequent_indent="  ", break_on_hyphens=False
            )
        print(paragraph, file=stream)
