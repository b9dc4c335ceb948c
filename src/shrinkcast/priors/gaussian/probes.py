"""Thin a large group's nodes, by matching the posteriors of a few made-up units."""

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.nodes import Nodes, Units, condition, leverage
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.thinning import thin
from shrinkcast.priors.scaling import Scaling

PROBES = 12
TAILS = (-2.6, -1.2, 0.6, 2.0)
"""Where each probe's distribution function is matched, in sds from its mean."""
TOLERANCE_A_ROW, LOOSEST = 5e-11, 1e-5
"""Each node costs more in a long table, and the probes limit the accuracy there anyway."""
MOST_WORK = 250_000
"""In rows × nodes. Below this, using every node is quicker than choosing among them."""
FEWEST_FITTED = 100
"""A smaller fit leaves the nodes too far apart for a few probes to speak for every unit."""


def thin_large_groups(nodes: Nodes, scaling: Scaling, rows: Ints) -> Nodes:
    """Thin the groups for which it pays, given how many `rows` each has to answer for."""
    large = rows * nodes.groups.sizes > MOST_WORK
    large &= (nodes.groups.sizes > 1) & (scaling.count >= FEWEST_FITTED)
    if not large.any():
        return nodes
    parts = [] if large.all() else [nodes.take(np.flatnonzero(~large[nodes.groups.code]))]
    for group in np.flatnonzero(large).tolist():
        own = nodes.of(np.array([group]))
        features = _features(own, _probes(own, scaling, group))
        tolerance = min(TOLERANCE_A_ROW * max(scaling.count[group], 1000), LOOSEST)
        kept, weight = thin(own.weight[0], features, tolerance)
        part = nodes.take(np.flatnonzero(nodes.groups.code == group)[kept])
        part.weight[:] = weight
        parts.append(part)
    return Nodes.join(parts)


def _probes(nodes: Nodes, scaling: Scaling, group: int) -> Units:
    """Units over the whole range of precision, within two sd of the centre, and a blank one."""
    least, most = np.log(scaling.noise_range[:, group])
    # The prior variance changes fastest just under the largest variance, so probes crowd there.
    steps = np.linspace(0, 1, PROBES + int((most - least) / 3))
    noise = np.exp(most - (most - least) * steps**1.5)
    ratios = scaling.ratio_range[: 1 if scaling.proportional else 2, group]
    d = np.minimum(np.outer(1 / ratios, noise).ravel() / scaling.largest_gap[group], 1)
    noise = np.concatenate([noise] * ratios.size + [[np.inf]])
    d = np.concatenate([d, scaling.typical_d[[group]]])
    shape, each = np.array([d, 1 - d]), np.arange(d.size)
    design = np.cos(np.outer(np.arange(nodes.coefficients.shape[2]), 1 + each))
    x = 2 * np.cos(2.4 * each) * np.sqrt(noise + nodes.weight[0] @ nodes.spread[0] @ shape)
    x[-1] = 0
    return Units(Groups(0 * each, 1), x, noise, shape, design, x, x)


def _features(nodes: Nodes, probes: Units) -> Floats:
    block = Block(np.zeros(1, dtype=np.intp), slice(None), 1.0)
    _, mean, variance, pull = condition(nodes, probes, block)
    variance = (variance + pull**2 * leverage(nodes, block.take(probes.design)))[0, :, 0]
    mean = mean[0, :, 0] - nodes.weight[0] @ mean[0, :, 0]
    squares = variance + mean**2
    sd = np.sqrt(nodes.weight[0] @ squares)
    reached = [ndtr((z * sd - mean) / np.sqrt(variance)) for z in TAILS]
    return np.hstack([mean / sd, squares / sd**2, *reached])
