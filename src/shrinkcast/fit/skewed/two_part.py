"""Skewed values that are never negative: how often a value is positive, times its mean when it is.

The share of positive values is fitted as by `shrink_rates`. The log of their mean is a normal
estimate, which the fit's own prior shrinks. Both have tails for outliers, and take the covariates,
levels, periods and metrics. It is the two-part model of Duan, Manning, Morris and Newhouse (1983).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.distributions.counts.families import BINOMIAL
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.products import Product
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.skewed.averages import average
from shrinkcast.fit.skewed.sizes import SizeNoise
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.likelihoods.counts import CountLikelihood
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.fitted import FittedPrior, fit_prior
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.model.structure.labels import Structure
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.priors.rates import RatePrior

SKEWED = unproved("The values are skewed, and the minimax theorem is about normal errors.")


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoPartLikelihood(NormalLikelihood):
    """Its rows have the `moments` of their values, and of the `logs` of the positive ones."""

    logged: Bools
    """The groups that are fitted in two parts. The others are ordinary means."""
    noise: SizeNoise
    has_zeros: Bools
    shares: FittedPrior | None

    @classmethod
    def of(
        cls, rows: Any, logged: Bools, trend: Trend, structure: Structure | None
    ) -> TwoPartLikelihood:
        logs, shares = Moments(*rows.logs), None
        has_zeros = logged & (rows.groups.sum(rows.size - logs.count) > 0)
        if has_zeros.any():
            prior, table = RatePrior(BINOMIAL, bool(trend)), InMemory(_positives(rows, has_zeros))
            # Exact counts take their errors as independent.
            structure = structure and replace(structure, error_correlation=None)
            shares = fit_prior(prior, CountLikelihood(BINOMIAL), table, trend, structure)
        noise = SizeNoise.learn(Moments(*rows.moments), logs, rows.groups, logged)
        return cls("moderated", logged=logged, noise=noise, has_zeros=has_zeros, shares=shares)

    def anchored(self, rows: Any, posterior: Joint) -> TwoPartLikelihood:
        """With the biases scaled so that a first `posterior` agrees better with the raw totals.

        When units have few positive values each, the shape is known less well than the total is.
        """
        values, groups = Moments(*rows.moments), rows.groups
        seen = self._logged(rows) & rows.measured
        raw = np.where(seen, values.count * values.mean, 0)
        total = np.where(self.logged, groups.sum(raw), 1)
        fitted = np.where(seen, values.count * posterior.moments[0], 0)
        spread = np.where(values.count > 1, values.sd * np.sqrt(values.count), raw - fitted)
        noise = groups.sum((spread * seen / groups.broadcast(total)) ** 2)
        miss = np.log(total / np.where(self.logged, groups.sum(fitted), 1))
        k = rows.logs[0] * seen
        bias, variance = self.noise.of_log_mean(Moments(*rows.logs), np.zeros(k.size), groups)
        typical = np.nan_to_num(average(bias, (k > 0) / variance, groups))
        doubt = self.noise.doubt
        factor = 1 + doubt * typical * miss / (doubt * typical**2 + noise + 1e-300)
        return replace(
            self, noise=replace(self.noise, bias=self.noise.bias * factor.clip(0, 2)[:, None])
        )

    def as_estimates(self, rows: Any) -> Estimates:
        return rows.once(self, lambda: self._sizes(rows))

    def _sizes(self, rows: Any) -> Estimates:
        """A unit with no positive value says nothing of their size, and is blank."""
        values, logs, logged = Moments(*rows.moments), Moments(*rows.logs), self._logged(rows)
        k = np.where(logged & (logs.count > 0) & (values.mean > 0), logs.count, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            own = (
                k / values.count * (1 + (values.sd / values.mean) ** 2 * (1 - 1 / values.count)) - 1
            )
            bias, variance = self.noise.of_log_mean(logs, own.clip(0), rows.groups)
            total = self.noise.capped_total(values, logs, rows.groups)
            estimate = np.log(total / k) + bias
        estimate, se = np.where(logged, [estimate, np.sqrt(variance)], [rows.estimate, rows.se])
        return replace(rows, estimate=estimate, se=se, se_next=np.where(logged, se, rows.se_next))

    def informative(self, rows: Any) -> Bools:
        return self.as_estimates(rows).measured

    def _logged(self, rows: Any) -> Bools:
        return self.logged[rows.groups.code]

    def restored(
        self, posterior: Joint, rows: Any, earlier: Any = None, new: bool = False
    ) -> Joint:
        shares, has_zeros = None, self.has_zeros[rows.groups.code]
        if self.shares and has_zeros.any():
            own, before = (each and _positives(each, self.has_zeros) for each in (rows, earlier))
            if new:
                shares = self.shares.predict(own, before)
            else:  # Anchoring changes only the sizes, so the trial's shares serve the fit too.
                shares = rows.once(self.shares, partial(self.shares.posterior, own))
        logs = Moments(*(rows if earlier is None else earlier).logs)
        relative = self.noise.relative_variance[rows.groups.code]
        relative = relative * self.noise.own_factor(logs, rows.groups)
        return Product(posterior, self._logged(rows), shares, has_zeros, relative)

    def next_size(self, design: Any, rows: Any) -> Floats:
        """For a product it is the number of values."""
        usual = rows.groups.broadcast(design.median_size)
        count = np.where(np.isnan(rows.count_next), usual, rows.count_next)
        return np.where(self._logged(rows), count, super().next_size(design, rows))

    def factors(self) -> list[tuple[Any, Floats]]:
        if self.shares is None:
            return []
        design = self.shares.design
        # A step in the log odds of a share p moves its log by 1 − p times as much.
        return [
            (self.shares, self.has_zeros / (1 + np.exp(design.centre.pilot[:, 0] * design.scale)))
        ]

    def claim(self, prior: PriorFacts) -> Claim:
        return SKEWED

    def name(self, prior_name: str) -> str:
        return f"two-part {prior_name}"

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        return np.zeros(2)


def _positives(rows: Any, wanted: Bools) -> Counts:
    """How many of each unit's values are positive. Units of other groups are blank."""
    seen = rows.measured & wanted[rows.groups.code]
    count, share = rows.logs[0] * seen, np.where(seen, rows.logs[0] / rows.size.clip(1), np.nan)
    described = rows.groups, rows.covariates, rows.first_row
    return Counts(
        *described, share, rows.se, BINOMIAL, count, rows.size, rows.size, labels=rows.labels
    )
