"""Fewer nodes for a long table, chosen to keep the posteriors of a few made-up rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.guard import GUARD
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import NodeBlock, Nodes
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.model.thinning import probed
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import ROWS_A_RUN, Block
from shrinkcast.numerics.recombination import herd
from shrinkcast.numerics.threads import in_threads

FEWEST_FITTED = 100
"""A smaller fit leaves the nodes too far apart for a few probes to speak for every row."""
PROBES, AS_IF_BLANK = 12, 1e30
REACH = 3
"""How many sds from the centre the probes lie, at most."""
TIGHTEST, LOOSEST, LONG_TABLE = 1e-6, 1e-4, 100_000
"""The errors allowed, in se, in a probe whose prior variance is known and in one where it could be
anything. A shorter table can afford more nodes, so the second is less there."""
TOLERANCE = 1e-4
"""That of every feature, once it is scaled."""
NODES_AT_ONCE = 10_000
UNUSUAL, SLIGHT = 40, 1e-3
"""A row's dependence on the nodes is unusual if it is over the first ÷ the rows, and the second."""


def thin_large_groups(likelihood: Likelihood, nodes: Nodes, design: Design) -> Nodes:
    large = (design.count >= FEWEST_FITTED) & (nodes.groups.sizes > 1)
    if not large.any():
        return nodes
    weight, places = nodes.weight.copy(), np.flatnonzero(large[nodes.groups.code])
    groups = nodes.groups.take(places)

    def thin(batch: Ints) -> None:
        block = nodes.block(batch)
        total = block.weight.sum(axis=1, keepdims=True)
        block = block._replace(weight=block.weight / total)
        probes, allowed = _probes(block, design, batch)
        features = probed(likelihood, block.values, block.weight, probes, 1, TOLERANCE / allowed)
        features -= features @ block.weight[..., None]

        def products(own: Ints, node: Ints) -> Floats:
            chosen = np.zeros((batch.size, 1, features.shape[1]))
            chosen[own, 0] = features[own, :, node]
            return (chosen @ features)[own, 0]

        kept = total * herd(block.weight, (features**2).sum(axis=1), products, TOLERANCE)
        real = block.weight > 0
        weight[groups.block(batch).take(places)[real]] = kept[real]

    list(in_threads(thin, groups.batches(1, NODES_AT_ONCE)))
    return replace(nodes, weight=weight).take(np.flatnonzero(weight))


def unusual(nodes: Nodes, thinned: Bools, rows: StandardisedRows, design: Design) -> Bools:
    """The rows that depend on the nodes far more than the probes do, and so need them all.

    With t the variance of a row's x, its dependence is (1 + x²/4t) Var(t)/t². That is its share of
    the information on the variances, so it sums to about 5, and only a few rows can have much.
    """
    groups, factor = nodes.groups, nodes.values.noise_factor
    factor = np.ones(nodes.weight.size) if factor is None else factor
    values = np.vstack([factor, nodes.values.variances])
    weight = nodes.weight / groups.sum(nodes.weight)[groups.code]
    means = np.array([groups.sum(weight * own) for own in values]).T[:, None]
    covariance = groups.gram(values - means[groups.code, 0].T, weight)
    most = np.where(thinned, np.maximum(UNUSUAL / design.count.clip(1), SLIGHT), np.inf)
    found = np.zeros(rows.x.size, bool)

    def look(block: Block) -> None:
        own, noise = block.groups, block.take(rows.noise[None])
        loadings = np.concatenate([noise.clip(0, AS_IF_BLANK), block.take(rows.shape)], axis=1)
        total = (means[own] @ loadings)[:, 0] + 1e-100
        doubt = (covariance[own] @ loadings * loadings).sum(axis=1)
        square = block.take(rows.x) ** 2 / total
        dependent = doubt * (1 + square / 4) > most[own, None] * total**2
        # Where the prior variance could be anything, a row just beyond the probes is at risk too.
        vague = 10 * doubt > (means[own, :, 1:] @ loadings[:, 1:])[:, 0] ** 2
        dependent |= vague & (square > (REACH + 0.5) ** 2) & thinned[own, None]
        found[block.flat] = (dependent & (noise[:, 0] < np.inf)).ravel()

    list(in_threads(look, rows.groups.blocks(1, ROWS_A_RUN)))
    return found


def _probes(nodes: NodeBlock, design: Design, groups: Ints) -> tuple[RowBlock, Floats]:
    """Rows over the whole range of precision, and a blank one; and the error that each is allowed,
    in its own sds."""
    guard, values, weight = design.guard, nodes.values, nodes.weight[:, None]
    least, most = np.log(guard.noise_range[:, groups, None])
    # The prior variance changes fastest just under the largest variance, so probes crowd there.
    steps = np.linspace(0, 1, PROBES + int((most - least).max() / 3)) ** 1.5
    ratios = guard.ratio_range[: 1 if guard.proportional else 2, groups, None]
    noise = np.exp(most - (most - least) * steps) + 0 * ratios
    d = np.minimum(noise / ratios / guard.largest_reduction[groups, None], 1)
    noise = np.hstack([*noise, np.full((groups.size, 1), AS_IF_BLANK)])[:, None]
    d = np.hstack([*d, guard.typical[GUARD, groups, None]])
    shape, each = np.stack([d, 1 - d], axis=1), np.arange(d.shape[1])
    z = np.cos(np.outer(np.arange(values.coefficients.shape[1]), 1 + each)) + 0 * noise
    variance = values.variances.mT @ shape
    mean = weight @ variance
    residual = REACH * np.cos(2.4 * each) * np.sqrt(noise + mean) * (noise < AS_IF_BLANK)
    x = weight @ values.coefficients.mT @ z + residual
    doubt = weight @ (variance / np.maximum(mean, 1e-300) - 1) ** 2
    se_in_sds = np.where(noise < AS_IF_BLANK, np.sqrt(1 + noise / np.maximum(mean, noise / 99)), 1)
    loosest = LOOSEST * np.sqrt(np.minimum(design.count[groups, None, None] / LONG_TABLE, 1))
    allowed = np.clip(2 * LOOSEST * doubt, TIGHTEST, loosest) * se_in_sds
    return RowBlock(x, noise, x, x, shape, z, z[:, :0], z[:, :0]), allowed.mT
