"""Estimates with independent normal errors, whose scale may be unknown (Section 6 of the paper)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import NormalMixture, Pair
from shrinkcast.distributions.ratios import RATIOS, Exponential, Ratios, logs_of
from shrinkcast.likelihoods.claims import claim_with_estimated_errors
from shrinkcast.model.claims import Claim
from shrinkcast.model.components import residuals_and_variances, variances
from shrinkcast.model.conditional import with_noise_factor
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood, Pooled, PriorFacts, Scores
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.rows import Estimates, Rows
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.scales import UnknownScale, log_moment

Errors = Literal["known", "moderated", "plugin", "integrate"]
"""What the standard errors are: known; estimated one by one; or multiples of one estimate, which
is plugged in or integrated out."""


@dataclass(frozen=True, eq=False)
class NormalLikelihood(Likelihood):
    """xᵢ ~ N(μᵢ, λ seᵢ²), where λ is 1 unless there is an `unknown_scale`.

    The conjugate pair is a normal's mean and variance, on the standardised scale.
    """

    errors: Errors = "known"
    unknown_scale: UnknownScale | None = None
    ratios: bool = False
    """Whether the estimates are the logs of ratios, so that the results are exponentiated."""

    single_precision = True

    @property
    def exponential(self) -> Exponential | None:
        return RATIOS if self.ratios else None

    def restored(
        self, posterior: Joint, rows: Any, earlier: Any = None, new: bool = False
    ) -> Joint:
        return Ratios(posterior, self.exponential) if self.exponential else posterior

    def with_unknown_scale(self, df: float) -> Self:
        """Under the prior dσ/σ, all that is known of λ at first is that df/λ ~ χ²."""
        scale = UnknownScale(np.array([df], float), np.array([df], float))
        return replace(self, errors="integrate", unknown_scale=scale)

    def with_known_scale(self) -> Self:
        return replace(self, unknown_scale=None)

    def as_estimates(self, rows: Estimates) -> Estimates:
        return rows

    def conjugate(self, rows: RowBlock, centre: Floats, variance: Floats) -> Pair:
        return centre, variance

    def log_marginal(self, rows: RowBlock, prior: Pair) -> Floats:
        return _log_density(rows.x - prior[0], prior[1] + rows.noise)

    def updated(self, rows: RowBlock, prior: Pair) -> Pair:
        return _updated(rows.x, rows.x - prior[0], prior[1], 1 / (1 + prior[1] / rows.noise))

    def terms(
        self, values: Hyperparameters, rows: RowBlock, scored: bool = False
    ) -> tuple[Floats, Scores | None]:
        (residual, total), scores = residuals_and_variances(values, rows), None
        if scored:
            precision = 1 / total
            by_centre = residual * precision
            by_variance = np.square(by_centre)
            by_variance -= precision
            by_variance *= 0.5
            scores = Scores(by_centre, by_variance, precision)
        return _log_density(residual, total), scores

    def given(
        self, values: Hyperparameters, rows: RowBlock, weighed: bool
    ) -> tuple[Floats | None, Pair, Floats | None]:
        residual, total = residuals_and_variances(values, rows)
        factor = with_noise_factor(values, rows).noise / total
        pair = _updated(rows.x, residual, variances(values, rows), factor)
        return _log_density(residual, total) if weighed else None, pair, factor

    def working_estimate(self, rows: RowBlock, prior: Pair, variance: Floats) -> Pair:
        return rows.x, rows.noise

    def moments(self, pair: Pair) -> Pair:
        return pair

    def matching(self, mean: Floats, variance: Floats) -> Pair:
        return mean, variance

    def marginals(
        self, weight: Floats, pair: Pair, location: Floats, scale: Floats
    ) -> NormalMixture:
        if (scale < 0).any():
            # Correlated errors can make a row's true value fall as its standardised one rises.
            pair, scale = (pair[0] * np.sign(scale), pair[1]), np.abs(scale)
        return NormalMixture(weight, *pair, location, scale)

    def cell_coordinates(self, rows: StandardisedRows, variance: Floats) -> Pair:
        log_noise = np.log(rows.noise)
        return log_noise, (np.log(rows.shape[0]) - log_noise) / 2

    def next_size(self, design: Design, rows: Estimates) -> Floats:
        return np.where(np.isnan(rows.se_next), rows.groups.broadcast(design.scale), rows.se_next)

    def pooled(self, rows: StandardisedRows, y: Floats, size: Floats) -> Pooled:
        """w is the precision-weighted mean of x and y, and the constant is p_U(y | x)."""
        seen = ~np.isnan(y)
        change = np.where(seen, (y - rows.location) / rows.scale - rows.x, 0)
        v, u = rows.noise, (size / rows.scale) ** 2
        x, noise = rows.x + change * v / (v + u), np.where(seen, v * u / (v + u), v)
        log_height = -np.log(np.sqrt(2 * np.pi * (v + u)) * rows.scale)[seen].sum()
        count, rss = rows.groups.take(seen).sizes, rows.groups.sum(change**2 / (v + u))
        return self.after(replace(rows, x=x, noise=noise), log_height, count, rss)

    def after(self, rows: StandardisedRows, log_height: float, count: Ints, rss: Floats) -> Pooled:
        """Each group's `count` changes from x to y, whose squares sum to `rss`, also tell of λ."""
        if (scale := self.unknown_scale) is None:
            return Pooled(self, rows, float(log_height - rss.sum() / 2))
        log_constant = log_height + log_moment(scale.df, scale.squares, count, rss).sum()
        informed = UnknownScale(scale.df + count, scale.squares + rss)
        return Pooled(replace(self, unknown_scale=informed), rows, float(log_constant))

    def nearly_exact(self, rows: StandardisedRows, value: Floats, precision: float) -> Pooled:
        return self.pooled(rows, value, np.sqrt(rows.noise) * rows.scale / precision)

    def unshrunk(self, rows: Rows, earlier: Rows | None, chosen: Bools) -> Joint:
        """The flat prior's posterior: each estimate with its own standard error."""
        both = [self.as_estimates(each) for each in (rows, earlier) if each is not None]  # type: ignore[arg-type]
        estimate, se = both[0].estimate[chosen], both[0].se[chosen]
        if earlier is not None:
            estimate, se = _weighted_mean(
                estimate, se, both[1].estimate[chosen], both[1].se[chosen]
            )
        groups, se = rows.groups.take(chosen), np.where(np.isnan(estimate), np.nan, se)
        if self.unknown_scale is None:
            from shrinkcast.distributions.independent import Independent

            return Independent(groups, NormalMixture.single(estimate, se))
        from shrinkcast.distributions.student import Student, StudentMarginals

        return Student(groups, StudentMarginals(estimate, se, float(self.unknown_scale.df[0])))

    def claim(self, prior: PriorFacts) -> Claim:
        known = self.errors == "known"
        claim = prior.claim if known else claim_with_estimated_errors(self.errors, prior)
        if self.ratios and claim.estimates != "none":
            return claim._replace(reason=f"{claim.reason} This is about the logs of the ratios.")
        return claim

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        """Stein's estimate for the loss Σ ((δ − μ)/se)², using ∂δᵢ/∂xᵢ = Var(μᵢ | x)/vᵢ."""
        (mean, sd), measured = logs_of(posterior).moments, rows.measured
        moved, kept = ((mean - rows.estimate) / rows.se)[measured], (sd / rows.se)[measured] ** 2
        return np.array([np.sum(2 * (1 - kept) - moved**2), moved.size])


def _log_density(residual: Floats, variance: Floats) -> Floats:
    """That of a normal, up to a constant. It overwrites both arguments."""
    np.square(residual, out=residual)
    residual /= variance
    residual += np.log(variance, out=variance)
    residual *= -0.5
    return residual


def _updated(x: Floats, residual: Floats, variance: Floats, shrinkage_factor: Floats) -> Pair:
    """The posterior mean and variance, from the prior's variance and x's distance from its mean."""
    mean = residual * shrinkage_factor
    return np.subtract(x, mean, out=mean), variance * shrinkage_factor


def _weighted_mean(x: Floats, se: Floats, other: Floats, other_se: Floats) -> Pair:
    """The precision-weighted mean of two estimates, either of which may be blank, and its se."""
    both = np.hypot(se, other_se)
    joined = np.array([x + (other - x) * (se / both) ** 2, se * (other_se / both)])
    mean, error = np.where(
        np.isnan(x), [other, other_se], np.where(np.isnan(other), [x, se], joined)
    )
    return mean, error
