"""The posterior of units under weighted nodes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from shrinkcast.distributions.base import Summary
from shrinkcast.distributions.mixture import NormalMixture
from shrinkcast.distributions.nodes import (
    Conditional,
    Nodes,
    Units,
    condition,
    leverage,
    square_roots,
)
from shrinkcast.distributions.normal import NormalBased, draw_from, terms_of
from shrinkcast.distributions.sums import MOST_CONVOLVED, Normals, sum_given_nodes
from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block, Groups

VANISHING_NOISE = (1e-5, 1e-6)
"""In standard errors."""


class ZeroNoiseError(AccuracyError):
    """A prior that works in log variances was given a unit whose value is known exactly."""


@dataclass(repr=False, eq=False)
class _UnderNodes(NormalBased):
    nodes: Nodes
    units: Units
    finite_moments: Ints | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.groups = self.units.groups

    @abstractmethod
    def components(self, nodes: Nodes, block: Block) -> tuple[Floats, Floats, Floats]:
        """Weights, means and variances that broadcast to (groups, nodes, kinds, rows)."""

    def given(self, nodes: Nodes, block: Block, unseen: bool = False) -> Conditional:
        """The block's units given each node."""
        return condition(nodes, self.units, block, unseen=unseen)

    def _blocks(self) -> Iterator[Block]:
        q = len(self.units.design)
        return self.groups.blocks(self.nodes.groups.sizes * self.nodes.kinds + q * q // 16)

    def _mixtures(self) -> Iterator[tuple[slice | Ints, NormalMixture]]:
        for block in self._blocks():
            weight, mean, variance = self.components(self.nodes.of(block.groups), block)
            if len(mean) > 1:
                weight = np.broadcast_to(weight, mean.shape)
            count = mean.shape[1] * mean.shape[2]
            weight, mean, variance = (
                a.transpose(1, 2, 0, 3).reshape(count, -1) for a in (weight, mean, variance)
            )
            rows = block.flat
            location, scale = self.units.location[rows], self.units.scale[rows]
            finite = None if self.finite_moments is None else self.finite_moments[rows]
            kinds = self.nodes.kinds
            yield rows, NormalMixture(weight, mean, variance, location, scale, kinds, finite)

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        whole = None
        for rows, mixture in self._mixtures():
            values = summary(mixture, *(argument[..., rows] for argument in arguments))
            whole = np.empty((len(values), len(self))) if whole is None else whole
            whole[:, rows] = values
        assert whole is not None
        return whole


class UnseenPosterior(_UnderNodes):
    """Units outside the fit, each updated by its own estimate, independently of the others."""

    def components(self, nodes: Nodes, block: Block) -> tuple[Floats, Floats, Floats]:
        return self.given(nodes, block, unseen=True)[:3]

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        draws = np.empty((count, len(self)))
        for rows, mixture in self._mixtures():
            draws[:, rows] = draw_from(mixture, count, generator)
        return draws

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        return self.own_log_densities(y, sd).sum()

    def terms(self, weights: Floats) -> list[Normals]:
        terms = []
        for rows, mixture in self._mixtures():
            index = np.arange(len(self))[rows]
            is_padding = np.append(False, index[1:] == index[:-1])
            terms += terms_of(mixture, np.where(is_padding, 0, weights[rows]))
        return terms


@dataclass(repr=False, eq=False)
class NodePosterior(_UnderNodes):
    """The units that the nodes were fitted to, and units with no estimate."""

    log_marginal_ratio: Callable[[Units], float]
    """log m(other estimates of the fitted units) − log m(x)."""

    def components(self, nodes: Nodes, block: Block) -> tuple[Floats, Floats, Floats]:
        share, mean, variance, pull = self.given(nodes, block)
        if nodes.covariance is not None:
            pull *= pull
            pull *= leverage(nodes, block.take(self.units.design))
            variance += pull
        return nodes.weight[:, :, None, None] * share, mean, variance

    def for_comparison(self) -> NodePosterior:
        return replace(self, nodes=self.nodes.given_level())

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        try:
            return self._by_marginals(y, sd)
        except ZeroNoiseError:
            return self._as_noise_vanishes(y, sd)

    def _as_noise_vanishes(self, y: Floats, sd: Floats) -> float:
        se = np.sqrt(self.units.noise) * self.units.scale
        se[np.isinf(se)] = 0
        rough, fine = (self._by_marginals(y, np.maximum(sd, s * se)) for s in VANISHING_NOISE)
        if abs(fine - rough) > np.sqrt(self.groups.count):
            raise AccuracyError(
                "the joint density did not settle: it is unbounded where many true values are equal"
            )
        return fine

    def _by_marginals(self, y: Floats, sd: Floats) -> float:
        """Lemma 2: p(y | x) = p_U(y | x) m(w; v_w) / m(x; v).

        The numerator gets nodes of its own, because those fitted to x miss a surprising y.
        """
        blank = np.isinf(self.units.noise)
        total = self._own_densities(blank, y[blank], sd[blank]) if blank.any() else 0.0
        if blank.all():
            return total
        units, y, sd = self.units.where(~blank), y[~blank], sd[~blank]
        seen = ~np.isnan(y)
        change = np.where(seen, (y - units.location) / units.scale - units.x, 0)
        v, u = units.noise, (sd / units.scale) ** 2
        pooled = replace(
            units, x=units.x + change * v / (v + u), noise=np.where(seen, v * u / (v + u), v)
        )
        total -= np.log(np.sqrt(2 * np.pi * (v + u)) * units.scale)[seen].sum()
        return total + self._evidence(pooled, seen, change**2 / (v + u))

    def _own_densities(self, blank: Bools, y: Floats, sd: Floats) -> float:
        return UnseenPosterior(self.nodes, self.units.where(blank)).log_joint_with_noise(y, sd)

    def _evidence(self, pooled: Units, seen: Bools, misfit: Floats) -> float:
        """The log of p_U's kernel, given each (y − x)²/(v + u), and of the ratio of marginals."""
        return self.log_marginal_ratio(pooled) - misfit.sum() / 2

    def _each_group(self, rows: Ints) -> Iterator[tuple[Nodes, Ints]]:
        """Each group's nodes, with a leading axis of one, and its part of `rows`."""
        groups = Groups(self.groups.code[rows], self.groups.count)
        for group in np.flatnonzero(groups.sizes)[:, None]:
            yield self.nodes.of(group), rows[groups.block(group).flat]

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        draws = np.empty((count, len(self)))
        # In this order a unit gets the same draws wherever its row is.
        for nodes, rows in self._each_group(np.lexsort((self.units.noise, self.units.x))):
            chosen = generator.choice(nodes.weight.size, count, p=nodes.weight[0])
            error = np.zeros((count, len(self.units.design)))
            if nodes.covariance is not None:
                roots = square_roots(nodes.covariance[0])
                error = np.einsum("sab,sb->sa", roots[chosen], generator.normal(size=error.shape))
            for block in _pieces(rows, nodes.weight.size * nodes.kinds + count):
                share, mean, variance, pull = self.given(nodes, block)
                unit = np.arange(mean.shape[-1])
                kind = np.zeros((1, 1), dtype=np.intp)
                if nodes.kinds > 1:
                    reached = share[0, chosen, :-1].cumsum(axis=1)
                    kind = (generator.random((count, 1, unit.size)) > reached).sum(axis=1)
                at = 0, chosen[:, None], kind, unit
                noise = np.sqrt(variance[at]) * generator.standard_normal((count, unit.size))
                shared = pull[at] * (error @ self.units.design[:, block.flat])
                draws[:, block.flat] = mean[at] + shared + noise
        return self.units.location + self.units.scale * draws

    def terms(self, weights: Floats) -> list[Normals]:
        scaled = weights * self.units.scale
        by_size = np.argsort(-np.abs(weights) * self.std(), kind="stable")
        return [
            self._total(nodes, rows, scaled, np.dot(weights[rows], self.units.location[rows]))
            for nodes, rows in self._each_group(by_size[weights[by_size] != 0])
        ]

    def _total(self, nodes: Nodes, rows: Ints, weights: Floats, location: float) -> Normals:
        """One group's weighted sum. `rows` come with the most variable first."""
        count, design = nodes.weight.size, self.units.design
        loading, own = np.zeros((count, len(design))), np.zeros(count)
        total_mean, total_variance = np.full(count, location), np.zeros(count)
        leading = None
        for block in _pieces(rows, count * nodes.kinds):
            share, mean, variance, pull = (a[0] for a in self.given(nodes, block))
            weight = weights[block.flat]
            mean, variance = mean * weight, variance * weight**2
            if nodes.covariance is not None and len(design):
                # Given β the units are independent; its uncertainty is added once, below.
                mean_pull = (share * pull).sum(axis=1)
                loading += (mean_pull * weight) @ design[:, block.flat].T
                pull_variance = (share * (pull - mean_pull[:, None]) ** 2).sum(axis=1)
                levers = np.reshape(leverage(nodes, block.take(design)), (-1, weight.size))
                own += (pull_variance * levers) @ weight**2
            if leading is None:
                leading = np.broadcast_to(share, mean.shape), mean, variance
                continue
            unit_mean = (share * mean).sum(axis=1, keepdims=True)
            total_mean += unit_mean.sum(axis=(1, 2))
            total_variance += (share * (variance + (mean - unit_mean) ** 2)).sum(axis=(1, 2))
        if nodes.covariance is not None:
            total_variance += own + np.einsum("ka,kab,kb->k", loading, nodes.covariance[0], loading)
        assert leading is not None
        return sum_given_nodes(Normals(nodes.weight[0], total_mean, total_variance), *leading)


def _pieces(rows: Ints, cost: int) -> Iterator[Block]:
    """One group's rows, as blocks."""
    step = max(200_000 // cost, MOST_CONVOLVED)
    for begin in range(0, rows.size, step):
        yield Block(np.zeros(1, dtype=np.intp), rows[None, begin : begin + step], 1.0)
