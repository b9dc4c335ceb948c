"""What a table says about its skewed noise, and each unit's posterior moments given that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv, ndtri, softmax

from shrinkcast.distributions.marginals import Pair
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.skewed.averages import average, centred
from shrinkcast.fit.skewed.credibility import LINEAR_PRIOR, prior_moments
from shrinkcast.fit.skewed.detection import HARMLESS_SKEWNESS, direction_of_skew
from shrinkcast.fit.skewed.quasi_likelihood import integrate, log_normal, power_moment
from shrinkcast.fit.variances import student_widening
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import FittedPrior, fit_prior
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups

SEVERE_SKEWNESS = 0.3
"""By Edgeworth's expansion, this skewness of a mean doubles one tail of its 95% t interval."""
OUTLIER_ODDS, OUTLIER_VARIANCE = 1e-3, 4.0
"""The prior odds that a unit is unlike the others, and what that adds to the variance of log μ."""
EXCESSES, ODDS_OF_EXCESS = np.linspace(0, OUTLIER_VARIANCE, 5), 0.01
"""What may be added to the variance of log μ for all the units, and the prior odds of each."""
FUNCTION_DF = 4
"""The degrees of freedom that the variance function counts for, against a unit's own variance."""


class Posterior(NamedTuple):
    """For each unit of a skewed group; NaN for the others."""

    mean: Floats
    sd: Floats
    noise: Floats
    """The standard deviation of one value."""
    outlying: Floats
    """The probability that the unit is unlike the others."""


@dataclass(frozen=True, eq=False)
class SkewedNoise:
    """The arrays have one entry a group. μ is (true mean − origin)/scale, which is positive."""

    origin: Floats
    scale: Floats
    """The pooled sd, negative for values that are skewed to the left, and NaN if not skewed."""
    credibility: FittedPrior
    """The linear model of μ."""
    trial_se: Floats
    """A typical standard error, at which that model's shrinkage is read."""
    overall: Floats
    """(3, groups): the `_prior_moments` of μ, whatever the covariates."""
    power: Floats
    dispersion: Floats
    excess: Floats
    """What is added to the variance of log μ. Two moments say little about the smallest units."""
    widening: Floats
    """The factor on a standard deviation that allows for doubt about the dispersion."""
    shortfall: Floats
    """The relative variance that allows for large values that the group has not yet shown."""

    @classmethod
    def learn(
        cls, moments: Moments, groups: Groups, covariates: Floats, trend: Trend
    ) -> SkewedNoise | None:
        """None if no group that is large enough to shrink is skewed enough to do harm."""
        direction = direction_of_skew(moments, groups)
        if not direction.any():
            return None
        n = moments.count
        pilot = cls._of(moments, groups, covariates, direction, trend, n > 0)
        severe = (
            np.abs(average(moments.skewness_of_mean, moments.sd * (n > 2) > 0, groups))
            > SEVERE_SKEWNESS
        )
        direction *= pilot.credibility.shrunk & (severe | pilot.needs_pooling(moments, groups))
        if not direction.any():
            return None

        # Outliers are judged against a fit without the highest units, so that they cannot hide.
        side = groups.broadcast(direction)
        rest = centred(side * moments.mean_without_extreme(side), n > 0, groups)
        usual = rest <= 2 * groups.broadcast(np.sqrt(average(rest**2, n > 0, groups)))
        trial = cls._of(moments, groups, covariates, direction, trend, usual)
        usual = ~(trial.posterior(moments, groups, covariates).outlying > 0.5)
        model = cls._of(moments, groups, covariates, direction, trend, usual)

        # The level and the noise are both judged from the large values, which may be very few.
        mean, _, noise, _ = model.posterior(moments, groups)
        events = n * ((mean - groups.broadcast(model.origin)) / noise) ** 2
        events = groups.sum(np.nan_to_num(events)).clip(2)
        upper_end = events / gammaincinv(events, 0.025)
        shortfall = (((upper_end - 1) / ndtri(0.975)) ** 2 - 1 / events).clip(0)
        widening = student_widening(np.minimum(events - 1, groups.sum((n - 1).clip(0))))
        return replace(model, widening=widening, shortfall=shortfall)

    @classmethod
    def _of(
        cls,
        moments: Moments,
        groups: Groups,
        covariates: Floats,
        direction: Floats,
        trend: Trend,
        usual: Bools,
    ) -> SkewedNoise:
        """The model of the `usual` units, or of all where those show no noise."""
        each, n = groups.broadcast, moments.count
        usual = usual | each(groups.sum(moments.sd * usual) == 0)
        df, seen = (n - 1).clip(0) * usual, (n > 0) & usual
        origin = np.where(direction < 0, groups.max(moments.high), groups.min(moments.low))
        scale = np.sqrt(average(moments.sd**2, df, groups)) * np.where(direction, direction, np.nan)
        y, rest, variance = _standardised(moments, each(origin), each(scale))
        spread = np.sqrt(average(centred(y, seen, groups) ** 2 + 1 / n.clip(1), seen, groups))

        # With equal sizes, one value moves a mean by at most √units pooled standard errors. The
        # same bound stops one value in a small unit from passing for spread among all the others.
        units = groups.sum(n) ** 2 / groups.sum(n**2).clip(1)
        luck = np.where(n > 1, y - rest, centred(y, seen, groups))
        se = np.fmax(n.clip(1) ** -0.5, luck / np.sqrt(each(units).clip(1)))
        # An unusual unit stays in with next to no weight, so that its category has a centre.
        se = np.where(usual, se, 1e3 * np.fmax(y, each(spread)))
        rows = Estimates(groups, covariates, 0, y, se, se, n)
        credibility = fit_prior(LINEAR_PRIOR, NormalLikelihood(), InMemory(rows), trend)
        # A shrinkage factor that is nearly 0 would be read with few digits.
        trial_se = np.fmax(credibility.design.scale, spread / 100)
        centre, between, doubt = prior_moments(credibility, trial_se, rows)
        everyone = centre, between + centred(centre, seen, groups) ** 2, doubt
        overall = np.array([average(each_unit, seen, groups) for each_unit in everyone])

        # p is the slope of log s² on the log of the mean, with the prior N(1, 1).
        weight = df * ((variance > 0) & (y > 0))
        level, log_variance = np.log(np.where(weight > 0, [y, variance], 1))
        level = centred(level, weight, groups)
        products, squares = (groups.sum(weight * level * a) for a in (log_variance, level))
        power, zeros = np.clip((products + 1) / (squares + 1), 0, 2), np.zeros(groups.count)
        expected = average(power_moment(centre, between, each(power)), df, groups)
        model = cls(
            origin,
            scale,
            credibility,
            trial_se,
            overall,
            power,
            1 / expected,
            zeros,
            zeros + 1,
            zeros,
        )

        p, dispersion = model._variance_function(moments, groups, centre)
        logs = [
            groups.sum(np.where(seen, evidence, 0)) + np.log(ODDS_OF_EXCESS) * (excess > 0)
            for excess in EXCESSES
            for prior in [log_normal(centre, between, excess)]
            for evidence in integrate(y, n / dispersion, p, *prior)[:1]
        ]
        return replace(model, excess=EXCESSES @ softmax(logs, axis=0))

    def needs_pooling(self, moments: Moments, groups: Groups) -> Bools:
        """The groups in which a normal model would be biased by unequal variances."""
        n = moments.count
        shrinkage_factor = 1 / (1 + n * groups.broadcast(self.overall[1]))
        skewness = np.where(n > 2, moments.skewness_of_mean, groups.broadcast(np.sign(self.scale)))
        return np.abs(average(skewness * shrinkage_factor, n > 1, groups)) > HARMLESS_SKEWNESS

    def _variance_function(self, moments: Moments, groups: Groups, centre: Floats) -> Pair:
        """Each unit's p and φ. Its own variance counts as far as it rests on several values."""
        each = groups.broadcast
        y, _, own = _standardised(moments, each(self.origin), each(self.scale))
        # Values that are all at the origin say that large ones are rare, not that they are small.
        p = np.where(y > 0, each(self.power), np.minimum(each(self.power), 1))
        shared = each(self.dispersion) * centre ** (each(self.power) - p)
        share = moments.effective_df / (moments.effective_df + FUNCTION_DF)
        return p, shared + share * (own / np.where(y > 0, y, 1) ** p - shared)

    def posterior(
        self, moments: Moments, groups: Groups, covariates: Floats | None = None
    ) -> Posterior:
        """Without `covariates`, each unit has the prior of its group as a whole."""
        each, n = groups.broadcast, moments.count
        centre, between, doubt = self.overall[:, groups.code]
        if covariates is not None:
            rows = Estimates(groups, covariates, 0, n, n, n, n)
            centre, between, doubt = prior_moments(self.credibility, self.trial_se, rows)
        raw, rest, own = _standardised(moments, each(self.origin), each(self.scale))
        raw = np.where(n > 0, raw, centre)
        y, (p, dispersion) = raw.clip(0), self._variance_function(moments, groups, centre)
        median, spread = log_normal(centre, between, each(self.excess))
        _, mean, variance = integrate(y, n / dispersion, p, median, spread)
        noise = dispersion * power_moment(mean, variance, p)
        shrinkage_factor = np.log1p(variance / mean**2) / spread
        variance += doubt * (shrinkage_factor * mean * np.log(mean / centre)) ** 2

        # One value can be luck however large it is, so the evidence for an outlier is that of the
        # other values. A high unit may also show by its own variance that it is no accident.
        nearest = np.where(n > 1, np.clip(centre, rest, raw), np.minimum(centre, raw)).clip(0)
        events = (n * y**2 / np.where(own > 0, own, np.inf) - 1) * ((y > centre) & (n > 2))
        weight = np.maximum(n / dispersion, events / np.maximum(y, centre) ** (2 - p))
        like, unlike = (
            integrate(nearest, weight, p, median, spread + more) for more in (0, OUTLIER_VARIANCE)
        )
        past_origin = n * (raw - y) ** 2 / 2
        outlying = expit(np.log(OUTLIER_ODDS) + unlike[0] - like[0] + past_origin) * (n > 0)

        # An outlier keeps its raw mean.
        if_outlying = (own + dispersion * np.maximum(y, unlike[1]) ** p) / 2
        noise += outlying * (if_outlying - noise)
        variance = (1 - outlying) * (variance + outlying * (raw - mean) ** 2)
        variance += outlying * if_outlying / n.clip(1) + each(self.shortfall) * mean**2
        mean += outlying * (raw - mean)
        sd, noise = np.sqrt([variance, noise]) * each(np.abs(self.scale) * self.widening)
        return Posterior(each(self.origin) + each(self.scale) * mean, sd, noise, outlying)


def _standardised(moments: Moments, origin: Floats, scale: Floats) -> Floats:
    """On the scale of μ: each mean, the mean without the largest value, and the variance."""
    means = (np.array([moments.mean, moments.mean_without_extreme(scale)]) - origin) / scale
    return np.vstack([np.where(moments.count > 0, means, np.nan), (moments.sd / scale) ** 2])
