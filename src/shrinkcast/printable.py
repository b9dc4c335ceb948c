"""Users' text, made safe to print."""

import re

UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
"""Control characters, line separators, marks that reverse the text, and what SVG cannot hold."""


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey instead of showing.

    >>> print(printable("São\x1b[2J\n"))
    São\x1b[2J\n
    """
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
