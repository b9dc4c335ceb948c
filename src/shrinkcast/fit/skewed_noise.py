"""Means of skewed values, such as revenue a visitor, which are too far from normal for `Adaptive`.

A unit's s² is low exactly when its mean is, so weights that depend on it bias the centre. And a
prior that learns its shape takes a few lucky units for winners, and the others for all alike.
The credibility model of Bühlmann and Straub has neither fault, because it needs only two moments.
So it supplies the mean and variance of the true values. Each unit's posterior then joins a
log-normal prior with those moments to Wedderburn's quasi-likelihood for the variance φ μᵖ, where μ
is measured from the end of the values' short tail.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, exprel, gammaincinv, ndtri, softmax, stdtrit

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import Pair
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.fit.known_units import arrays_of
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.variances import student_widening
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.fitted import FittedPrior, fit_prior
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.node_mixture import NodeMixture
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors import Exchangeable

LINEAR_PRIOR = Exchangeable(guard=False)
HARMLESS_SKEWNESS = 0.05
"""Using a unit's own s² biases it by about this skewness of its mean, in standard errors, times
its shrinkage factor."""
SEVERE_SKEWNESS = 0.3
"""By Edgeworth's expansion, this skewness of a mean doubles one tail of its 95% t interval."""
BEYOND_CHANCE = 4
"""A normal score that the noise does not reach, even in a table of thousands."""
OUTLIER_ODDS, OUTLIER_VARIANCE = 1e-3, 4.0
"""The prior odds that a unit is unlike the others, and what that adds to the variance of log μ."""
EXCESSES, ODDS_OF_EXCESS = np.linspace(0, OUTLIER_VARIANCE, 5), 0.01
"""What may be added to the variance of log μ for all the units, and the prior odds of each."""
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
    return np.where(skewed, np.sign(total), np.where(in_pairs, np.sign(together), 0))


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
            np.abs(_average(moments.skewness_of_mean, moments.sd * (n > 2) > 0, groups))
            > SEVERE_SKEWNESS
        )
        direction *= pilot.credibility.shrunk & (severe | pilot.needs_pooling(moments, groups))
        if not direction.any():
            return None

        # Outliers are judged against a fit without the highest units, so that they cannot hide.
        side = groups.broadcast(direction)
        rest = _centred(side * moments.mean_without_extreme(side), n > 0, groups)
        usual = rest <= 2 * groups.broadcast(np.sqrt(_average(rest**2, n > 0, groups)))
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
        scale = np.sqrt(_average(moments.sd**2, df, groups)) * np.where(
            direction, direction, np.nan
        )
        y, rest, variance = _standardised(moments, each(origin), each(scale))
        spread = np.sqrt(_average(_centred(y, seen, groups) ** 2 + 1 / n.clip(1), seen, groups))

        # With equal sizes, one value moves a mean by at most √units pooled standard errors. The
        # same bound stops one value in a small unit from passing for spread among all the others.
        units = groups.sum(n) ** 2 / groups.sum(n**2).clip(1)
        luck = np.where(n > 1, y - rest, _centred(y, seen, groups))
        se = np.fmax(n.clip(1) ** -0.5, luck / np.sqrt(each(units).clip(1)))
        # An unusual unit stays in with next to no weight, so that its category has a centre.
        se = np.where(usual, se, 1e3 * np.fmax(y, each(spread)))
        rows = Estimates(groups, covariates, 0, y, se, se, n)
        credibility = fit_prior(LINEAR_PRIOR, NormalLikelihood(), InMemory(rows), trend)
        # A shrinkage factor that is nearly 0 would be read with few digits.
        trial_se = np.fmax(credibility.design.scale, spread / 100)
        centre, between, doubt = _prior_moments(credibility, trial_se, rows)
        everyone = centre, between + _centred(centre, seen, groups) ** 2, doubt
        overall = np.array([_average(each_unit, seen, groups) for each_unit in everyone])

        # p is the slope of log s² on the log of the mean, with the prior N(1, 1).
        weight = df * ((variance > 0) & (y > 0))
        level, log_variance = np.log(np.where(weight > 0, [y, variance], 1))
        level = _centred(level, weight, groups)
        products, squares = (groups.sum(weight * level * a) for a in (log_variance, level))
        power, zeros = np.clip((products + 1) / (squares + 1), 0, 2), np.zeros(groups.count)
        expected = _average(_power_moment(centre, between, each(power)), df, groups)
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
            for prior in [_log_normal(centre, between, excess)]
            for evidence in _integrate(y, n / dispersion, p, *prior)[:1]
        ]
        return replace(model, excess=EXCESSES @ softmax(logs, axis=0))

    def needs_pooling(self, moments: Moments, groups: Groups) -> Bools:
        """The groups in which a normal model would be biased by unequal variances."""
        n = moments.count
        shrinkage_factor = 1 / (1 + n * groups.broadcast(self.overall[1]))
        skewness = np.where(n > 2, moments.skewness_of_mean, groups.broadcast(np.sign(self.scale)))
        return np.abs(_average(skewness * shrinkage_factor, n > 1, groups)) > HARMLESS_SKEWNESS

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
            centre, between, doubt = _prior_moments(self.credibility, self.trial_se, rows)
        raw, rest, own = _standardised(moments, each(self.origin), each(self.scale))
        raw = np.where(n > 0, raw, centre)
        y, (p, dispersion) = raw.clip(0), self._variance_function(moments, groups, centre)
        median, spread = _log_normal(centre, between, each(self.excess))
        _, mean, variance = _integrate(y, n / dispersion, p, median, spread)
        noise = dispersion * _power_moment(mean, variance, p)
        shrinkage_factor = np.log1p(variance / mean**2) / spread
        variance += doubt * (shrinkage_factor * mean * np.log(mean / centre)) ** 2

        # One value can be luck however large it is, so the evidence for an outlier is that of the
        # other values. A high unit may also show by its own variance that it is no accident.
        nearest = np.where(n > 1, np.clip(centre, rest, raw), np.minimum(centre, raw)).clip(0)
        events = (n * y**2 / np.where(own > 0, own, np.inf) - 1) * ((y > centre) & (n > 2))
        weight = np.maximum(n / dispersion, events / np.maximum(y, centre) ** (2 - p))
        like, unlike = (
            _integrate(nearest, weight, p, median, spread + more) for more in (0, OUTLIER_VARIANCE)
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


def _log_normal(mean: Floats, variance: Floats, excess: Floats) -> Pair:
    """The mean and variance of log μ. The `excess` leaves the mean of μ as it is."""
    spread = np.log1p(variance / mean**2) + excess
    return np.log(mean) - spread / 2, spread


def _average(values: Floats, weight: Floats | Bools, groups: Groups) -> Floats:
    """NaN for a group with no weight."""
    total = groups.sum(weight.astype(float))
    return groups.sum(np.where(weight > 0, values * weight, 0)) / np.where(total, total, np.nan)


def _centred(values: Floats, weight: Floats | Bools, groups: Groups) -> Floats:
    return values - groups.broadcast(_average(values, weight, groups))


def _power_moment(mean: Floats, variance: Floats, power: Floats) -> Floats:
    """E μᵖ for a log-normal μ."""
    return mean**power * (1 + variance / mean**2) ** (power * (power - 1) / 2)


def _prior_moments(credibility: FittedPrior, trial_se: Floats, rows: Estimates) -> Floats:
    """Each row's prior mean and variance, and the variance of the log of that variance.

    With the hyperparameters' weights held, the posterior mean is linear in the estimate and the
    posterior variance is quadratic, so trial estimates reveal all three. The prior variance
    includes the doubt about the centre. A group that is too small to be shrunk gets NaN.
    """
    groups, se = rows.groups, trial_se[rows.groups.code]

    def given(estimate: Floats) -> Floats:
        return credibility.posterior(replace(rows, estimate=estimate, se=se, se_next=se)).moments

    at_zero = given(0 * se)[0]
    factor = (1 - (given(se)[0] - at_zero) / se).clip(1e-9, 1 - 1e-9)
    centre = at_zero / factor
    variance = given(centre)[1] ** 2
    doubt = (given(centre + se)[1] ** 2 - variance).clip(0) / (se * factor * (1 - factor)) ** 2
    # A regression can put the centre past the origin, but it is not known better than this.
    least = np.sqrt(variance / factor / groups.broadcast(credibility.design.count.clip(1)))
    result = [np.maximum(centre, least), variance / factor, doubt]
    return np.where(groups.broadcast(credibility.shrunk), result, np.nan)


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


@dataclass(frozen=True, eq=False, kw_only=True)
class SkewedLikelihood(NormalLikelihood):
    """The credibility model's normal errors, to which the theorems for real ones do not apply."""

    noise: SkewedNoise

    def wanted(self, rows: Any) -> Posterior:
        arguments = Moments(*rows.moments), rows.groups, rows.covariates
        return rows.once(self.noise, lambda: self.noise.posterior(*arguments))

    def as_estimates(self, rows: Any) -> Estimates:
        """With the pooled variance, but neither outliers nor lucky values may pass for spread."""
        noise, each, wanted = self.noise, rows.groups.broadcast, self.wanted(rows)
        pooled = np.abs(each(noise.scale)) / np.sqrt(rows.size.clip(1))
        far = np.abs(rows.estimate - each(noise.origin + noise.scale * noise.overall[0]))
        luck = np.abs(rows.estimate - wanted.mean) / np.sqrt(each(noise.credibility.design.count))
        se = np.max([pooled, luck, far * wanted.outlying], axis=0)
        return replace(rows, se=np.where(se > 0, se, rows.se))

    def claim(self, prior: PriorFacts) -> Claim:
        return unproved("The values are skewed, and the minimax theorem is about normal errors.")

    def name(self, prior_name: str) -> str:
        return "Log-normal"

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        return np.zeros(2)


@dataclass(frozen=True, eq=False)
class SkewedFit(FittedPrior):
    """A normal fit whose units are moved and stretched to the moments that `SkewedNoise` gives.

    What remains of the normal fit is the dependence between the units, and the shapes.
    """

    likelihood: SkewedLikelihood
    apart: list[tuple[Bools, FittedPrior]]
    """If only some groups are skewed, those and the others, each with a fit of their own."""

    @classmethod
    def of(cls, noise: SkewedNoise, prior: Prior, rows: Estimates, trend: Trend) -> SkewedFit:
        """`prior` is for the groups that are not skewed."""
        likelihood, skewed = SkewedLikelihood("moderated", noise=noise), noise.credibility.shrunk
        fit = fit_prior(LINEAR_PRIOR, likelihood, InMemory(rows), trend)
        apart: list[tuple[Bools, FittedPrior]] = []
        if (fit.shrunk & ~skewed).any():
            own, others = (_in_groups(rows, chosen) for chosen in (skewed, ~skewed))
            normal = fit_prior(prior, NormalLikelihood("moderated"), InMemory(others), trend)
            apart = [(skewed, cls.of(noise, prior, own, trend)), (~skewed, normal)]
        return cls(*(getattr(fit, field.name) for field in fields(fit)), apart=apart)  # type: ignore[misc]

    def posterior(self, rows: Any) -> Joint:
        if self.apart:
            return self._each_apart("posterior", rows)
        return _with_moments(super().posterior(rows), *self.likelihood.wanted(rows)[:2])

    def predict(self, rows: Any, earlier: Any = None) -> Joint:
        if self.apart:
            return self._each_apart("predict", rows, *filter(None, [earlier]))
        return _with_moments(super().predict(rows, earlier), *self.likelihood.wanted(rows)[:2])

    def _each_apart(self, method: str, *tables: Estimates) -> Joint:
        parts = [
            (at, getattr(fit, method)(*(_in_groups(rows, chosen) for rows in tables)))
            for chosen, fit in self.apart
            if (at := np.flatnonzero(chosen[tables[0].groups.code])).size
        ]
        return Stacked(tables[0].groups, parts)


def _in_groups(rows: Estimates, chosen: Bools) -> Estimates:
    kept = chosen[rows.groups.code]
    arrays: dict[str, Any] = {name: cells[..., kept] for name, cells in arrays_of(rows).items()}
    return replace(rows, groups=rows.groups.take(kept), **arrays)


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
