"""Made-up rows whose posteriors stand for those of a large group when its nodes are thinned."""

from dataclasses import replace

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.guard import GUARD
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.standardised import RowBlock
from shrinkcast.model.thinning import thinned

PROBES = 12
TOLERANCE_A_ROW, LOOSEST = 5e-11, 1e-5
"""Each node costs more in a long table, and the probes limit the accuracy there anyway."""
MOST_WORK = 60_000
"""In rows × nodes. Below this, using every node is quicker than choosing among them."""
FEWEST_FITTED = 100
"""A smaller fit leaves the nodes too far apart for a few probes to speak for every row."""
AS_IF_BLANK = 1e30


def thin_large_groups(likelihood: Likelihood, nodes: Nodes, design: Design) -> Nodes:
    weight, sizes = nodes.weight.copy(), nodes.groups.sizes
    large = (design.rows * sizes > MOST_WORK) & (design.count >= FEWEST_FITTED) & (sizes > 1)
    for group in np.flatnonzero(large).tolist():
        own = nodes.take(places := nodes.of_group(group))
        tolerance = min(TOLERANCE_A_ROW * max(design.count[group], 1000), LOOSEST)
        probes = _probes(own, design, group)
        weight[places] = thinned(likelihood, own.values, own.weight, probes, tolerance)
    return replace(nodes, weight=weight).take(np.flatnonzero(weight))


def _probes(nodes: Nodes, design: Design, group: int) -> RowBlock:
    """Rows over the whole range of precision, within two sd of the centre, and a blank one."""
    guard, weight = design.guard, nodes.weight / nodes.weight.sum()
    least, most = np.log(guard.noise_range[:, group])
    # The prior variance changes fastest just under the largest variance, so probes crowd there.
    steps = np.linspace(0, 1, PROBES + int((most - least) / 3))
    noise = np.exp(most - (most - least) * steps**1.5)
    ratios = guard.ratio_range[: 1 if guard.proportional else 2, group]
    d = np.minimum(np.outer(1 / ratios, noise).ravel() / guard.largest_reduction[group], 1)
    noise = np.concatenate([noise] * ratios.size + [[AS_IF_BLANK]])
    d = np.append(d, guard.typical[GUARD, group])
    shape, each = np.array([d, 1 - d]), np.arange(d.size)
    z = np.cos(np.outer(np.arange(len(nodes.values.coefficients)), 1 + each))
    residual = 2 * np.cos(2.4 * each) * np.sqrt(noise + weight @ nodes.values.variances.T @ shape)
    residual[-1] = 0
    x = weight @ nodes.values.coefficients.T @ z + residual
    rows = RowBlock(x[None], noise[None], x[None], x[None], shape, z, z[:0], z[:0])
    return rows.map(lambda array: array[None])
