"""How forecasts fared, unit by unit and on average."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import Marginals
from shrinkcast.numerics.arrays import Floats, Ints

PROBABILITIES = np.arange(101) / 100
NARROWEST_STEP = 1e-6


def outcomes(forecast: Marginals, later: Floats) -> list[Floats]:
    """Each later value's distance from the forecast mean, its log density, and the cdf there."""
    return [later - forecast.moments()[0], forecast.logpdf(later), forecast.cdf(later)]


@dataclass(frozen=True)
class Record:
    """One method's forecasts of the scored units, set against what happened."""

    error: Floats
    """The later value less its point forecast, on the scale of the estimates."""
    log_density: Floats
    log_joint: float
    below: Floats
    """The forecast probability of less than the later value."""
    at_most: Floats
    """That of no more than it, which differs only for counts."""

    @classmethod
    def of_continuous(cls, forecast: Joint, later: Floats) -> Record:
        """`later` is NaN for the units that are not scored."""
        error, log_density, at_most = forecast.evaluate(outcomes, later)[:, ~np.isnan(later)]
        return cls(error, log_density, forecast.log_joint(later), at_most, at_most)

    def covered(self, tails: tuple[float, float]) -> Floats:
        """1 where the later value is in the interval between these quantiles, ends included."""
        return ((self.at_most >= tails[0]) & (self.below < tails[1])).astype(float)

    def calibration(self) -> tuple[Floats, Floats]:
        """The share of later values below each quantile, and inside each central interval.

        A count is spread evenly over its step in the distribution function, so that a right
        forecast gives the diagonal (Czado, Gneiting and Held, 2009).
        """
        grid = np.linspace(0, 1, 2 * PROBABILITIES.size - 1)
        start = np.minimum(self.below, 1 - NARROWEST_STEP)
        end = np.maximum(self.at_most, start + NARROWEST_STEP)
        slope = 1 / (end - start) / start.size

        def ramps(corner: Floats) -> Floats:
            """Σ slope · max(q − corner, 0) at each q of the grid."""
            first = np.searchsorted(grid, corner).clip(max=grid.size - 1)
            slopes, offsets = (np.bincount(first, w, grid.size) for w in (slope, slope * corner))
            return grid * slopes.cumsum() - offsets.cumsum()

        share = (ramps(start) - ramps(end)).clip(0, 1)
        middle = PROBABILITIES.size - 1
        return share[::2], share[middle:] - share[middle::-1]


class Score(NamedTuple):
    """A mean over the scored units for each method, and our differences from the other two."""

    shrinkcast: float
    naive: float
    plug_in: float
    minus_naive: float
    minus_naive_se: float
    minus_plug_in: float
    minus_plug_in_se: float

    @property
    def differences(self) -> list[tuple[float, float]]:
        """Each difference with its standard error."""
        return [self[3:5], self[5:]]

    def clear_signs(self, units: int) -> list[int]:
        """The sign of each difference, or 0 if it is within chance by a paired t test at 5%."""
        # A difference that is only rounding can have a smaller standard error still.
        rounding, reach = 1e-9 * abs(self.shrinkcast), stdtrit(units - 1, 0.975)
        return [
            int(np.sign(gap)) if abs(gap) > rounding and abs(gap) > reach * se else 0
            for gap, se in self.differences
        ]

    def change(self, other: int) -> str:
        """Our error beside the naive one (0) or the plug-in's (1), such as "12% less"."""
        ours, theirs = self[0], self[1 + other]
        share = abs(ours / theirs - 1) if theirs else np.nan
        size = f"{share:.0%} " if share >= 0.01 else "under 1% " * bool(theirs)
        return size + ("less" if ours < theirs else "more")

    @classmethod
    def of(
        cls,
        each_unit: Sequence[Floats],
        clusters: Ints | None,
        means: Sequence[float] | None = None,
    ) -> Score:
        """The standard errors are those of paired differences between independent units, or
        independent `clusters` of them."""
        ours, *others = means or [float(values.mean()) for values in each_unit]
        errors = [_standard_error(each_unit[0] - values, clusters) for values in each_unit[1:]]
        (naive, plug_in), (naive_se, plug_in_se) = others, errors
        return cls(ours, naive, plug_in, ours - naive, naive_se, ours - plug_in, plug_in_se)


def _standard_error(values: Floats, clusters: Ints | None) -> float:
    sums = values - values.mean()
    if clusters is not None:
        sums = np.bincount(clusters, sums)[np.unique(clusters)].astype(float)
    return float(sums.std(ddof=1) * np.sqrt(sums.size) / values.size) if sums.size > 1 else np.nan


def compare(
    records: Sequence[Record], naive_sd: Floats, tails: tuple[float, float], clusters: Ints | None
) -> dict[str, Score]:
    """Score our record, the naive one and the plug-in's, in that order."""

    def score(each_unit: Callable[[Record], Floats]) -> Score:
        return Score.of([each_unit(record) for record in records], clusters)

    joint = [record.log_joint / naive_sd.size for record in records]
    return {
        "log_score": score(lambda record: record.log_density),
        "joint_log_score": Score.of([record.log_density for record in records], clusters, joint),
        "squared_error": score(lambda record: record.error**2),
        "weighted_error": score(lambda record: (record.error / naive_sd) ** 2),
        "coverage": score(lambda record: record.covered(tails)),
    }
