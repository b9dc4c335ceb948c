"""Units in small independent blocks, such as the arms of each of many tests."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

from shrinkcast.distributions.best import counted_wins
from shrinkcast.distributions.independent import draw_components
from shrinkcast.distributions.joint import Blocks, Joint, padded_normals
from shrinkcast.distributions.marginals import Components, NormalMixture
from shrinkcast.distributions.ranks import RankComponents, RankReference
from shrinkcast.distributions.sums import sum_given_nodes
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads

VALUES_AT_ONCE = 2_000_000
VALUES_DRAWN = 4_000_000


class Errors(NamedTuple):
    """Errors with the covariance diag(own) + loading′ loading within each block."""

    own: Floats
    """(units,)."""
    loading: Floats
    """(factors, units). Each block has standard normal factors of its own."""

    def variance(self, units: Ints) -> Floats:
        return self.own[units] + (self.loading[:, units] ** 2).sum(axis=0)


class Particles(NamedTuple):
    """Blocks of one size, each a mixture of multivariate normals. The last axis is of blocks."""

    units: Ints
    """(size, blocks)."""
    weight: Floats
    """(particles, blocks)."""
    mean: Floats
    """(size, particles, blocks), as is `own`."""
    own: Floats
    loading: Floats
    """(factors, size, particles, blocks)."""
    marginals: NormalMixture
    """Those of the units, in one row. They are known more exactly than the particles say."""

    def plus(self, errors: Errors) -> Particles:
        added = errors.loading[:, self.units[:, None]].repeat(len(self.weight), axis=2)
        added = added[added.any(axis=(1, 2, 3))]
        own = self.own + errors.own[self.units[:, None]]
        marginals = self.marginals.forecast(np.sqrt(errors.variance(self.units.ravel())))
        return self._replace(own=own, loading=np.vstack([self.loading, added]), marginals=marginals)


@dataclass(repr=False, eq=False)
class Blocked(Joint):
    groups: Groups
    particles: list[Particles]
    following: Errors
    """Those of the next measurements."""

    def blocks(self) -> Blocks:
        return ((each.units.ravel(), each.marginals) for each in self.particles)

    def forecast(self, size: Floats) -> Blocked:
        return replace(self, particles=[each.plus(self.following) for each in self.particles])

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        draws = np.empty((count, len(self)))
        for units, weight, mean, own, loading, _ in self.particles:
            step, block = 1 + VALUES_AT_ONCE // loading[:, :, 0].size, np.arange(weight.shape[1])
            for begin in range(0, count, step):
                chosen = draw_components(weight, min(step, count - begin), generator)
                values = generator.normal(mean[:, chosen, block], np.sqrt(own[:, chosen, block]))
                factors = generator.standard_normal((len(loading), *chosen.shape))
                values += np.einsum("fkdb,fdb->kdb", loading[:, :, chosen, block], factors)
                draws[begin : begin + step, units] = values.swapaxes(0, 1)
        return draws

    def terms(self, weights: Floats) -> list[Components]:
        terms, nothing = [], Components(np.ones(1), *np.zeros((3, 1)))
        for units, weight, mean, own, loading, _ in self.particles:
            if (used := weights[units].any(axis=0)).any():
                factor = weights[units][:, None]
                variance = (factor**2 * own).sum(0) + ((factor * loading).sum(1) ** 2).sum(0)
                parts = weight, (factor * np.nan_to_num(mean)).sum(0), variance, 0 * weight
                sums = Components(*(part[:, None, used] for part in parts))
                terms.append(sum_given_nodes(nothing, sums))
        return terms

    def log_joint(self, y: Floats) -> float:
        total = 0.0
        for units, weight, mean, own, loading, _ in self.particles:
            # A unit that is left out becomes a standard normal at 0, whose density is undone.
            seen = ~np.isnan(y[units])[:, None]
            apart = np.where(seen, y[units][:, None] - mean, 0).T[..., None]
            shared = (loading * seen).T
            covariance = shared @ shared.mT
            covariance += np.where(seen, own, 1).T[..., None] * np.eye(len(units))
            squares = (apart.mT @ np.linalg.solve(covariance, apart))[..., 0, 0]
            logs = -(squares + np.linalg.slogdet(covariance)[1]) / 2
            total += logsumexp(logs, axis=1, b=weight.T).sum() - seen.sum() * np.log(2 * np.pi) / 2
        return float(total)

    @cached
    def normals(self) -> Floats:
        return padded_normals(NormalMixture.single(*self.moments)).reshape(3, -1, len(self))

    def ranks_in(self, reference: RankReference, own: RankComponents) -> Floats:
        """Those of independent normals, corrected for each pair that is in one block."""
        ranks, group = super().ranks_in(reference, own), self.groups.code

        def correct(particles: Particles) -> None:
            units, weight, mean, variance, loading, _ = particles
            centre, sd = self.moments[:, units]
            for place, unit in enumerate(units[:-1]):
                later = slice(place + 1, None)
                spread = ((loading[:, later] - loading[:, place, None]) ** 2).sum(axis=0)
                spread += variance[later] + variance[place]
                above = ndtr((mean[later] - mean[place]) / np.sqrt(spread))
                counted = ndtr((centre[later] - centre[place]) / np.hypot(sd[later], sd[place]))
                change = np.nan_to_num((weight * above).sum(axis=1) - counted)
                change *= group[units[later]] == group[unit]
                ranks[unit] += change.sum(axis=0)
                ranks[units[later]] -= change

        list(in_threads(correct, self.particles))
        return ranks

    def prob_best(self) -> Floats:
        return counted_wins(self.groups, self.draw, np.arange(len(self), dtype=float), VALUES_DRAWN)
