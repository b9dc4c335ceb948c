"""The marginal likelihood when μᵢ ~ N(zᵢ′β, a dᵢ + b cᵢ), with β flat and integrated out.

It needs only sums over the units of smooth functions of (v, d), so a large table is first
compressed to a few dozen rows, and integrating over a and b then costs nothing per unit.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.distributions.gaussian import GaussianPosterior
from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.distributions.posterior import UnseenPosterior
from shrinkcast.distributions.tiling import Tiling, tiling, tiling_of, variances_at
from shrinkcast.numerics.arrays import Floats, Ints, triangle
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.priors.gaussian.pivoting import NEEDED_BELOW, Pivoting
from shrinkcast.priors.gaussian.probes import thin_large_groups
from shrinkcast.priors.hierarchy import NodePrior
from shrinkcast.priors.scaling import Scaling

ELEMENTS_AT_ONCE = 32_000

OfRows = Callable[[Ints], Floats]


@dataclass(frozen=True)
class Sums:
    """Rows that each stand for some units, or for a signed share of many."""

    groups: Groups
    variances: Floats
    """(3, rows): v, d and c."""
    terms: Floats
    """The count of units, then the sums of products of z and x."""

    @classmethod
    def of(cls, units: Units) -> Sums:
        first, _, place = triangle(len(units.design) + 1)

        def terms(rows: Ints) -> Floats:
            chosen = np.concatenate([units.design.take(rows, axis=1), units.x.take(rows)[None]])
            products = np.ones((1 + first.size, rows.size))
            for k, column in enumerate(chosen):
                begin = 1 + place[k, k]
                np.multiply(column, chosen[k:], out=products[begin : begin + len(chosen) - k])
            return products

        def variances(rows: Ints) -> Floats:
            return np.concatenate([units.noise[None, rows], units.shape[:, rows]])

        return cls._gathered(units.groups, tiling_of(units), variances, terms)

    def __add__(self, other: Sums) -> Sums:
        groups = Groups(np.append(self.groups.code, other.groups.code), self.groups.count)
        terms = np.hstack([self.terms, other.terms])
        variances = np.hstack([self.variances, other.variances])
        tiles = tiling(groups, variances[0], variances[1:])
        return self._gathered(groups, tiles, lambda r: variances[:, r], lambda r: terms[:, r])

    @classmethod
    def _gathered(cls, groups: Groups, tiled: Tiling, variances: OfRows, terms: OfRows) -> Sums:
        tiles, rest = tiled
        own = terms(rest)
        sums = [tile.sums(terms, len(own)) for tile in tiles]
        codes = [np.full(len(s.T), tile.group) for tile, s in zip(tiles, sums, strict=True)]
        return cls(
            Groups(np.concatenate([*codes, groups.code[rest]]), groups.count),
            np.concatenate([*map(variances_at, tiles), variances(rest)], axis=1),
            np.concatenate([*sums, own], axis=1),
        )

    def likelihoods(self, scaling: Scaling) -> Iterator[Likelihood]:
        dead = scaling.whitening.dead
        for groups in self.groups.batches(dead.shape[1] ** 2 // 8 + 1, elements=400):
            block = self.groups.block(groups)
            terms = block.take(self.terms) * np.atleast_2d(block.real)[:, None]
            yield Likelihood(groups, block.take(self.variances), terms, dead[groups])


@dataclass(frozen=True)
class Likelihood:
    """The sums of some groups of like size, with a leading axis of groups."""

    groups: Ints
    variances: Floats
    terms: Floats
    dead: Floats

    def __call__(self, which: Ints, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """log m at each node of the groups `which`, and the node as `nodes` reads it.

        With t = v + a d + b c and G = Σ z z′/t,
        −2 log m = Σ log 2πt + min_β Σ (x − z′β)²/t + log det G − q log 2π.
        """
        log_height, misfit, node = self.parts(which, a, b)
        return (log_height - misfit / 2).reshape(a.shape), node

    def parts(self, which: Ints, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        """log m as it would be without the misfit, the misfit, and the node."""
        q = self.dead.shape[1]
        spread = np.ones((which.size, a.size // which.size, 3))
        spread[:, :, 1], spread[:, :, 2] = a.reshape(which.size, -1), b.reshape(which.size, -1)
        log_variances, sums = self._weighted_sums(which, spread)
        coefficients, covariance, log_det, misfit = self.regress(which, sums)
        constant = np.log(2 * np.pi) * (
            self.terms[which, 0].sum(axis=1) - q + self.dead[which].sum(axis=1)
        )
        log_height = (log_variances + log_det + constant[:, None]) / -2
        node = np.concatenate([spread[:, :, 1:], coefficients, covariance], axis=2)
        return log_height, misfit, node

    def _weighted_sums(self, which: Ints, spread: Floats) -> tuple[Floats, Floats]:
        variances, terms = self.variances[which], self.terms[which].swapaxes(1, 2)
        log_variances = np.empty((*spread.shape[:2], 1))
        sums = np.empty((*spread.shape[:2], terms.shape[2] - 1))
        step = max(ELEMENTS_AT_ONCE // variances[:, 0].size, 1)
        for begin in range(0, spread.shape[1], step):
            part = np.s_[:, begin : begin + step]
            total = spread[part] @ variances
            log_variances[part] = np.log(total) @ terms[:, :, :1]
            sums[part] = np.divide(1, total, out=total) @ terms[:, :, 1:]
        return log_variances[:, :, 0], sums

    def regress(self, which: Ints | slice, sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """β, its flattened covariance, log det G and the residual sum, from weighted products."""
        q = self.dead.shape[1]
        place = triangle(q + 1)[2]
        if q == 1 and not self.dead.any():
            # LAPACK's overhead on so many 1 × 1 matrices would be a third of a small fit.
            covariance, moments = 1 / sums[:, :, :1], sums[:, :, 1:2]
            coefficients, log_det = covariance * moments, np.log(sums[:, :, 0])
        else:
            gram, moments = sums[:, :, place[:q, :q]], sums[:, :, place[q, :q]]
            gram[:, :, range(q), range(q)] *= 1 + 1e-14
            gram[:, :, range(q), range(q)] += self.dead[which, None]
            inverse, log_det = np.linalg.inv(gram), np.linalg.slogdet(gram)[1]
            coefficients = np.einsum("gkab,gkb->gka", inverse, moments)
            # The sum of squares at this β, so that the inverse's rounding enters only squared.
            moments = 2 * moments - np.einsum("gkab,gkb->gka", gram, coefficients)
            covariance = np.asarray(inverse, float).reshape(*sums.shape[:2], q * q)
        misfit = sums[:, :, -1] - (coefficients * moments).sum(axis=2)
        return coefficients, covariance, log_det, np.maximum(misfit, 0)

    def squared_residuals(self, precision: Floats) -> Floats:
        """Each row's Σ (x − z′β)², with β fitted under the (groups, rows) precisions."""
        products = self.terms[:, 1:]
        coefficients = self.regress(slice(None), precision[:, None] @ products.swapaxes(1, 2))[0]
        contrast = np.concatenate([coefficients, -np.ones((len(precision), 1, 1))], axis=2)
        first, second, _ = triangle(contrast.shape[2])
        weights = contrast[:, :, first] * contrast[:, :, second] * (1 + (first != second))
        return (weights @ products)[:, 0]

    def rough_spread(self) -> tuple[Floats, Floats]:
        """A moment estimate of a common prior variance, and the sd of its log."""
        noise, count = self.variances[:, 0], self.terms[:, 0]
        weight = 1 / (noise + 1) ** 2
        information = (weight * count).sum(axis=1)
        excess = (weight * (self.terms[:, -1] - count * noise)).sum(axis=1) / information
        floor = np.sqrt(2 / information)
        spread = np.hypot(np.maximum(excess, 0), floor)
        return spread, np.minimum(floor * (1 + 1 / spread), 1)

    def nodes(self, rule: Rule, count: int) -> Nodes:
        q, values = self.dead.shape[1], rule.values
        covariance = values[:, 2 + q :].reshape(len(values), q, q)
        groups = Groups(self.groups[rule.problem], count)
        return Nodes(groups, rule.weight, values[:, :2], values[:, 2 : 2 + q], covariance)


class GaussianPrior(NodePrior):
    """A prior that is normal given a and b. A family says only how to integrate over those."""

    @abstractmethod
    def rule(self, likelihood: Likelihood, scaling: Scaling) -> Rule:
        """Integrate the likelihood of each of its groups against the hyperprior."""

    def integrate(self, table: Chunks[Units], scaling: Scaling) -> tuple[Nodes, Floats]:
        if scaling.noise_range[0].min() >= NEEDED_BELOW:
            return self._integrate(table, scaling)
        pivoting = Pivoting.of(table, *scaling.whitening.dead.shape)
        nodes, log_marginal = self._integrate(table.map(pivoting), scaling)
        return pivoting.undo(nodes), log_marginal

    def _integrate(self, table: Chunks[Units], scaling: Scaling) -> tuple[Nodes, Floats]:
        log_marginal, parts = np.zeros(scaling.count.size), []
        for likelihood in table.reduce(Sums.of).likelihoods(scaling):
            for recast in scaling.recasts:
                likelihood = recast(likelihood, self, table, scaling)
            rule = self.rule(likelihood, scaling)
            log_marginal[likelihood.groups] = rule.log_integral
            parts.append(likelihood.nodes(rule, log_marginal.size))
        return Nodes.join(parts), log_marginal

    def posterior(self, scaling: Scaling, *fields: Any, **keywords: Any) -> GaussianPosterior:
        thin = partial(thin_large_groups, scaling=scaling, rows=scaling.rows)
        return GaussianPosterior(*fields, **keywords, thin=thin)

    def unseen(self, scaling: Scaling, nodes: Nodes, units: Units) -> UnseenPosterior:
        return UnseenPosterior(thin_large_groups(nodes, scaling, units.groups.sizes), units)
