"""Let the centre move with log sample size, as far as the data support it.

Better batters bat more, and better films are rated more. Where precision comes from a sample
size and not from the estimate, that is worth learning, with three precautions: the slope has
a tight prior, wild estimates cannot set it, and it stops at the edge of the bulk of the sizes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from shrinkcast.distributions.normal import Forecast, NormalBased
from shrinkcast.distributions.shifted import Shifted
from shrinkcast.errors import counted
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.median import SD_PER_MAD, medians
from shrinkcast.priors.base import Claim, Estimates, Model, NormalModel, Prior
from shrinkcast.priors.stretch import Stretch

Measure = Callable[[Estimates], Floats]
"""Rows → one value for each."""

BULK_SDS = 2.5
WILD_SDS = 3.0
SLOPE_SD = 0.5
"""The prior sd of a slope that is not zero, in sds of the estimates per sd of log size."""
FEWEST_FREE = 6
NOTED_CHANCE = 0.9

TRENDED = Claim(
    "approximate",
    "The prior is minimax, but its centre follows a trend with size that was learned from the "
    "same estimates, so the guarantee is approximate.",
)


def log_precision(rows: Estimates) -> Floats:
    """log size, up to a constant, when se ∝ 1/√size."""
    return -2 * np.log(rows.se)


def learn_with_size_trend(
    prior: Prior, table: Chunks[Estimates], log_size: Measure = log_precision
) -> Model[Estimates]:
    """`prior.learn(table)`, around a trend unless the prior sets its own centre."""
    if getattr(prior, "toward", 0) is not None:
        return prior.learn(table)
    trend = SizeTrend(table, log_size)
    return _TrendedModel(prior, table, trend) if trend.slope.any() else prior.learn(table)


class SizeTrend:
    """Each group's slope on log size, under the prior ½ δ₀ + ½ N(0, SLOPE_SD²).

    The likelihood is that of a weighted regression beside the covariates, with the estimates
    winsorised. Log size is centred on its median and held within the bulk.
    """

    def __init__(self, table: Chunks[Estimates], log_size: Measure) -> None:
        self.log_size = log_size
        count, covariates = table.reduce(
            lambda rows: (rows.groups.take(rows.measured).sizes, len(rows.covariates)),
            fieldwise(np.add, max),
        )
        self.middle, size_sd = _median_and_sd(table, log_size, count)
        self.size_sd = np.where(size_sd > 1e-6, size_sd, np.inf)
        self.slope = self.slope_sd = self.chance = np.zeros(count.size)
        if np.isinf(self.size_sd).all():
            return
        self.centre, spread = _median_and_sd(table, lambda rows: rows.estimate, count)
        typical_se = np.nan_to_num(_median(table, lambda rows: rows.se, count), nan=1)
        self.scale = np.maximum(spread, typical_se)
        self.signal = np.maximum(1 - (typical_se / self.scale) ** 2, 0.1)
        """Roughly the variance of the true values, in units of `scale`."""
        self.stretch = Stretch.of(table, lambda rows: rows.measured) if covariates else Stretch()
        gram, self.reach = table.reduce(self._sums, fieldwise(np.add, np.maximum))
        self._weigh(*_regress(gram, count))

    def _sums(self, rows: Estimates) -> tuple[Floats, Floats]:
        """The regression's weighted products, and how far the sizes go down and up."""
        spread, size = rows.groups.broadcast, self._standard_size(rows)
        variance = spread(self.signal) + self._noise(rows)
        x = np.nan_to_num((rows.estimate - spread(self.centre)) / spread(self.scale))
        wild = WILD_SDS * np.sqrt(variance)
        columns = np.vstack([np.ones_like(x), self.stretch(rows), size, np.clip(x, -wild, wild)])
        reach = np.maximum([rows.groups.max(-size), rows.groups.max(size)], 0)
        return rows.groups.gram(columns, 1 / variance), reach

    def _weigh(self, information: Floats, score: Floats) -> None:
        """The slope's posterior mean and sd, from its likelihood's curvature and slope at 0."""
        variance = 1 / (information + SLOPE_SD**-2)
        mean = score * variance
        self.chance = expit((mean * score + np.log(variance / SLOPE_SD**2)) / 2) * (information > 0)
        self.slope = self.scale * self.chance * mean
        self.slope_sd = self.scale * np.sqrt(self.chance * (variance + (1 - self.chance) * mean**2))

    def _noise(self, rows: Estimates) -> Floats:
        with np.errstate(over="ignore"):
            return np.where(rows.measured, rows.se / rows.groups.broadcast(self.scale), np.inf) ** 2

    def _standard_size(self, rows: Estimates) -> Floats:
        spread = rows.groups.broadcast
        size = np.where(rows.measured, self.log_size(rows) - spread(self.middle), 0)
        return np.clip(size / spread(self.size_sd), -BULK_SDS, BULK_SDS)

    def at(self, rows: Estimates) -> tuple[Floats, Floats]:
        """Each row's offset, and the sd that doubt about the slope adds to its true value."""
        spread = rows.groups.broadcast
        size = np.clip(self._standard_size(rows), -spread(self.reach[0]), spread(self.reach[1]))
        pull = 1 - spread(self.signal) / (spread(self.signal) + self._noise(rows))
        return size * spread(self.slope), np.abs(size) * pull * spread(self.slope_sd)

    def notes(self) -> list[str]:
        clear = self.chance > NOTED_CHANCE
        if not clear.any():
            return []
        if clear.size > 1:
            found = f"In {counted(clear.sum(), 'group')} the estimates move with the sample size"
        else:
            step = self.slope[0] / self.size_sd[0] * np.log(2)
            way = "rise" if step > 0 else "fall"
            found = f"The estimates {way} by about {abs(step):.2g} as the sample size doubles"
        return [f"{found}, so each unit was shrunk toward others of its size."]


def _median(table: Chunks[Estimates], measure: Measure, count: Ints) -> Floats:
    values = table.map(lambda rows: (rows.groups.take(rows.measured), measure(rows)[rows.measured]))
    return medians(values, count)


def _median_and_sd(table: Chunks[Estimates], of: Measure, count: Ints) -> tuple[Floats, Floats]:
    middle = np.nan_to_num(_median(table, of, count))
    deviation = _median(table, lambda rows: np.abs(of(rows) - rows.groups.broadcast(middle)), count)
    return middle, SD_PER_MAD * np.nan_to_num(deviation)


def _regress(gram: Floats, count: Ints) -> tuple[Floats, Floats]:
    """The information and score for the slope of the last column on the one before it.

    Both are 0 where the units are too few, or the other columns already hold the size.
    """
    others, cross = gram[:, :-2, :-2], gram[:, :-2, -2:]
    inverse = np.linalg.pinv(others, rtol=1e-10, hermitian=True)
    left = gram[:, -2:, -2:] - cross.mT @ inverse @ cross
    free = count - np.rint(np.einsum("gab,gba->g", inverse, others)) - 1
    usable = (free >= FEWEST_FREE) & (left[:, 0, 0] > 1e-6 * gram[:, -2, -2])
    information, score = left[:, 0, 0] * usable, left[:, 0, 1] * usable
    misfit = left[:, 1, 1] - score**2 / np.where(usable, information, 1)
    # The weights are rough, so the residuals correct them, with a few units' worth of trust.
    dispersion = (np.maximum(misfit, 0) + FEWEST_FREE) / (np.maximum(free, 0) + FEWEST_FREE)
    return information / dispersion, score / dispersion


class _TrendedModel(NormalModel):
    """A prior fitted to what the trend leaves."""

    def __init__(self, prior: Prior, table: Chunks[Estimates], trend: SizeTrend) -> None:
        self.trend = trend
        level = prior.learn(table.map(self._detrended))
        assert isinstance(level, NormalModel)
        self.level, self.name, self.notes = level, level.name, [*level.notes, *trend.notes()]
        self.claim = TRENDED if level.claim.status == "proved" else level.claim

    def _detrended(self, rows: Estimates) -> Estimates:
        return rows.once(
            self.trend, lambda: replace(rows, estimate=rows.estimate - self.trend.at(rows)[0])
        )

    def posterior(self, rows: Estimates, new: bool) -> NormalBased:
        offset, doubt = self.trend.at(rows)
        return Forecast(Shifted(self.level.posterior(self._detrended(rows), new), offset), doubt)

    def typical_se(self, rows: Estimates) -> Floats:
        return self.level.typical_se(rows)

    def covers(self, rows: Estimates) -> Bools:
        return self.level.covers(rows)
