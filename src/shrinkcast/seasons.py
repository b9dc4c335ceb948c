"""Seasons, such as 2023-24, which can pass for months."""

import re

SEASON = re.compile(r"(\d{4})[-–/](\d\d|\d{4})")


def is_season(text: str) -> bool:
    """Whether it is a year and then the next.

    >>> [is_season(text) for text in ("2010-11", "1999/2000", "2010-12")]
    [True, True, False]
    """
    years = SEASON.fullmatch(text)
    return years is not None and str(int(years[1]) + 1).endswith(years[2])
