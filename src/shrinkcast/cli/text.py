"""Printing text that may have come from a user's file."""

import re
import shutil
import sys
import textwrap
from typing import TextIO

WIDEST_PROSE = 100
# Control characters, line separators, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey instead of showing.

    >>> print(printable("São\x1b[2J\n"))
    São\x1b[2J\n
    """
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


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
