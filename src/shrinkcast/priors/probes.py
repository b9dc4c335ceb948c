"""Thin a large group's nodes, by matching the posteriors of a few made-up units."""

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.nodes import Nodes, Units, condition, leverage
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.thinning import thin
from shrinkcast.priors.scaling import Scaling

TOLERANCE = 3e-8
FEW_ENOUGH = 70


def thin_large_groups(nodes: Nodes, scaling: Scaling, most_work: int) -> Nodes:
    """Thin the groups with over `most_work` rows × nodes, keeping each probe's summaries."""
    large = (scaling.rows * nodes.groups.sizes > most_work) & (nodes.groups.sizes > FEW_ENOUGH)
    if not large.any():
        return nodes
    parts = [nodes.take(np.flatnonzero(~large[nodes.groups.code]))]
    for group in np.flatnonzero(large).tolist():
        own = nodes.of(np.array([group]))
        features = _features(own, _probes(own, scaling, group))
        kept, weight = thin(own.weight[0], features, TOLERANCE)
        part = nodes.take(np.flatnonzero(nodes.groups.code == group)[kept])
        part.weight[:] = weight
        parts.append(part)
    return Nodes.join(parts)


def _probes(nodes: Nodes, scaling: Scaling, group: int) -> Units:
    """Units over the whole range of precision, two sd from the centre, and a blank one."""
    least, most = np.log(scaling.noise_range[:, group])
    noise = np.exp(np.linspace(least, most, 6 + int((most - least) / 3)))
    ratios = np.unique(scaling.ratio_range[:, group].round(6))
    d = np.minimum(np.outer(1 / ratios, noise).ravel() / scaling.largest_gap[group], 1)
    noise = np.append(np.resize(noise, d.size), np.inf)
    d = np.append(d, scaling.typical_d[group])
    shape = np.array([d, 1 - d])
    design = np.cos(np.outer(np.arange(nodes.coefficients.shape[2]), 1 + np.arange(d.size)))
    x = 2 * np.sqrt(noise + nodes.weight[0] @ nodes.spread[0] @ shape) * (-1) ** np.arange(d.size)
    x[-1] = 0
    return Units(Groups(np.zeros(d.size, dtype=np.intp), 1), x, noise, shape, design, x, x)


def _features(nodes: Nodes, probes: Units) -> Floats:
    block = Block(np.zeros(1, dtype=np.intp), slice(None), 1.0)
    share, mean, variance, pull = condition(nodes, probes, block)
    variance = variance + pull**2 * leverage(nodes, block.take(probes.design))
    weight = nodes.weight[:, :, None, None] * share
    mean = mean - (weight * mean).sum(axis=(1, 2), keepdims=True)
    squares = variance + mean**2
    sd = np.sqrt((weight * squares).sum(axis=(1, 2), keepdims=True))
    tails = [ndtr((z * sd - mean) / np.sqrt(variance)) for z in (-2.5, 1)]
    return np.hstack([(share * f).sum(axis=2)[0] for f in (mean / sd, squares / sd**2, *tails)])
