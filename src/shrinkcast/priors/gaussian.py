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
from shrinkcast.numerics.arrays import Floats, Ints, triangle
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.compression import compress
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.priors.hierarchy import NodePrior
from shrinkcast.priors.probes import thin_large_groups
from shrinkcast.priors.scaling import Scaling

FEWEST_COMPRESSED = 64
ELEMENTS_AT_ONCE = 32_000
# In rows × nodes. Below these, using every node is quicker than choosing among them.
MOST_WORK_FOR_MOMENTS = 1_500_000
MOST_WORK_FOR_QUANTILES = 250_000
# Rows are placed at log(d / (c + NEAR_TOP)): the sums vary on that scale as d nears 0 or 1.
NEAR_TOP = 1e-4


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
        columns = np.concatenate([units.design, units.x[None]])
        first, _, place = triangle(len(columns))

        def terms(rows: Ints) -> Floats:
            chosen, products = columns.take(rows, axis=1), np.ones((1 + first.size, rows.size))
            for k, column in enumerate(chosen):
                begin = 1 + place[k, k]
                np.multiply(column, chosen[k:], out=products[begin : begin + len(chosen) - k])
            return products

        return cls._compressed(
            units.groups, np.concatenate([units.noise[None], units.shape]), terms
        )

    def __add__(self, other: Sums) -> Sums:
        groups = Groups(np.append(self.groups.code, other.groups.code), self.groups.count)
        terms = np.hstack([self.terms, other.terms])
        variances = np.hstack([self.variances, other.variances])
        return self._compressed(groups, variances, lambda rows: terms[:, rows])

    @classmethod
    def _compressed(
        cls, groups: Groups, variances: Floats, terms: Callable[[Ints], Floats]
    ) -> Sums:
        if groups.sizes.max() <= FEWEST_COMPRESSED:
            return cls(groups, variances, terms(np.arange(groups.code.size)))
        v, d, c = variances
        place = np.empty((2, v.size))
        np.divide(d, c + NEAR_TOP, out=place[0])
        np.divide(np.maximum(v, 1e-300), d, out=place[1])
        np.log(place, out=place)
        tiles, rest = compress(groups.code, place, terms)
        odds, ratio = np.exp(np.hstack([place[:, :0], *(tile.place for tile in tiles)]))
        d = np.minimum(odds * (1 + NEAR_TOP) / (1 + odds), 1)
        codes = [np.full(tile.sums.shape[1], tile.group) for tile in tiles]
        return cls(
            Groups(np.concatenate([*codes, groups.code[rest]]), groups.count),
            np.hstack([[ratio * d, d, 1 - d], variances[:, rest]]),
            np.hstack([*(tile.sums for tile in tiles), terms(rest)]),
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
        q = self.dead.shape[1]
        spread = np.ones((which.size, a.size // which.size, 3))
        spread[:, :, 1], spread[:, :, 2] = a.reshape(which.size, -1), b.reshape(which.size, -1)
        log_variances, sums = self._weighted_sums(which, spread)
        coefficients, covariance, log_det, misfit = self.regress(which, sums)
        constant = np.log(2 * np.pi) * (
            self.terms[which, 0].sum(axis=1) - q + self.dead[which].sum(axis=1)
        )
        log_m = (log_variances + misfit + log_det + constant[:, None]) / -2
        node = np.concatenate([spread[:, :, 1:], coefficients, covariance], axis=2)
        return log_m.reshape(a.shape), node

    def _weighted_sums(self, which: Ints, spread: Floats) -> tuple[Floats, Floats]:
        variances, terms = self.variances[which], self.terms[which].swapaxes(1, 2)
        log_variances = np.empty((*spread.shape[:2], 1))
        sums = np.empty((*spread.shape[:2], terms.shape[2] - 1))
        step = max(ELEMENTS_AT_ONCE // variances[:, 0].size, 1)
        for begin in range(0, spread.shape[1], step):
            part = np.s_[:, begin : begin + step]
            total = spread[part] @ variances
            log_variances[part] = np.log(total) @ terms[:, :, :1]
            sums[part] = np.reciprocal(total, out=total) @ terms[:, :, 1:]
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
            covariance = np.asarray(inverse, float).reshape(*sums.shape[:2], q * q)
        misfit = sums[:, :, -1] - np.einsum("gka,gka->gk", coefficients, moments)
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
        log_marginal, parts = np.zeros(scaling.count.size), []
        for likelihood in table.reduce(Sums.of).likelihoods(scaling):
            rule = self.rule(likelihood, scaling)
            log_marginal[likelihood.groups] = rule.log_integral
            parts.append(likelihood.nodes(rule, log_marginal.size))
        return Nodes.join(parts), log_marginal

    def thinned(self, nodes: Nodes, scaling: Scaling) -> Nodes:
        return thin_large_groups(nodes, scaling, MOST_WORK_FOR_MOMENTS)

    def posterior(self, scaling: Scaling, *fields: Any, **keywords: Any) -> GaussianPosterior:
        thin = partial(thin_large_groups, scaling=scaling, most_work=MOST_WORK_FOR_QUANTILES)
        return GaussianPosterior(*fields, **keywords, thin=thin)
