"""The rows to choose among, each with its data, its threshold and a short form of its prior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.mapped import Mapped
from shrinkcast.distributions.products import Product
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.model.components import centres_and_variances
from shrinkcast.model.conditional import leverage, per_kind
from shrinkcast.model.design import WIDEST_RATIO
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.node_mixture import NodeMixture
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.structure.joint import Shared
from shrinkcast.numerics.arrays import Floats, Ints

MOST_LEVERAGE, MODE_STEPS = 0.9, 4
LINK_OF_END = 30.0
"""A rate this far out on the link scale stands for a threshold of exactly 0 or 1."""


@dataclass(frozen=True)
class Candidates:
    """Everything is on the standardised scale of the first of the `measurements`."""

    places: Ints
    """Where the rows are in their chunk."""
    measurements: list[StandardisedRows]
    """A unit that `predict` knows has two."""
    threshold: Floats
    prior: Floats
    """(3, kinds, rows): the shares, centres and variances that the other rows imply. The shares
    are 0 for a row whose group was not fitted."""

    def take(self, rows: Ints) -> Candidates:
        measurements = [each.take(rows) for each in self.measurements]
        return Candidates(
            self.places[rows], measurements, self.threshold[rows], self.prior[..., rows]
        )


def candidates_in(part: ChunkPosterior, threshold: Floats) -> Iterator[Candidates]:
    """A chunk's rows in a few sets, without those whose threshold no true value can be at."""
    model, everyone = part.model, np.arange(threshold.size)
    with np.errstate(divide="ignore", invalid="ignore"):
        pieces = list(_on_model_scale(part.posterior, everyone, threshold))
    for joint, places, level in pieces:
        if (top := model.likelihood.greatest(None)) is not None:
            with np.errstate(divide="ignore"):
                level = (np.log(level) - np.log1p(-level / top)).clip(-LINK_OF_END, LINK_OF_END)
        if placed := isinstance(joint, NodeMixture):
            measurements = [getattr(joint, "earlier", None), joint.rows]
        else:
            measurements = [
                rows and model.likelihood.standardise(model.design, rows, fitted).take(places)
                for rows in (part.earlier, part.rows)
                for fitted in [part.rows.measured & (not part.new)]
            ]
        first, *later = (each for each in measurements if each is not None)
        prior = np.array([0.0, 0.0, 1.0])[:, None, None] * np.ones(places.size)
        if model.nodes is not None and (placed or not (model.effects or model.saved_effects)):
            prior = _prior_from_others(model, first, fitted=not part.new)
        # The variance of the location is now in the prior, and no other component has it.
        first = replace(first, location_variance=first.location_variance[:0])
        level = (level - first.location) / first.scale
        own = Candidates(places, [first, *later], level, prior)
        usable = (np.abs(level) < WIDEST_RATIO) & np.isfinite(prior.sum(axis=(0, 1)))
        yield own if usable.all() else own.take(np.flatnonzero(usable))


def _on_model_scale(
    joint: Joint, places: Ints, threshold: Floats
) -> Iterator[tuple[Joint, Ints, Floats]]:
    """The parts that a distribution is built on, each with its rows and their thresholds."""
    if isinstance(joint, Mapped):
        yield from _on_model_scale(joint.base, places, joint.transform.forward(threshold))
    elif isinstance(joint, Product):
        yield from _on_model_scale(joint.log_sizes, places, joint.log_size_for(threshold))
    elif isinstance(joint, Shared):
        yield from _on_model_scale(joint.truth, places, threshold)
    elif isinstance(joint, Stacked):
        for rows, part in joint.parts:
            yield from _on_model_scale(part, places[rows], threshold[rows])
    else:
        yield joint, places, threshold


def _prior_from_others(model: FittedPrior, rows: StandardisedRows, fitted: bool) -> Floats:
    """The prior at the average node. A `fitted` row's own pull on its centre is taken out, as in
    a deleted residual, since many covariates would otherwise seem to predict pure noise."""
    average = _average_node(model.fewer_nodes() if fitted else model.nodes_for_unseen)
    by_group = average.map(lambda array: array.T[..., None])
    prior = np.empty((3, average.kinds, rows.x.size))
    for block in rows.groups.blocks(len(rows.design) ** 2):
        values, own = by_group.map(itemgetter(block.groups)), rows.block(block)
        centre, variance = centres_and_variances(values, own)
        doubt = leverage(values, own.design) if len(rows.design) else np.zeros(1)
        pull = np.minimum(fitted * doubt / (variance[0] + own.noise), MOST_LEVERAGE)
        centre = centre - pull / (1 - pull) * (own.x - centre[0])
        shrunk = model.shrunk[block.groups, None, None]
        share = shrunk * (1.0 if values.share is None else per_kind(values.share))
        found = np.array(np.broadcast_arrays(share, centre, variance + doubt / (1 - pull) + 1e-30))
        prior[..., block.flat] = found.reshape(3, average.kinds, -1)
    return prior


def _average_node(nodes: Nodes) -> Hyperparameters:
    """One node a group, whose β has the covariance of them all.

    Variances are averaged as standard deviations, since their posteriors have long tails.
    """
    groups, values, everywhere = nodes.groups, nodes.values, nodes
    # The bulk and the slab can swap places, so only the nodes around one mode are averaged.
    for _ in range(MODE_STEPS):
        apart = nodes.level - groups.sum(nodes.weight * nodes.level)[groups.code]
        nodes = everywhere.reweighted((1 + apart**2 / (1 + values.variances.sum(axis=0))) ** -4)

    def mean(array: Floats) -> Floats:
        sums = [groups.sum(nodes.weight * row) for row in array]
        return np.reshape(sums, (len(array), groups.count))

    average = values.map(mean)
    apart = values.coefficients - average.coefficients[:, groups.code]
    covariance = groups.gram(apart, nodes.weight).reshape(groups.count, -1).T
    return average._replace(
        variances=mean(np.sqrt(values.variances)) ** 2,
        extra=None if values.extra is None else mean(np.sqrt(values.extra)) ** 2,
        covariance=covariance + (0 if average.covariance is None else average.covariance),
    )
