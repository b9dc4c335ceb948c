"""The log of the mean of a unit's k positive values, as a normal estimate of the log of their mean.

Its bias and variance depend on the shape of the values. That is taken to be a generalised gamma,
which includes the log-normal, the gamma and the Pareto, with the variance and the skewness that the
logs have within the units.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, polygamma

from shrinkcast.distributions.marginals import Pair
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups

MOST_SIMULATED, SAMPLES = 128, 1024
"""Means of up to so many values are simulated, so many times. Beyond, the variance falls as 1/k."""
OWN_FROM = 200
"""With so many values, a unit's own variance counts as much as the shape's."""
LUCKY_SDS = 2.5
"""On the log scale. A unit's largest value counts only as far as this, since it may be luck."""
STEPS = 2
LEAST_SD = 1e-6
"""Of the logs. It stands in when every positive value is the same."""
SKEWNESS_PRIOR_COUNT = 30
"""The skewness of the logs is shrunk toward 0, as if by so many more values."""
GAMMA_SHAPES = np.geomspace(1e4, 0.04, 400)
LOG_GAMMA_SKEWNESS = -polygamma(2, GAMMA_SHAPES) / polygamma(1, GAMMA_SHAPES) ** 1.5


@dataclass(frozen=True, eq=False)
class SizeNoise:
    """The arrays have one entry a group."""

    sd: Floats
    """Of the log of one value."""
    highest: Floats
    """The log of the largest value that needs no other to bear it out."""
    variances: VariancePrior
    bias: Floats
    """(groups, `MOST_SIMULATED`): how far the log of a mean of k values falls short, on average."""
    variance: Floats
    relative_variance: Floats
    """That of one value, over the square of its mean."""
    doubt: Floats
    """The relative variance of the biases, which comes from that of the shape."""

    @classmethod
    def learn(cls, values: Moments, logs: Moments, groups: Groups, needed: Bools) -> SizeNoise:
        k, df = logs.count, (logs.count - 1).clip(0)
        overall = logs.merged(groups)
        # If no unit has two values, all the variation among the values is taken for noise.
        within = groups.sum(logs.squares) / np.maximum(groups.sum(df), 1)
        sd = np.where(groups.sum(df) > 0, np.sqrt(within), overall.sd).clip(LEAST_SD)
        cubes = logs.cubes * (logs.squares / groups.broadcast(sd) ** 2) ** 1.5
        count = groups.sum(df * (k - 2).clip(0) / k.clip(1))
        skewness = groups.sum(cubes) / (count + SKEWNESS_PRIOR_COUNT)
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = np.log(values.mean * values.count / k) - logs.mean
        table = np.ones((3, groups.count, MOST_SIMULATED))
        for group in np.flatnonzero(needed):
            own = groups.block(np.array([group])).flat
            shape = _Shape(sd[group], np.clip(skewness[group], -1.99, 1.98))
            table[:, group] = _matched(shape, count[group], k[own], gap[own]).noise()
        variances = VariancePrior.learn(InMemory(Spreads(groups, logs.sd, df)))
        bias, variance, relative = table
        doubt = 2 / np.maximum(groups.sum(df), 2) + 2 / 3 * sd**2 / (count + SKEWNESS_PRIOR_COUNT)
        highest = overall.mean + LUCKY_SDS * overall.sd
        return cls(sd, highest, variances, bias, variance, relative[:, 0], doubt)

    def capped_total(self, values: Moments, logs: Moments, groups: Groups) -> Floats:
        """Each unit's total. Its largest value is cut down if neither its others nor its group's
        come near, so that one lucky sale cannot make a unit an outlier."""
        others = logs.mean + (logs.mean - logs.high) / (logs.count - 1)
        by_others = np.where(
            logs.count > 1, others + LUCKY_SDS * groups.broadcast(self.sd), -np.inf
        )
        cut = np.minimum(np.maximum(by_others, groups.broadcast(self.highest)) - logs.high, 0)
        rest = (values.mean * values.count - values.high).clip(0)
        return rest + values.high * np.exp(cut)

    def of_log_mean(self, logs: Moments, own: Floats, groups: Groups) -> Pair:
        """Each unit's bias and variance, given its values' `own` relative variance."""
        k = logs.count.clip(1)
        place = groups.code, np.minimum(k, MOST_SIMULATED).astype(np.intp) - 1
        usual = self.variance[place] * np.minimum(MOST_SIMULATED / k, 1)
        variance = usual * self.own_factor(logs, groups)
        variance += k / (k + OWN_FROM) * (own / k - variance)
        return self.bias[place] / self.variance[place] * variance, variance

    def own_factor(self, logs: Moments, groups: Groups) -> Floats:
        """How much more the unit's logs vary than its group's do."""
        sd = self.variances.moderated_sd(Spreads(groups, logs.sd, (logs.count - 1).clip(0)))
        return np.nan_to_num(sd / groups.broadcast(self.sd), nan=1) ** 2


class _Shape(NamedTuple):
    """Of the logs."""

    sd: float
    skewness: float

    def noise(self) -> Floats:
        """For each k: the bias and the variance of the log of a capped mean, and the relative
        variance of one value."""
        drawn, k = self._drawn(MOST_SIMULATED)
        mean = drawn[0].mean()
        cut = (np.maximum.accumulate(drawn) - np.exp(self.sd * LUCKY_SDS)).clip(0)
        logs = np.log((drawn.cumsum(axis=0) - cut) / k[:, None] / mean)
        return np.array([-logs.mean(axis=1), logs.var(axis=1), 0 * k + drawn[0].var() / mean**2])

    def gaps(self, k: Ints) -> Floats:
        """The average gap between the log of the mean of k values and the mean of their logs."""
        drawn, every_k = self._drawn(k.max())
        return (np.log(drawn.cumsum(axis=0)).mean(axis=1) - np.log(every_k))[k - 1]

    def _drawn(self, most: int) -> tuple[Floats, Ints]:
        """(`most`, `SAMPLES`) values, and how many each sample has by each row."""
        values = np.exp(self.sd * _standard_logs(self.skewness))
        return values[_orders()[:most]], np.arange(1, most + 1)


def _matched(shape: _Shape, count: float, k: Floats, gap: Floats) -> _Shape:
    """With its skewness corrected, by Gauss–Newton steps, toward what gives the units' own gaps.

    The skewness of the logs is mostly about the smallest values, and the gap about the largest.
    """
    sizes, gap = np.minimum(k[k > 1], MOST_SIMULATED).astype(np.intp), gap[k > 1]
    first = shape.skewness
    doubt = 6 * (1 + 3 * first**2) / (count + SKEWNESS_PRIOR_COUNT)
    for _ in range(STEPS * (gap.size > 2)):
        here, above = (shape._replace(skewness=shape.skewness + d).gaps(sizes) for d in (0, 0.01))
        slope, noise = np.mean(above - here) / 0.01, np.var(gap - here, ddof=1) / gap.size + 1e-300
        miss = np.mean(gap - here) + slope * (shape.skewness - first)
        skewness = first + doubt * slope * miss / (doubt * slope**2 + noise)
        shape = shape._replace(skewness=float(np.clip(skewness, -1.99, 1.98)))
    return shape


def _standard_logs(skewness: float) -> Floats:
    """Evenly spaced quantiles of the log of a gamma, or of minus that, with this skewness."""
    shape = np.interp(abs(skewness), LOG_GAMMA_SKEWNESS, GAMMA_SHAPES)
    logs = np.log(gammaincinv(shape, np.arange(0.5, SAMPLES) / SAMPLES))
    return (logs - logs.mean()) / logs.std() * (-1 if skewness > 0 else 1)


@cache
def _orders() -> Ints:
    """Each row holds every quantile once, so that the simulated means average exactly 1."""
    ordered = np.tile(np.arange(SAMPLES), (MOST_SIMULATED, 1))
    return np.random.default_rng(0).permuted(ordered, axis=1)
