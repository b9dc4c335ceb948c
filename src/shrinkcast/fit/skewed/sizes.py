"""The log of the mean of a unit's k positive values, as a normal estimate of the log of their mean.

Its bias and variance depend on the shape of the values. That is taken to be a generalised gamma,
which includes the log-normal, the gamma and the Pareto, with the variance and the skewness that the
logs have within the units.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import gammaincinv, polygamma

from shrinkcast.distributions.marginals import Pair
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups

MOST_SIMULATED, SAMPLES = 128, 2048
"""Means of up to so many values are simulated, so many times. Beyond, the variance falls as 1/k."""
OWN_FROM = 200
"""With so many values, a unit's own variance counts as much as the shape's."""
LUCKY_SDS = 2.5
"""On the log scale. A unit's largest value counts only as far as this, since it may be luck."""
LEAST_SD = 1e-6
"""Of the logs. It stands in when every positive value is the same."""
SKEWNESS_PRIOR_COUNT = 30
"""The skewness of the logs is shrunk toward 0, as if by so many more values."""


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

    @classmethod
    def learn(cls, logs: Moments, groups: Groups, needed: Bools) -> SizeNoise:
        k, df = logs.count, (logs.count - 1).clip(0)
        overall = logs.merged(groups)
        # If no unit has two values, all the variation among the values is taken for noise.
        within = groups.sum(logs.squares) / np.maximum(groups.sum(df), 1)
        sd = np.where(groups.sum(df) > 0, np.sqrt(within), overall.sd).clip(LEAST_SD)
        cubes = logs.cubes * (logs.squares / groups.broadcast(sd) ** 2) ** 1.5
        count = groups.sum(df * (k - 2).clip(0) / k.clip(1))
        skewness = groups.sum(cubes) / (count + SKEWNESS_PRIOR_COUNT)
        table = np.ones((groups.count, 2 * MOST_SIMULATED + 1))
        for group in np.flatnonzero(needed):
            table[group] = _simulated(float(f"{sd[group]:.3g}"), round(skewness[group], 2))
        variances = VariancePrior.learn(InMemory(Spreads(groups, logs.sd, df)))
        bias, variance = np.split(table[:, 1:], 2, axis=1)
        return cls(
            sd, overall.mean + LUCKY_SDS * overall.sd, variances, bias, variance, table[:, 0]
        )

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


@lru_cache(maxsize=4096)
def _simulated(sd: float, skewness: float) -> Floats:
    """The relative variance of a value, and then the biases and the variances."""
    values = np.exp(sd * _standard_logs(skewness))
    drawn, mean = values[_orders()], values.mean()
    cut = (np.maximum.accumulate(drawn) - np.exp(sd * LUCKY_SDS)).clip(0)
    logs = np.log((drawn.cumsum(axis=0) - cut) / np.arange(1, MOST_SIMULATED + 1)[:, None] / mean)
    return np.concatenate([[values.var() / mean**2], -logs.mean(axis=1), logs.var(axis=1)])


def _standard_logs(skewness: float) -> Floats:
    """Evenly spaced quantiles of the log of a gamma, or of minus that, with this skewness."""
    shapes = np.geomspace(1e4, 0.05, 200)
    shape = np.interp(abs(skewness), -polygamma(2, shapes) / polygamma(1, shapes) ** 1.5, shapes)
    logs = np.log(gammaincinv(shape, np.arange(0.5, SAMPLES) / SAMPLES))
    return (logs - logs.mean()) / logs.std() * (-1 if skewness > 0 else 1)


@cache
def _orders() -> Ints:
    """Each row holds every quantile once, so that the simulated means average exactly 1."""
    ordered = np.tile(np.arange(SAMPLES), (MOST_SIMULATED, 1))
    return np.random.default_rng(0).permuted(ordered, axis=1)
