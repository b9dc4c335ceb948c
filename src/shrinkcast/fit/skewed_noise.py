"""Means of skewed values, such as revenue a visitor, which are too far from normal for `Adaptive`.

A unit's s² is low exactly when its mean is, so weights that depend on it bias the centre. And a
prior that learns its shape takes a few lucky units for winners, and the others for all alike.
The credibility model of Bühlmann and Straub has neither fault, because it needs only two moments.
So it supplies the mean and variance of the true values. Each unit's posterior then joins a
log-normal prior with those moments to Wedderburn's quasi-likelihood for the variance φ μᵖ, where μ
is measured from the end of the values' short tail.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, exprel, stdtrit

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.variances import student_widening
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import FittedPrior, fit_prior
from shrinkcast.model.node_mixture import NodeMixture
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors import Exchangeable

LINEAR_PRIOR = Exchangeable(guard=False)
HARMLESS_SKEWNESS = 0.05
"""Using a unit's own s² biases it by about its mean's skewness, in standard errors."""
BEYOND_CHANCE = 4
"""A normal score that the noise does not reach, even in a table of thousands."""
OUTLIER_ODDS, OUTLIER_VARIANCE = 1e-3, 4.0
"""The prior odds that a unit is unlike the others, and what that adds to the variance of log μ."""
FUNCTION_DF = 4
"""The degrees of freedom that the variance function counts for, against a unit's own variance."""


def direction_of_skew(moments: Moments, groups: Groups) -> Floats:
    """For each group, 1 or −1 if its noise is clearly skewed to the right or the left, or else 0.

    The units' total skewness must be too large for normal values. It must also pass Student's
    test across the units at the 1% level, so that one stray value, or tails that are heavy on both
    sides, cannot decide. Two values have no skewness, but their gap then moves with their mean.
    """
    skewness, n = moments.skewness_of_mean, np.maximum(moments.count, 1)
    known = 1.0 * (skewness != 0)
    count, total = np.maximum(groups.sum(known), 2), groups.sum(skewness)
    if_normal = groups.sum(known * 6 * (n - 1) / ((n + 1) * (n + 3) * np.maximum(n - 2, 1)))
    observed = (count * groups.sum(skewness**2) - total**2) / (count - 1)
    needed = np.maximum(BEYOND_CHANCE**2 * if_normal, stdtrit(count - 1, 0.995) ** 2 * observed)
    skewed = total**2 > np.maximum(needed, (HARMLESS_SKEWNESS * count) ** 2)

    pairs = 1.0 * (moments.count == 2)
    high, wide = (
        _centred(np.sign(_centred(each, pairs, groups)), pairs, groups)
        for each in (moments.mean, moments.sd)
    )
    together = groups.sum(pairs * high * wide)
    by_chance = groups.sum(pairs * high**2) * _average(wide**2, pairs, groups)
    in_pairs = together**2 > BEYOND_CHANCE**2 * by_chance
    return np.where(skewed, np.sign(total), np.sign(together) * in_pairs)


class Posterior(NamedTuple):
    """For each unit of a skewed group; NaN for the others."""

    mean: Floats
    sd: Floats
    noise: Floats
    """The standard deviation of one value."""
    outlying: Floats
    """The probability that the unit is unlike the others."""


@dataclass(frozen=True)
class SkewedNoise:
    """The arrays have one entry a group. μ is (true mean − origin)/scale, which is positive."""

    origin: Floats
    scale: Floats
    """The pooled sd, negative for values that are skewed to the left, and NaN if not skewed."""
    credibility: FittedPrior
    """The linear model of μ."""
    spread: Floats
    """The sd of the raw estimates of μ."""
    power: Floats
    dispersion: Floats
    overall: Floats
    """(2, groups): the mean and variance of μ, whatever the covariates."""
    widening: Floats
    """The allowance for doubt about the dispersion."""

    @classmethod
    def learn(
        cls, moments: Moments, groups: Groups, covariates: Floats, direction: Floats, trend: Trend
    ) -> SkewedNoise:
        """Outliers are judged against a fit without the highest units, so they cannot hide."""
        seen = 1.0 * (moments.count > 0)
        side = groups.broadcast(direction)
        rest = _centred(side * moments.mean_without_extreme(side), seen, groups)
        usual = rest <= 2 * groups.broadcast(np.sqrt(_average(rest**2, seen, groups)))
        trial = cls._of(moments, groups, covariates, direction, trend, usual)
        usual = ~(trial.posterior(moments, groups, covariates).outlying > 0.5)
        return cls._of(moments, groups, covariates, direction, trend, usual)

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
        df, seen = np.maximum(n - 1, 0) * usual, 1.0 * (n > 0) * usual
        origin = np.where(direction < 0, groups.max(moments.high), groups.min(moments.low))
        scale = np.sqrt(_average(moments.sd**2, df, groups)) * np.where(direction, direction, np.nan)
        y = np.where(n > 0, (moments.mean - each(origin)) / each(scale), np.nan)
        variance = (moments.sd / each(scale)) ** 2
        spread = np.sqrt(_average(_centred(y, seen, groups) ** 2 + 1 / n.clip(1), seen, groups))
        # With equal sizes, one value moves a mean by at most √units pooled standard errors. The
        # same bound stops one value in a small unit from passing for spread among all the others.
        units = groups.sum(n) ** 2 / groups.sum(n**2).clip(1)
        rest = (moments.mean_without_extreme(each(scale)) - each(origin)) / each(scale)
        luck = np.where(n > 1, y - rest, _centred(y, seen, groups))
        se = np.fmax(n.clip(1) ** -0.5, luck / np.sqrt(each(units).clip(1)))
        # An unusual unit stays in with next to no weight, so that its category has a centre.
        se = np.where(usual, se, 1e3 * np.fmax(y, each(spread)))
        rows = Estimates(groups, covariates, 0, y, se, se, n)
        credibility = fit_prior(LINEAR_PRIOR, NormalLikelihood(), InMemory(rows), trend)
        centre, between = _prior_moments(credibility, spread, rows)

        weight = df * ((variance > 0) & (y > 0))
        level, log_variance = (np.log(np.where(weight > 0, a, 1)) for a in (y, variance))
        level = _centred(level, weight, groups)
        products, squares = (groups.sum(weight * level * a) for a in (log_variance, level))
        power = np.clip((products + 1) / (squares + 1), 0, 2)
        expected = _power_moment(centre, between, each(power))
        dispersion = 1 / _average(expected, df, groups).clip(1e-300)
        between = between + _centred(centre, seen, groups) ** 2
        overall = np.array([_average(a, seen, groups) for a in (centre, between)])
        model = cls(origin, scale, credibility, spread, power, dispersion, overall, 0 * power + 1)

        # The noise is judged from the large values, which may be few however many values there are.
        fitted = model.posterior(moments, groups)
        events = groups.sum(np.nan_to_num(n * ((fitted.mean - each(origin)) / fitted.noise) ** 2))
        return replace(model, widening=student_widening(np.minimum(events - 1, groups.sum(df))))

    def posterior(
        self, moments: Moments, groups: Groups, covariates: Floats | None = None
    ) -> Posterior:
        """Without `covariates`, each unit has the prior of its group as a whole."""
        each, n = groups.broadcast, moments.count
        origin, scale = each(self.origin), each(self.scale)
        centre, between = (each(a) for a in self.overall.clip(1e-300))
        if covariates is not None:
            rows = Estimates(groups, covariates, 0, n, n, n, n)
            centre, between = _prior_moments(self.credibility, self.spread, rows)
        raw = np.where(n > 0, (moments.mean - origin) / scale, centre)
        rest = (moments.mean_without_extreme(scale) - origin) / scale
        y, own = raw.clip(0), (moments.sd / scale) ** 2

        # Values that are all at the origin say that large ones are rare, not that they are small.
        p = np.where(y > 0, each(self.power), np.minimum(each(self.power), 1))
        dispersion = each(self.dispersion) * centre ** (each(self.power) - p)
        share = moments.effective_df / (moments.effective_df + FUNCTION_DF)
        dispersion += share * (own / np.where(y > 0, y, 1) ** p - dispersion)
        log_spread = np.log1p(between / centre**2)
        model = n / dispersion, p, np.log(centre) - log_spread / 2
        _, mean, variance = _integrate(y, *model, log_spread)

        # One value can be luck however large it is, so the evidence is that of the other values.
        nearest = np.where(n > 1, np.clip(centre, rest, raw), np.minimum(centre, raw)).clip(0)
        events = (n * y**2 / np.where(own > 0, own, np.inf) - 1) * (y > centre) * (n > 2)
        model = np.maximum(model[0], events / np.maximum(y, centre) ** (2 - p)), *model[1:]
        like, unlike = (_integrate(nearest, *model, log_spread + a) for a in (0, OUTLIER_VARIANCE))
        log_odds = np.log(OUTLIER_ODDS) + unlike[0] - like[0] + n * (raw - y) ** 2 / 2
        outlying = expit(log_odds) * (n > 0)
        noise = dispersion * _power_moment(mean, variance, p)
        noise_if_outlying = (own + dispersion * np.maximum(y, unlike[1]) ** p) / 2
        noise += outlying * (noise_if_outlying - noise)
        variance = (1 - outlying) * (variance + outlying * (raw - mean) ** 2)
        variance += outlying * noise_if_outlying / n.clip(1)
        sd, noise = np.sqrt([variance, noise]) * np.abs(scale) * each(self.widening)
        return Posterior(origin + scale * (mean + outlying * (raw - mean)), sd, noise, outlying)


def _average(values: Floats, weight: Floats, groups: Groups) -> Floats:
    return groups.sum(np.where(weight > 0, values, 0) * weight) / groups.sum(weight).clip(1e-300)


def _centred(values: Floats, weight: Floats, groups: Groups) -> Floats:
    return values - groups.broadcast(_average(values, weight, groups))


def _power_moment(mean: Floats, variance: Floats, power: Floats) -> Floats:
    """E μᵖ for a log-normal μ."""
    return mean**power * (1 + variance / mean**2) ** (power * (power - 1) / 2)


def _prior_moments(credibility: FittedPrior, spread: Floats, rows: Estimates) -> Floats:
    """Each row's prior mean and variance, with the doubt about the centre included.

    With the hyperparameters' weights held, the posterior mean is linear in the estimate, so trial
    estimates reveal the centre and the shrinkage factor. A group that is too small to be shrunk
    gets NaN.
    """
    groups, design = rows.groups, credibility.design
    se = np.where(spread > 0, spread, 1)[groups.code]

    def given(estimate: Floats) -> Floats:
        return credibility.posterior(replace(rows, estimate=estimate, se=se, se_next=se)).moments

    at_zero = given(0 * se)[0]
    shrinkage_factor = (1 - (given(se)[0] - at_zero) / se).clip(1e-9)
    centre = np.where(credibility.shrunk[groups.code], at_zero / shrinkage_factor, np.nan)
    variance = given(centre)[1] ** 2 / shrinkage_factor
    # A regression can put the centre past the origin, but it is not known better than this.
    least = np.sqrt(variance / groups.broadcast(design.count.clip(1)))
    return np.array([np.maximum(centre, least), variance])


def _integrate(y: Floats, weight: Floats, p: Floats, centre: Floats, variance: Floats) -> Floats:
    """The log evidence, mean and variance of μ, when log μ ~ N(centre, variance) beforehand.

    The quasi-likelihood has the derivative weight · (y − μ)/μᵖ. The integrals are by the trapezoid
    rule in t = log(μ/unit), around a mode that is found by bisection.
    """
    unit = np.where(y > 0, y, np.exp(centre))
    y, weight, centre = y / unit, weight * unit ** (2 - p), centre - np.log(unit)
    low, high = np.where(y > 0, np.minimum(centre, 0), -50), np.maximum(centre, 0)
    for _ in range(50):
        mode = (low + high) / 2
        rising = weight * (y - np.exp(mode)) * np.exp((1 - p) * mode) > (mode - centre) / variance
        low, high = np.where(rising, mode, low), np.where(rising, high, mode)
    curvature = weight * np.exp((1 - p) * mode) * ((p - 1) * y + (2 - p) * np.exp(mode))
    width = (curvature.clip(0) + 1 / variance) ** -0.5

    def log_density(t: Floats) -> Floats:
        quasi = weight * t * (y * exprel((1 - p) * t) - exprel((2 - p) * t))
        return quasi - (t - centre) ** 2 / (2 * variance)

    peak, sums = log_density(mode), np.zeros((3, y.size))
    for step in np.linspace(-8, 8, 33):
        change = np.expm1(step * width)
        mass = np.exp(np.minimum(log_density(mode + step * width) - peak, 100))
        sums += [mass, mass * change, mass * change**2]
    (first, second), size = sums[1:] / sums[0], unit * np.exp(mode)
    evidence = peak + np.log(sums[0] * width / np.sqrt(variance))
    return np.array([evidence, size * (1 + first), size**2 * (second - first**2)])


@dataclass(frozen=True, eq=False)
class SkewedFit(FittedPrior):
    """A normal fit whose units are moved and stretched to the moments that `noise` gives them.

    What remains of the normal fit is the dependence between the units.
    """

    noise: SkewedNoise

    def posterior(self, rows: Any) -> Joint:
        return self._matched(super().posterior(rows), rows)

    def predict(self, rows: Any, earlier: Any = None) -> Joint:
        return self._matched(super().predict(rows, earlier), rows)

    def _matched(self, joint: Joint, rows: Any) -> Joint:
        wanted = self.noise.posterior(Moments(*rows.moments), rows.groups, rows.covariates)
        return _with_moments(joint, wanted.mean, wanted.sd)


def _with_moments(joint: Joint, mean: Floats, sd: Floats) -> Joint:
    """A unit stays as it is if it was not shrunk, or either sd is NaN."""
    if isinstance(joint, Stacked):
        parts = [(at, _with_moments(part, mean[at], sd[at])) for at, part in joint.parts]
        return Stacked(joint.groups, parts)
    if not isinstance(joint, NodeMixture):
        return joint
    rows, stretch = joint.rows, sd / joint.moments[1]
    moved = np.array([mean + stretch * (rows.location - joint.moments[0]), stretch * rows.scale])
    location, scale = np.where(stretch > 0, moved, [rows.location, rows.scale])
    return replace(joint, rows=replace(rows, location=location, scale=scale))
