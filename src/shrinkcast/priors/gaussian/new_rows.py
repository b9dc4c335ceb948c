"""Fewer nodes for new rows, where a short table has so many that its saved prior would be large.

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

MOST_NUMBERS = 7_500
"""In one group's nodes. They take about 160 kB as text."""
MOST_GROUPS = 20
"""Thinning a group takes many times as long as fitting it."""
PROBES, BUNDLES, TOLERANCE = 400, 1000, 1e-4


def thin_for_new_rows(nodes: Nodes, design: Design) -> Nodes:
    numbers = 1 + sum(len(values) for values in nodes.values if values is not None)
    large = np.flatnonzero(nodes.groups.sizes * numbers > MOST_NUMBERS)
    if not large.size or design.count.size > MOST_GROUPS:
        return nodes
    weight = nodes.weight.copy()
    for group in large:
        places = nodes.of_group(group)
        posteriors = _posteriors(nodes.take(places), design.guard.typical[:, group])
        weight[places] *= _factors(posteriors)
        weight[places] *= nodes.weight[places].sum() / weight[places].sum()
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


def _posteriors(nodes: Nodes, shape: Floats) -> Floats:
    """(nodes, probes): the weights after each made-up row, then as they are, and then as they count
    in an unseen unit's variance. Every new row has the typical `shape`."""
    values, weight = nodes.values, nodes.weight / nodes.weight.sum()
    generator = np.random.default_rng(0)
    z = generator.normal(0, 1.5, (len(values.coefficients), PROBES))
    centre, spread = values.coefficients.T @ z, (shape @ values.variances)[:, None]
    variance = spread + np.zeros(PROBES)
    if values.covariance is not None:
        variance += (values.covariance.T @ (z[:, None] * z).reshape(-1, PROBES)).clip(0)
    # Most rows' noise is near their prior variance, but some are all but exact, or all noise.
    noise = np.exp(weight @ np.log(variance) + 1.5 * np.tan(generator.uniform(-1.4, 1.4, PROBES)))
    variance += noise if values.noise_factor is None else values.noise_factor.T * noise
    sds = 3 * np.sinh(np.linspace(-4, 4, PROBES))  # up to 80
    x = weight @ centre + sds * np.exp(weight @ np.log(variance) / 2)
    log_marginal = ((x - centre) ** 2 / variance + np.log(variance)) / -2
    logs = np.hstack([log_marginal, 0 * spread, np.log(spread)])
    return normalised(logs + np.log(weight)[:, None])[0]
