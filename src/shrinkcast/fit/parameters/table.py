"""The parameters' quantiles, from which a table at any level and the summary's lines are made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.fit.subtables import free_name
from shrinkcast.numerics.arrays import Floats

LEVELS = np.array([0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999])
PROBABILITIES = np.round(np.concatenate([1 - LEVELS[::-1], [1], 1 + LEVELS]) / 2, 9)
"""Those of the quantiles that are kept. Other levels are interpolated between them."""
COLUMNS = ("term", "estimate", "low", "high")
MOST_PRINTED = 12

Scale = Literal["value", "log", "odds ratio", "ratio"]
"""What a parameter is in: the user's units, their logs, or a factor on the odds or on the value."""


@dataclass(frozen=True, eq=False)
class Parameters:
    """One entry for each term of each group."""

    by: dict[str, list[Any]]
    term: list[str]
    scale: list[Scale]
    estimate: Floats
    probabilities: Floats
    quantiles: Floats
    """(entries, probabilities); NaN for a term that the table cannot estimate."""

    def columns(self, level: float = 0.95) -> dict[str, Any]:
        """The `by` columns, and each term with its estimate and its interval."""
        low, high = tails(level)
        if low < self.probabilities[0] - 1e-12:
            raise InputError(f"level can be at most {1 - 2 * self.probabilities[0]:g} here")
        scores = ndtri(self.probabilities)
        weights = [np.interp(ndtri([low, high]), scores, one) for one in np.eye(scores.size)]
        lows, highs = (self.quantiles @ weights).T
        # An sd's estimate is its mode, which can be under a narrow central interval.
        lows = np.minimum(lows, self.estimate)
        values = np.array(self.term, dtype=object), self.estimate.copy(), lows, highs
        by = {free_name(n, self.by) if n in COLUMNS else n: own for n, own in self.by.items()}
        return by | dict(zip(COLUMNS, values, strict=True))

    def describe(self) -> list[str]:
        """Lines for the printed summary."""
        *by, terms, estimates, lows, highs = self.columns().values()
        known = np.flatnonzero(np.isfinite(estimates))
        if known.size > MOST_PRINTED:
            return [f"It learned {known.size:,} parameters: see parameters()."]
        lines = ["Learned, with 95% intervals:"] * bool(known.size)
        for at in known:
            name = ", ".join(str(part[at]) for part in (*by, terms))
            scale = {"value": "", "log": ", on the log scale"}.get(
                self.scale[at],
                f", as {'an' if self.scale[at] == 'odds ratio' else 'a'} {self.scale[at]}",
            )
            estimate, low, high = _to_precision(estimates[at], lows[at], highs[at])
            lines.append(f"  {name}: {estimate} ({low} to {high}){scale}")
        return lines


def _to_precision(estimate: float, low: float, high: float) -> list[str]:
    """With the digits that give the interval's width two significant figures."""
    width = min(high - low, abs(estimate) + abs(low)) or abs(estimate) or 1.0
    places = int(1 - np.floor(np.log10(width)))
    return [f"{round(value, places) + 0.0:.12g}" for value in (estimate, low, high)]
