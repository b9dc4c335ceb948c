"""The joint posterior of a table's rows, which are independent given a node and β."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from shrinkcast.distributions.joint import Joint, Summary, padded_normals
from shrinkcast.distributions.marginals import MOST_RANKED, Components
from shrinkcast.distributions.sums import MOST_CONVOLVED, cumulants, scaled, sum_given_nodes
from shrinkcast.errors import AccuracyError
from shrinkcast.model import conditional
from shrinkcast.model.conditional import Conditional
from shrinkcast.model.likelihood import Pooled
from shrinkcast.model.merging import Merged
from shrinkcast.model.node_mixture import NodeMixture, Part
from shrinkcast.model.nodes import NodeBlock, Nodes, square_roots
from shrinkcast.model.prior import Prior
from shrinkcast.model.repeats import Repeats
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.weights import coupled, resample

PRECISIONS = (1e5, 1e6)
"""For a sampled prior, the density of the true values is the limit of these forecasts'."""
UNSETTLED = "the joint density did not settle; it is unbounded where many true values are equal"
VALUES_AT_ONCE = 100_000


@dataclass(repr=False, eq=False, kw_only=True)
class Hierarchical(NodeMixture):
    """Rows that the nodes were fitted to, and rows with no measurement."""

    prior: Prior
    all_nodes: Nodes
    fewer_nodes: Callable[[], Nodes]
    """Those that the prior keeps `for_fitted_rows`. They are not chosen until they are needed."""
    log_evidence: Callable[[Pooled], float] | None
    """log m(pooled) − log m(x); None unless these are all the rows of the fit."""
    merged_distinct: list[Merged] = field(default_factory=list)
    """What `merged` is for the distinct rows."""

    @property
    def _repeats(self) -> Repeats | None:
        return self.rows.once(Repeats, lambda: Repeats.of(self.rows))

    def _distinct(self, *arguments: Floats) -> tuple[Hierarchical, Repeats] | None:
        """The same for one of each set of rows that are equal, and have equal `arguments`."""
        if (repeats := self._repeats) is None:
            return None
        own = {name: getattr(self, name) for name in ("next_size", "finite_moments")}
        own = {name: values for name, values in own.items() if values is not None}

        def of(repeats: Repeats, merged: list[Merged]) -> Hierarchical:
            fewer = {name: values[repeats.kept] for name, values in own.items()}
            return replace(self, rows=repeats.distinct, merged=merged, merged_distinct=[], **fewer)

        distinct, odd = of(repeats, self.merged_distinct), repeats.odd(*own.values(), *arguments)
        if not odd.size:
            return distinct, repeats
        # Those rows are answered by themselves, but from components that are merged already.
        merged, place = (
            list(distinct._merged_by_variance() if self.merge else []),
            repeats.place[odd],
        )
        for part in merged[:]:
            where = np.full(repeats.kept.size, -1)
            where[part.rows] = np.arange(part.rows.size)
            if (inside := np.flatnonzero(where[place] >= 0)).size:
                merged.append(part.take(where[place[inside]], repeats.kept.size + inside))
        repeats = repeats.apart(self.rows, odd)
        return of(repeats, merged), repeats

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        if (found := self._distinct(*arguments)) is None:
            return super().evaluate(summary, *arguments)
        distinct, (_, kept, place) = found
        fewer = (argument[..., kept] for argument in arguments)
        return NodeMixture.evaluate(distinct, summary, *fewer).take(place, axis=-1)

    def evaluate_with(self, forecast: Joint, own: Summary, of_next: Summary) -> list[Floats]:
        """Rows that repeat may yet differ in their next sizes, so they take two passes."""
        kind = NodeMixture if self._repeats is None else Joint
        return kind.evaluate_with(self, forecast, own, of_next)

    @cached
    def normals(self) -> Floats:
        found = self._distinct()
        return super().normals if found is None else found[0].normals.take(found[1].place, axis=-1)

    def parts(self) -> list[Part]:
        parts, nodes = self._shared_parts(), self.fewer_nodes()
        find = partial(self.prior.unusual_rows, self.all_nodes, nodes, self.rows, self.design)
        if (unusual := self.rows.once(nodes.groups, find)) is None:
            return parts
        return [(rows & ~unusual, nodes) for rows, nodes in parts] + [(unusual, self.all_nodes)]

    def thinned(self, nodes: NodeBlock, block: Block) -> bool:
        return bool(nodes.weight.shape[1] < self.all_nodes.groups.sizes[block.groups].min())

    def _shared_parts(self) -> list[Part]:
        """The measured rows and the blank ones, with the nodes on which they all depend."""
        blank, nodes = self.rows.blank, self.fewer_nodes()
        parts = [] if blank.all() else [(~blank, nodes)]
        if blank.any():
            factor = self.prior.for_unseen_rows(nodes, self.design)
            parts.append((blank, nodes if factor is None else nodes.reweighted(factor)))
        return parts

    def _given_coefficients(self, nodes: NodeBlock, block: Block) -> Conditional:
        rows = self.rows.block(block, nodes.values.variances.dtype)
        update = conditional.unmeasured if np.isinf(rows.noise[0, 0, 0]) else conditional.measured
        return update(self.likelihood, nodes.values, rows)

    def given(self, nodes: NodeBlock, block: Block) -> Conditional:
        given = self._given_coefficients(nodes, block)
        design = block.take(self.rows.design)
        return conditional.integrated_over_coefficients(given, nodes.values, design)

    @cached
    def moments(self) -> Floats:
        plain = self.next_size is None and self.finite_moments is None
        quick = self.prior.quick_moments(self.all_nodes, self.rows) if plain else None
        return super().moments if quick is None else quick

    def log_joint(self, y: Floats) -> float:
        """Lemma 2: p(y | x) = p_U(y | x) m(w; v_w) / m(x; v). Blank rows add their own densities.

        The numerator gets nodes of its own, because those fitted to x miss a surprising y.
        """
        fitted = ~self.rows.blank
        if self.log_evidence is None or not fitted.any():
            return super().log_joint(y)
        total = (
            0.0 if np.isnan(y[~fitted]).all() else super().log_joint(np.where(fitted, np.nan, y))
        )
        if np.isnan(y[fitted]).all():
            return total
        rows, y, likelihood = self.rows.where(fitted), y[fitted], self.likelihood
        if self.next_size is not None:
            return total + self.log_evidence(likelihood.pooled(rows, y, self.next_size[fitted]))
        precisions = PRECISIONS if self.prior.sampled else [np.inf]
        try:
            limits = [self.log_evidence(likelihood.nearly_exact(rows, y, p)) for p in precisions]
        except AccuracyError as error:
            raise AccuracyError(UNSETTLED) from error
        if np.isfinite(limits).all() and np.ptp(limits) > np.sqrt(self.groups.count):
            raise AccuracyError(UNSETTLED)
        return total + limits[-1]

    def _each_group(self, rows: Ints) -> Iterator[list[tuple[Nodes, Ints]]]:
        """For each group, its measured and its blank `rows`, each with nodes that pair up.

        Blank rows may weight the nodes differently. The two sets of weights are then coupled, so
        that all the rows are at the same node as often as they can be.
        """
        groups, parts = self.groups.take(rows), self._shared_parts()
        for group in np.flatnonzero(groups.sizes):
            own = rows[groups.block(np.array([group])).flat]
            sets = [
                (nodes.take(nodes.of_group(group)), own[chosen[own]])
                for chosen, nodes in parts
                if chosen[own].any()
            ]
            if len(sets) > 1:
                weight, *places = coupled(sets[0][0].weight, sets[1][0].weight)
                sets = [
                    (replace(nodes.take(place), weight=weight), own)
                    for (nodes, own), place in zip(sets, places, strict=True)
                ]
            yield sets

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        draws = np.empty((count, len(self)))
        for sets in self._each_group(np.arange(len(self))) if count else []:
            weight = sets[0][0].weight
            chosen = generator.choice(weight.size, count, p=weight / weight.sum())
            error = generator.standard_normal((count, len(self.rows.design)))
            for all_nodes, rows in sets:
                nodes, node = _realised(all_nodes, chosen, error)
                for block in _blocks(rows, nodes.weight.size * nodes.values.kinds + count):
                    share, pair, _ = self._given_coefficients(nodes, block)
                    share = np.broadcast_to(share, pair[0].shape)[:, 0]
                    reached = share[:-1].cumsum(axis=0)[:, node]
                    kind = (generator.random(reached.shape[1:]) > reached).sum(axis=0)
                    component = kind * nodes.weight.size + node[:, None]
                    marginals = self.unmerged(nodes, block, share[:, None], pair)
                    draws[:, block.flat] = marginals.draw(component, generator)
        return draws

    def scenarios(self, units: Ints, count: int) -> Floats:
        """Evenly spaced nodes, in order of their variance, with mirror-image draws of β."""
        result = np.empty((3, MOST_RANKED, count, units.size))
        (sets,) = self._each_group(units)
        first = sets[0][0]
        order = np.argsort(
            self.design.guard.typical[:, first.groups.code[0]] @ first.values.variances
        )
        chosen = order[resample(first.weight[None, order] / first.weight.sum(), count)[0]]
        error = np.zeros((count, len(self.rows.design)))
        half = np.random.default_rng(0).standard_normal(error[1::2].shape)
        error[1::2], error[: 2 * len(half) : 2] = half, -half
        for all_nodes, rows in sets:
            nodes, node = _realised(all_nodes, chosen, error)
            for block in _blocks(rows, nodes.weight.size * nodes.values.kinds):
                normals = self._normals_at_each_node(nodes, block)
                result[..., np.searchsorted(units, block.indices)] = normals[:, :, node]
        return result

    def _normals_at_each_node(self, nodes: NodeBlock, block: Block) -> Floats:
        """(3, components, nodes, rows). Each row at each node is treated as a unit of its own."""
        share, pair, _ = self._given_coefficients(nodes, block)
        kinds, _, count, size = pair[0].shape
        share, first, second = (
            np.broadcast_to(array, pair[0].shape).reshape(kinds, -1) for array in (share, *pair)
        )
        factor = nodes.values.noise_factor
        factor = None if factor is None else factor[0].repeat(size, axis=1)
        marginals = self.marginals(np.tile(block.indices, count), share, (first, second), factor)
        return padded_normals(marginals).reshape(3, MOST_RANKED, count, size)

    def terms(self, weights: Floats) -> list[Components]:
        by_size = np.argsort(-np.abs(weights) * self.moments[1], kind="stable")
        used = by_size[weights[by_size] != 0]
        return [self._total(sets, weights) for sets in self._each_group(used)]

    def _total(self, sets: list[tuple[Nodes, Ints]], weights: Floats) -> Components:
        """One group's weighted sum. The rows of each set come with the most variable first."""
        weight, design = sets[0][0].weight, self.rows.design
        rest, leading = np.zeros((3, weight.size)), []
        # Given β the rows are independent. Its uncertainty is added once, through these loadings.
        loading = np.zeros((weight.size, len(design)))
        for all_nodes, rows in sets:
            nodes = all_nodes.as_block()
            on_coefficients = np.zeros_like(loading)
            for number, block in enumerate(_blocks(rows, weight.size * nodes.values.kinds)):
                share, pair, factor = self._given_coefficients(nodes, block)
                flat = self.unmerged(nodes, block, share, pair).components()
                shape = len(pair[0]), weight.size, -1
                parts = scaled(Components(*(a.reshape(shape) for a in flat)), weights[block.flat])
                if number == 0:
                    leading.append(parts)
                else:
                    rest += cumulants(parts).sum(axis=2)
                if factor is not None:
                    columns = (design[:, block.flat] * self.rows.scale[block.flat]).T
                    on_coefficients += (
                        (share * factor).sum(axis=0)[0] * weights[block.flat] @ columns
                    )
            if nodes.values.covariance is not None:
                roots = square_roots(all_nodes.values.covariance_matrices())
                loading += np.einsum("ka,kab->kb", on_coefficients, roots)
        rest[1] += (loading**2).sum(axis=1)
        terms = Components(*(np.concatenate(same, axis=2) for same in zip(*leading, strict=True)))
        return sum_given_nodes(Components(weight, *rest), terms)


def _realised(nodes: Nodes, chosen: Ints, error: Floats) -> tuple[NodeBlock, Ints]:
    """The chosen nodes with β drawn by standard normal `error`, and each choice's place in them."""
    if nodes.values.covariance is None:
        distinct, place = np.unique(chosen, return_inverse=True)
        return nodes.take(distinct).as_block(), place
    roots = square_roots(nodes.values.covariance_matrices())[chosen]
    drawn = replace(nodes, values=nodes.values._replace(covariance=None)).take(chosen)
    drawn.values.coefficients[:] += np.einsum("sab,sb->as", roots, error)
    return drawn.as_block(), np.arange(chosen.size)


def _blocks(rows: Ints, cost: int) -> Iterator[Block]:
    """One group's rows, as blocks."""
    step = max(VALUES_AT_ONCE // cost, MOST_CONVOLVED)
    for begin in range(0, rows.size, step):
        yield Block(np.zeros(1, dtype=np.intp), rows[None, begin : begin + step], 1.0)
