"""Fewer nodes for new rows, where there may be many such rows or the saved prior would be large.

A new row's measurement reweights the nodes, and an outlier picks ones that the table made all but
impossible. So the nodes that are kept must preserve the marginal density of each made-up row to a
small share of itself, however small it is. The row's posterior follows, by Tweedie's formula.
"""

from dataclasses import replace

import numpy as np

from shrinkcast.model.conditional import normalised
from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Nodes
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.recombination import recombine
from shrinkcast.numerics.threads import in_threads
from shrinkcast.priors.gaussian.far_nodes import Refittable, with_far_nodes
from shrinkcast.priors.gaussian.probes import FEWEST_FITTED

MOST_NUMBERS = 7_500
"""In one group's nodes. They take about 160 kB as text."""
MOST_GROUPS = 20
"""To extend a group's rule, or to thin a short one's, takes many times as long as fitting it."""
PROBES, BUNDLES, TOLERANCE = 400, 1000, 1e-4


def nodes_for_new_rows(nodes: Nodes, design: Design) -> Nodes:
    if isinstance(nodes, Refittable):
        nodes = with_far_nodes(nodes, design)
    numbers = 1 + sum(len(values) for values in nodes.values if values is not None)
    heavy = (nodes.groups.sizes * numbers > MOST_NUMBERS) & (design.count.size <= MOST_GROUPS)
    long, weight = (design.count >= FEWEST_FITTED) & (nodes.groups.sizes > 1), nodes.weight.copy()

    def thin(group: int) -> None:
        places = nodes.of_group(group)
        # The posterior of a long table is nearly normal, and few probes show all its shapes.
        probes = max(PROBES * FEWEST_FITTED // max(design.count[group], FEWEST_FITTED), 80)
        posteriors = _posteriors(nodes.take(places), design.guard.typical[:, group], probes)
        weight[places] *= _factors(posteriors)
        weight[places] *= nodes.weight[places].sum() / weight[places].sum()

    list(in_threads(thin, np.flatnonzero(heavy | long).tolist()))
    return replace(nodes, weight=weight).take(np.flatnonzero(weight))


def _factors(posteriors: Floats) -> Floats:
    """Mostly zeros. Too many nodes to choose among at once are first chosen in bundles."""
    factor, kept = np.ones(len(posteriors)), np.arange(len(posteriors))
    while True:
        bundle = np.arange(kept.size) * min(BUNDLES, kept.size) // kept.size
        starts = np.flatnonzero(np.diff(bundle, prepend=-1))
        sums = np.add.reduceat(posteriors[kept] * factor[kept, None], starts)
        # Under the average of the posteriors, a far node counts as much as the rows that need it.
        mass = sums.mean(axis=1)
        chosen, weight = recombine(mass, sums / mass[:, None], TOLERANCE)
        factor[kept] *= np.bincount(chosen, weight / mass[chosen], mass.size)[bundle]
        if kept.size <= BUNDLES or chosen.size == mass.size:
            return factor
        kept = np.flatnonzero(factor)


def _posteriors(nodes: Nodes, shape: Floats, count: int) -> Floats:
    """(nodes, probes): the weights after each made-up row, then as they are, and then as they count
    in an unseen unit's variance. Every new row has the typical `shape`."""
    values, weight = nodes.values, nodes.weight / nodes.weight.sum()
    generator = np.random.default_rng(0)
    z = generator.normal(0, 1.5, (len(values.coefficients), count))
    centre, spread = values.coefficients.T @ z, (shape @ values.variances)[:, None]
    variance = spread + np.zeros(count)
    if values.covariance is not None:
        variance += (values.covariance.T @ (z[:, None] * z).reshape(-1, count)).clip(0)
    # Most rows' noise is near their prior variance, but some are all but exact, or all noise.
    noise = np.exp(weight @ np.log(variance) + 1.5 * np.tan(generator.uniform(-1.4, 1.4, count)))
    # Twenty are of the median se, however small the prior variance is.
    noise[: count // 2 : count // 40] = 1
    variance += noise if values.noise_factor is None else values.noise_factor.T * noise
    sds = 3 * np.sinh(np.linspace(-4, 4, count))  # up to 80
    x = weight @ centre + sds * np.exp(weight @ np.log(variance) / 2)
    log_marginal = ((x - centre) ** 2 / variance + np.log(variance)) / -2
    logs = np.hstack([log_marginal, 0 * spread, np.log(spread)])
    return normalised(logs + np.log(weight)[:, None])[0]
