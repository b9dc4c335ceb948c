"""Standard errors from published confidence limits, or from a margin of error."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.numerics.arrays import Floats

USUAL_CONFIDENCE = 0.95
ERRORS = ("se", "low", "high", "margin")
"""The keywords that can say how precise the estimates are."""
MOST_LOPSIDED = 2
"""Profile and bootstrap limits are a little uneven. One side this many times the other is not."""
DECIMALS = np.arange(-9, 13)
SINGLE_PRECISION = 1e-6
ONLY_ON_LOGS = (
    "They are symmetric only on the log scale, as those of odds, risk and hazard ratios are. "
    "Give log=True (--log)."
)
LOPSIDED = (
    "One side is over twice the other, so the error is far from normal. Check the columns{}. "
    "For proportions and rates, give the counts to shrink_rates or shrink_counts."
)


def kind_of_error(given: dict[str, Any], log: bool) -> str | None:
    """Which of "se", "low" (with "high") and "margin" a call gave, if any."""
    se, low, high, margin = (given.get(keyword) is not None for keyword in ERRORS)
    if se + (low or high) + margin > 1:
        raise InputError("give se, or low and high, or margin; not more than one of those")
    if low != high:
        raise InputError(
            "give both low and high. For limits that are the same distance from the estimate, "
            "give that distance as margin."
        )
    if margin and log:
        raise InputError(
            "margin cannot be used with log=True, since a ratio's limits are not the same "
            "distance from it. Give low and high, or the se of the log."
        )
    if se and given.get("confidence") is not None:
        raise InputError(
            "confidence is that of low and high, or of margin, and not of se. For the intervals "
            "of the results, give level to table()."
        )
    return "se" if se else "low" if low else "margin" if margin else None


def quantile(chunk: Chunk, columns: dict[str, Column], pooled_df: float | None) -> Floats | float:
    """How many standard errors each limit is from its estimate."""
    confidence: Any = USUAL_CONFIDENCE
    if column := columns.get("confidence"):
        confidence = chunk.numbers(column)
        confidence = np.where((confidence > 0) & (confidence < 1), confidence, np.nan)
        wrong = np.isnan(confidence) & ~np.isnan(chunk.numbers(columns["estimate"]))
        chunk.refuse(column, wrong, "is not between 0 and 1", "For 90% limits, give 0.9.")
    if "df" not in columns and pooled_df is None:
        return ndtri((1 + confidence) / 2)
    df: Any = chunk.numbers(columns["df"]) if "df" in columns else pooled_df
    # A df that is blank or below 1 is refused later, unless its row has no estimate.
    return stdtrit(np.where(np.greater_equal(df, 1), df, np.inf), (1 + confidence) / 2)


def half_width(chunk: Chunk, columns: dict[str, Column], log: bool) -> Floats:
    """Half the distance between the limits or their logs; NaN where there are none."""
    name = f"the interval from {columns['low']} to {columns['high']}"
    both = Column(name, name)
    given = np.array([chunk.numbers(columns[role]) for role in ("low", "estimate", "high")])
    low, _, high = given
    advice = "Give the limits of a two-sided interval, or leave both blank."
    chunk.refuse(both, low > high, "runs backward", "Check whether low and high are swapped.")
    if log:
        chunk.refuse(columns["low"], low < 0, "is negative", "With log=True, limits are ratios.")
    unbounded = ~np.isfinite(high) & (~np.isfinite(low) | (log & (low == 0)))
    one_sided = ~np.isfinite(low) | ~np.isfinite(high)
    chunk.refuse(both, one_sided & ~unbounded, "has only one end", advice)
    advice = "If that is from rounding, give more digits or leave the row blank."
    chunk.refuse(both, (low == high) & ~unbounded, "has no width", advice)
    given[:, unbounded] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        low, estimate, high = np.log(given) if log else given
        # A ratio's lower limit is often printed as 0.00, and the upper one must then serve alone.
        half = np.where(np.isneginf(low), high - estimate, (high - low) / 2)
        _check_sides(chunk, both, given, log)
    chunk.refuse(both, half <= 0, "has no width", advice)
    return half


def _check_sides(chunk: Chunk, both: Column, given: Floats, log: bool) -> None:
    """Refuse only what no rounding of the three numbers could explain."""
    could_be_ratios = not log and not (given[0] < 0).any()
    factor = 1 if could_be_ratios else MOST_LOPSIDED
    # Finding the rounding is slow, so it is done only for the rows that need it as an excuse.
    doubtful = _lopsided(_sides(given, SINGLE_PRECISION * np.abs(given), log), factor)
    given = given[:, doubtful]
    slack = _rounding(given)
    sides = _sides(given, slack, log)

    def refuse(at_fault: Any, problem: str, advice: str) -> None:
        rows = doubtful.copy()
        rows[doubtful] = at_fault
        chunk.refuse(both, rows, problem, advice)

    advice = "Check that the three columns belong together, and are in the same units."
    refuse((sides[1] < 0).any(axis=0), "does not hold the estimate", advice)
    if could_be_ratios:
        uneven = _lopsided(sides, 1)
        of_ratios = uneven & ~_lopsided(_sides(given, slack, log=True), 1)
        if 2 * of_ratios.sum() > uneven.sum():
            refuse(of_ratios, "is not symmetric about the estimate", ONLY_ON_LOGS)
    advice = LOPSIDED.format(", and whether log=True (--log) is right" if log else "")
    refuse(_lopsided(sides, MOST_LOPSIDED), "is lopsided", advice)


def _sides(given: Floats, slack: Floats, log: bool) -> Floats:
    """(2, 2, rows): the least and the most that the lower and the upper side could be."""
    ends = np.array([given - slack, given + slack])
    least, most = np.log(ends.clip(0)) if log else ends
    return np.array([least[1:] - most[:-1], most[1:] - least[:-1]])


def _lopsided(sides: Floats, factor: float) -> Any:
    return (sides[0] > factor * sides[1, ::-1]).any(axis=0)


def _rounding(given: Floats) -> Floats:
    """Half a unit in each number's last digit, and at least the rounding of single precision."""
    step = np.zeros(given.shape)
    for unit in 10.0 ** -DECIMALS[::-1]:
        multiple = given / unit
        step[np.abs(multiple - np.rint(multiple)) <= 1e-7 * np.abs(multiple)] = unit
    # A round number, such as 0 or 1, has lost its zeros, and its neighbours show how many.
    step = np.minimum(step, 10 * np.median(step, axis=0))
    return step / 2 + SINGLE_PRECISION * np.abs(given)
