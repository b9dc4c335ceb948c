"""Names and numbers, as they are shown to a reader."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

import numpy as np

from shrinkcast.numerics.arrays import Floats
from shrinkcast.printable import UNPRINTABLE

LONGEST_NAME, LONGEST_FULL_NAME = 60, 2000
BLANK = "–"


def plain(value: Any, longest: int = LONGEST_NAME) -> str:
    r"""A user's value on one line. A long one loses its middle, since names differ at their ends.

    >>> plain("São\nPaulo"), plain("experiment_0042", 9), plain(None), plain(("UK", 2024))
    ('São Paulo', 'expe…0042', '(blank)', 'UK, 2024')
    """
    if isinstance(value, tuple):
        value = ", ".join(plain(part, longest) for part in value)
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = "(blank)" if value is None else str(value)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"
    return UNPRINTABLE.sub(" ", text)


def natural_order(name: str) -> list[str | float]:
    """A key that sorts the numbers in names by value.

    >>> sorted(["week 10", "week 9"], key=natural_order)
    ['week 9', 'week 10']
    """
    parts = re.split(r"([0-9]+)", name.casefold())
    return [float(part) if k % 2 else part for k, part in enumerate(parts)]


def percent(level: float) -> str:
    return f"{100 * level:.6g}%"


def exactly(number: float) -> str:
    return f"{number:z,.15g}".replace("-", "−")


def chance(probability: float) -> str:
    """A probability that never rounds to certainty.

    >>> chance(0.9999), chance(0.5), chance(0.0)
    ('>99%', '50%', '<1%')
    """
    if math.isnan(probability):
        return BLANK
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


@dataclass(frozen=True)
class Digits:
    """Writes numbers to the decimal place that their uncertainty supports.

    >>> digits = Digits.for_errors(np.array([0.031, 0.04]))
    >>> digits(1234.56789), digits.span(-0.0001, 0.25), Digits(12)(3.14159e-10)
    ('1,234.568', '0.000 to 0.250', '3.14e−10')
    """

    decimals: int

    @classmethod
    def for_errors(cls, errors: Floats) -> Digits:
        """Two significant digits of the smaller errors."""
        errors = errors[errors > 0]
        return cls(1 - int(np.floor(np.log10(np.quantile(errors, 0.25)))) if errors.size else 2)

    def __call__(self, number: float) -> str:
        if not math.isfinite(number):
            return BLANK
        if number and (self.decimals > 7 or abs(number) >= 1e12):
            kept = np.clip(self.decimals + np.floor(np.log10(abs(number))), 0, 15)
            text = f"{number:.{int(kept)}e}"
        else:
            text = f"{number:z,.{min(max(self.decimals, 0), 7)}f}"
        return text.replace("-", "−")

    def change(self, number: float) -> str:
        """With a plus sign, unless it rounds to nothing."""
        return "+" * bool(number >= 0.5 * 10.0 ** -max(self.decimals, 0)) + self(number)

    def span(self, low: float, high: float) -> str:
        if high == np.inf:
            return f"{self(low)} or more"
        return BLANK if math.isnan(low) else f"{self(low)} to {self(high)}"
