"""The joint distribution of rows that share effects.

Each row keeps its own marginal, tails included. The rows are joined by the correlations of the
normal mixed model, which is a Gaussian copula.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from shrinkcast.distributions.best import counted_wins
from shrinkcast.distributions.independent import draw_components
from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components, FiniteMixture, Marginals, chosen_values
from shrinkcast.distributions.sums import cumulants, scaled, sum_given_nodes, sum_independent
from shrinkcast.model.rows import Rows
from shrinkcast.model.structure.dependence import Dependence
from shrinkcast.model.structure.effects import Effects
from shrinkcast.model.structure.labels import PERIOD
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached

LEAST_OWN_SHARE = 1e-4
FURTHEST_SCORE = 5.0
"""A value further out than this is put down to the row's own tail, which no other row shares."""
VALUES_DRAWN = 4_000_000
"""For `prob_best`. Counts, which take ten times as long, get a tenth as many."""
NEARLY_EXACT = 1e-6


@dataclass(repr=False, eq=False)
class Shared(Joint):
    groups: Groups
    """Those that rows are ranked in: one for each `by` group, metric and period."""
    truth: Joint
    """It gives the marginals of the true values."""
    dependence: Dependence
    size: Floats | None = None
    """That of the next measurements, if the distribution is of those."""

    @classmethod
    def of(cls, rows: Rows, marginals: Joint, effects: Effects, places: Ints) -> Shared:
        """Rows with these `marginals`, at these `places` in the table of the `effects`."""
        assert rows.labels is not None
        periods, period = np.unique(rows.labels[PERIOD], return_inverse=True)
        keys, code = np.unique(rows.groups.code * periods.size + period, return_inverse=True)
        return cls(
            Groups(code, keys.size), marginals, Dependence(effects.parts, effects.sites, places)
        )

    def __post_init__(self) -> None:
        self.marginals = self.truth if self.size is None else self.truth.forecast(self.size)
        self.upper, self.whole = self.marginals.upper, self.marginals.whole

    def forecast(self, size: Floats) -> Shared:
        return replace(self, size=size)

    def blocks(self) -> Blocks:
        return self.marginals.blocks()

    @cached
    def moments(self) -> Floats:
        return self.marginals.moments

    @cached
    def _loading(self) -> Floats:
        """What each value moves by when its true value's z-score moves by 1.

        A row with no data owes much of its sd to a rare wide tail, which it does not share.
        """
        sd, blank = self.truth.moments[1], self.dependence.sites.measured[self.dependence.rows] == 0
        if blank.any():
            sd = np.where(blank, self.truth.evaluate(_average_sd)[0], sd)
        return sd * self.size if self.whole and self.size is not None else sd

    @cached
    def _average_sd(self) -> Floats:
        return self.evaluate(_average_sd)[0]

    @cached
    def normals(self) -> Floats:
        weight, mean, sd = self.marginals.normals
        # The normals may be on another scale than the values, so the loadings are put on theirs.
        loading = (weight * sd).sum(axis=0) * self._loading / (self._average_sd + 1e-300)
        left = sd**2 - self.dependence.shared_variance(self.groups, loading)
        return np.array([weight, mean, np.sqrt(np.maximum(left, LEAST_OWN_SHARE * sd**2))])

    def prob_best(self) -> Floats:
        values = VALUES_DRAWN // (1 + 9 * self.whole)
        return counted_wins(self.groups, self.draw_comparable, self.moments, values)

    def draw_comparable(self, count: int, generator: np.random.Generator) -> Floats:
        """Draws on the scale that units are ranked on, which are far quicker than rates."""
        if self.whole:
            return self.draw(count, generator)
        weight, mean, sd = self.marginals.normals
        chosen = draw_components(weight, count, generator)
        return chosen_values(mean, chosen) + chosen_values(sd, chosen) * self._scores(
            count, generator
        )

    def _scores(self, count: int, generator: np.random.Generator) -> Floats:
        z = self.dependence.draw(count, generator)
        # A count's own noise is added by drawing it from its rate.
        if self.size is not None and not self.whole:
            errors = self.dependence.draw_next_errors(count, generator)
            z = (self._loading * z + self.size * errors) / np.hypot(self._loading, self.size)
        return z

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        z, draws = self._scores(count, generator), np.empty((count, len(self)))
        for rows, block in self.blocks():
            assert isinstance(block, FiniteMixture)
            chosen = draw_components(block.components().weight, count, generator)
            draws[:, rows] = block.at_scores(chosen, z[:, rows], generator)
        return draws

    def terms(self, weights: Floats) -> list[Components]:
        """The sum as if the rows were independent, then widened or narrowed to its variance."""
        parts, left = [], weights.copy()
        for rows, block in self.blocks():
            assert isinstance(block, FiniteMixture)
            # A block may list a row twice, and only its first listing counts.
            index, first = np.unique(np.arange(len(self))[rows], return_index=True)
            if (used := left[index] != 0).any():
                own = Components(*(part[:, None, first[used]] for part in block.components()))
                nothing = Components(np.ones(1), *np.zeros((3, 1)))
                parts.append(sum_given_nodes(nothing, scaled(own, weights[index[used]])))
        total = sum_independent(parts)
        mean, variance, _ = cumulants(total)
        loading = np.where(weights != 0, weights * self._loading, 0)
        shared = self.dependence.variance_of_sum(loading) - loading @ loading
        if self.size is not None and not self.whole:
            shared += self.dependence.next_error_covariance(
                np.where(weights, weights * self.size, 0)
            )
        if shared >= 0:
            # Rates that rise and fall together give their total a gamma's skewness.
            is_total = self.upper is not None and (weights >= 0).all()
            third = 2 * shared * (shared + 2 * (loading @ loading)) / mean if is_total else 0
            return [total._replace(variance=total.variance + shared, third=total.third + third)]
        factor = np.sqrt(max(1 + shared / variance, 1e-12))
        narrowed = scaled(total._replace(mean=total.mean - mean), factor)
        return [narrowed._replace(mean=narrowed.mean + mean)]

    def log_joint(self, y: Floats) -> float:
        own = super().log_joint(y)
        if not np.isfinite(own):
            return own

        def middle_cdf(block: Marginals, y: Floats) -> list[Floats]:
            return [block.cdf(y) - (np.exp(block.logpdf(y)) / 2 if self.whole else 0)]

        z = ndtri(self.evaluate(middle_cdf, y)[0].clip(0, 1)).clip(-FURTHEST_SCORE, FURTHEST_SCORE)
        with np.errstate(divide="ignore", invalid="ignore"):
            of_truth = self.truth.moments[1] * (self.size if self.whole else 1.0)
            noise = (self.moments[1] ** 2 - of_truth**2) / self._loading**2
            noise = noise.clip(NEARLY_EXACT, 1e7)
        return own + self.dependence.log_copula(np.where(np.isnan(y + noise), np.nan, z), noise)


def _average_sd(block: FiniteMixture) -> list[Floats]:
    weight, _, variance, _ = block.components()
    return [(weight * np.sqrt(variance)).sum(axis=0)]
