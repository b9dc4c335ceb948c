"""Units with measurements that the nodes were not fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.independent import draw_components
from shrinkcast.distributions.marginals import Components
from shrinkcast.distributions.sums import independent_terms
from shrinkcast.model import conditional
from shrinkcast.model.conditional import Conditional
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.node_mixture import NOISY, NodeMixture, Part
from shrinkcast.model.nodes import NodeBlock, Nodes
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memo import cached

LIGHT = 1e-5


@dataclass(repr=False, eq=False, kw_only=True)
class NewUnits(NodeMixture):
    """Each unit is as if it alone were added to the fit, so its measurement reweights the nodes.

    The units are then independent of each other.
    """

    nodes: Nodes
    earlier: StandardisedRows | None = None
    """The units' rows of the fit, if they had any. The new rows are on the same scale."""

    def parts(self) -> list[Part]:
        """Nodes that are there for surprising rows are left out for the others.

        Those are not noisy, and are within two sds of the heaviest node's widest component. They
        cannot make a light node much likelier, and so it moves them by under 10⁻⁴ sd.
        """
        nodes, rows, everyone = self.nodes, self.rows, np.ones(len(self), dtype=bool)
        groups, light = nodes.groups, nodes.weight < LIGHT
        light &= (groups.sum(nodes.weight * light) < 3 * LIGHT)[groups.code]
        if not self.merge or len(rows.counts) or not light.any():
            return [(everyone, nodes)]
        places = np.flatnonzero(nodes.weight == groups.max(nodes.weight)[groups.code])
        heaviest = np.zeros(groups.count, dtype=np.intp)
        heaviest[groups.code[places]] = places
        own = rows.groups.broadcast(heaviest)
        centre = (nodes.values.coefficients[:, own] * rows.design).sum(axis=0)
        values = nodes.values
        width = 0 if values.extra is None else values.extra[:, own].max(axis=0)
        usual = self.single_precision & (rows.noise <= NOISY)
        usual &= (rows.x - centre) ** 2 < 4 * (width + rows.noise)
        return [(usual, nodes.take(np.flatnonzero(~light))), (~usual, nodes)]

    @cached
    def single_precision(self) -> Bools:
        return super().single_precision & (self.earlier is None)

    def given(self, nodes: NodeBlock, block: Block) -> Conditional:
        likelihood, values, precision = self.likelihood, nodes.values, nodes.values.variances.dtype
        rows = self.rows.block(block, precision)
        weight = nodes.weight[..., None].astype(precision)
        if self.earlier is None and values.covariance is None:
            share = 1.0 if values.share is None else conditional.per_kind(values.share)
            logs, pair, _ = likelihood.given(values, rows, weighed=True)
            assert logs is not None
        else:
            earlier = rows if self.earlier is None else self.earlier.block(block, precision)
            update = conditional.unmeasured if self.earlier is None else conditional.measured
            before = update(likelihood, values, earlier)
            share, prior, _ = conditional.integrated_over_coefficients(before, values, rows.design)
            scaled = conditional.with_noise_factor(values, rows)
            logs, pair = likelihood.log_marginal(scaled, prior), likelihood.updated(scaled, prior)
        with np.errstate(divide="ignore"):
            logs += np.log(share * weight * self._rarity_of_excess(nodes, block, rows))
        posterior = conditional.normalised(logs, (0, 2))[0]
        posterior *= 1 / np.maximum(weight, np.finfo(precision).tiny)
        return Conditional(posterior, pair, None)

    def _rarity_of_excess(self, nodes: NodeBlock, block: Block, rows: RowBlock) -> Floats | float:
        """The prior chance that noisy rows are more spread falls as 1/max se, with this row's."""
        guard = self.design.guard
        if guard.kind != "estimates" or self.earlier is not None:
            return 1.0
        noisiest = guard.noise_range[1, block.groups, None, None].astype(rows.noise.dtype)
        if (rows.noise <= noisiest).all():
            return 1.0
        ratio = np.sqrt(np.minimum(noisiest / rows.noise, 1))
        return np.where(nodes.values.variances[:, EXCESS, :, None] > 0, ratio, 1)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        draws = np.empty((count, len(self)))
        for rows, marginals in self.blocks():
            chosen = draw_components(marginals.components().weight, count, generator)
            draws[:, rows] = marginals.draw(chosen, generator)
        return draws

    def terms(self, weights: Floats) -> list[Components]:
        terms, index = [], np.arange(len(self))
        for rows, marginals in self.blocks():
            is_padding = np.append(False, np.diff(index[rows]) == 0)
            terms += independent_terms(marginals.components(), weights[rows] * ~is_padding)
        return terms
