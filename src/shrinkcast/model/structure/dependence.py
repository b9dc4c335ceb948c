"""The posterior correlations between rows, which are those of the normal mixed model.

Everything here is about the rows' z-scores: their true values less their means, over their sds.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from shrinkcast.model.structure.blocks import product, square_root
from shrinkcast.model.structure.effects import Part
from shrinkcast.model.structure.sites import Sites
from shrinkcast.model.structure.solver import Solver, error_covariance
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached

VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Dependence:
    parts: tuple[Part, ...]
    sites: Sites
    """Of the whole table."""
    rows: Ints
    """The rows of the table that are asked about. One may be listed more than once."""

    @cached
    def _moments(self) -> Floats:
        """(2, table): the mean and sd of each row's error, over the cubature."""
        moments = np.ones((2, self.sites.value.size))
        for part in self.parts:
            found = np.array([solver.error_moments() for solver in part.solvers(self.sites)])
            variance = found[:, 1].mean(axis=0) + found[:, 0].var(axis=0)
            moments[:, part.layout.rows] = found[:, 0].mean(axis=0), self._sd(variance, part)
        return moments

    @cached
    def _alone(self) -> Floats:
        """1 for a row that is in no part, and so is independent of the others."""
        alone = np.ones(self.sites.value.size)
        for part in self.parts:
            alone[part.layout.rows] = 0
        return alone[self.rows]

    def _sd(self, variance: Floats, part: Part) -> Floats:
        """A variance that is all but zero can be rounded to less."""
        return np.sqrt(np.maximum(variance, 1e-15 * self.sites.noise[part.layout.rows]))

    def _on_table(self, weights: Floats) -> Floats:
        return np.bincount(self.rows, weights, self.sites.value.size).astype(float)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, rows)."""
        draws, (mean, sd) = np.zeros((count, self.sites.value.size)), self._moments
        for part in self.parts:
            own, point = part.layout.rows, generator.integers(len(part.cubature.signs), size=count)
            for number, solver in enumerate(part.solvers(self.sites)):
                if (chosen := np.flatnonzero(point == number)).size:
                    errors = solver.draw_errors(chosen.size, generator).T
                    draws[chosen[:, None], own] = (mean[own] - errors) / sd[own]
        draws, alone = draws[:, self.rows], np.flatnonzero(self._alone)
        draws[:, alone] = generator.standard_normal((count, alone.size))
        return draws

    def variance_of_sum(self, weights: Floats) -> float:
        total, on_table = (
            float(self._alone @ weights**2),
            self._on_table(weights) / self._moments[1],
        )
        for part in self.parts:
            if (own := on_table[part.layout.rows]).any():
                found = [
                    (
                        own @ (solver.error_matrix @ solver.alpha),
                        own @ solver.times_error_covariance(own),
                    )
                    for solver in part.solvers(self.sites)
                ]
                means, variances = np.array(found).T
                total += variances.mean() + means.var()
        return total

    def shared_variance(self, groups: Groups, sd: Floats) -> Floats:
        """How much of each row's variance moves its whole group, and so changes no rank.

        It is the fall in the variance of the row less its group's mean, from that of independent
        rows. It is negative for a row that does not share in what most of the others do.
        """
        sd, size = np.nan_to_num(sd) * (1 - self._alone), groups.sizes[groups.code]
        members: Any = sparse.csr_array(
            (sd, (self.rows, groups.code)), (self.sites.value.size, groups.count)
        )
        with_sum, place = np.zeros(sd.size), np.empty(self.sites.value.size, dtype=np.intp)
        for part in self.parts:
            own = members[part.layout.rows].tocsc()
            solver = Solver(part.layout, part.average_variances, self.sites.take(part.layout.rows))
            scale = self._sd(solver.error_moments()[1], part)[:, None]
            present = np.flatnonzero(np.diff(own.indptr))
            place[part.layout.rows], step = (
                np.arange(scale.size),
                max(VALUES_AT_ONCE // scale.size, 1),
            )
            for some in np.split(present, range(step, present.size, step)):
                covariances = solver.times_error_covariance(own[:, some].toarray() / scale) / scale
                at = np.flatnonzero(np.isin(groups.code, some))
                with_sum[at] = covariances[
                    place[self.rows[at]], np.searchsorted(some, groups.code[at])
                ]
        with_others = sd * (with_sum - sd) / np.maximum(size - 1, 1)
        return 2 * with_others - groups.sum(with_others)[groups.code] / size

    def _next_errors(self, part: Part) -> Floats:
        ones = np.ones(part.layout.rows.size)
        return error_covariance(part.layout, ones, ones)

    @property
    def correlated_errors(self) -> bool:
        return any(part.layout.error_correlation is not None for part in self.parts)

    def draw_next_errors(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, rows) standard normal errors of the next measurements."""
        if not self.correlated_errors:
            return generator.standard_normal((count, self.rows.size))
        draws = generator.standard_normal((self.sites.value.size, count))
        for part in self.parts:
            blocks, own = part.layout.blocks, part.layout.rows
            draws[own] = (
                blocks.sparse(blocks.each(square_root, self._next_errors(part))) @ draws[own]
            )
        return draws[self.rows].T

    def next_error_covariance(self, weights: Floats) -> float:
        """Σ weightᵢ weightⱼ Corr(errorᵢ, errorⱼ) of the next measurements, over i ≠ j."""
        total, on_table = 0.0, self._on_table(weights)
        for part in self.parts:
            own = on_table[part.layout.rows]
            total += float(self._next_errors(part) @ part.layout.blocks.outer(own) - own @ own)
        return total

    def log_copula(self, z: Floats, noise: Floats) -> float:
        """The log joint density of some measurements' z-scores, less the sum of their own.

        Each has this `noise`, in units of the variance of its true value. A z of NaN is left out.
        """
        seen, (mean, sd) = ~np.isnan(z), self._moments
        scores, next_noise = np.zeros(sd.size), np.full(sd.size, 1e7 * self.sites.noise.max())
        is_seen = self._on_table(1.0 * seen) > 0
        scores[self.rows[seen]] = z[seen]
        next_noise[self.rows[seen]] = noise[seen] * sd[self.rows[seen]] ** 2
        variance = sd**2 + next_noise
        change = np.where(is_seen, scores * np.sqrt(variance) - mean, 0)
        total = 0.0
        for part in self.parts:
            own = part.layout.rows
            following = error_covariance(part.layout, next_noise[own], is_seen[own].astype(float))
            logs = [_log_density(each, change[own], following) for each in part.solvers(self.sites)]
            total += logsumexp(logs) - np.log(len(logs))
            total += (scores[own] ** 2 + np.log(variance[own])).sum() / 2
        return float(total)


def _log_density(solver: Solver, change: Floats, following: Floats) -> float:
    """That of second measurements, `change` from the first, by Lemma 2 of George, Liang and Xu."""
    layout, blocks = solver.layout, solver.layout.blocks
    both = solver.errors + following
    inverse, log_det = blocks.inverse(both)
    scaled = blocks.sparse(inverse) @ change
    errors = blocks.each(
        lambda a, b, c: product(product(a, b), c), solver.errors, inverse, following
    )
    sites = solver.sites._replace(value=solver.sites.value + solver.error_matrix @ scaled)
    ratio = Solver(layout, solver.theta, sites, errors).log_likelihood() - solver.log_likelihood()
    return ratio - (log_det + change @ scaled) / 2
