"""How many nodes a group needs, and which of the sampled points become them.

The more rows there are, the less a row's answer differs from one node to the next, and the
more each node costs. So a short table keeps hundreds of nodes, and a long one about ten.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.nodes import Nodes
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.importance import Sample
from shrinkcast.numerics.thinning import thin
from shrinkcast.numerics.weights import by_priority, calibrated
from shrinkcast.priors.adaptive.family import COEFFICIENTS, COMPONENTS, SHIFT, SPREAD
from shrinkcast.priors.adaptive.likelihood import COUNT, DESIGN, NOISE, X, shrinkage
from shrinkcast.priors.adaptive.search import Located

MOST_NODES = 300
WORK_A_COLUMN = 25_000
"""Rows × nodes. The error that thinning adds to a mean goes as √(columns / work)."""
RECOMBINED_FROM = 1500
"""Rows. From here on, choosing a few nodes with care is quicker than using them all."""
PROBES, PROBE_TOLERANCE = 24, 0.012


def effective_wanted(rows: Ints) -> Floats:
    """The effective sample size to reach."""
    return MOST_NODES * np.clip(3000 / rows, 1 / 9, 1) ** 0.5


def nodes_from(sample: Sample, found: Located, sizes: Ints) -> Nodes:
    """The sample, thinned and calibrated. `sizes` counts the rows of every group."""
    target, problems = found.target, sample.problems
    groups = target.groups[problems]
    long = sizes[groups] >= RECOMBINED_FROM
    wanted = np.minimum(WORK_A_COLUMN * (target.rank + 3) // sizes[groups], MOST_NODES)
    chosen, weight = by_priority(sample.weight, np.where(long, MOST_NODES, wanted))
    points = np.take_along_axis(sample.points, chosen[:, None], axis=2).astype(float)
    values = target.parameters(problems, points)
    controls = _controls(target.scores(problems, values), values[:, COEFFICIENTS], weight)
    weight = calibrated(weight, controls)
    for at in np.flatnonzero(long):
        weight[at] = _recombined(weight[at], controls[at], values[at], target.table[problems[at]])

    values, weight = _with_mirror_images(values.mT, weight, target.symmetric[problems])
    used = weight > 0
    return Nodes(
        Groups(groups.repeat(used.sum(axis=1)), sizes.size),
        weight[used],
        values[used, SPREAD],
        found.frame.coefficients(groups, values[..., COEFFICIENTS])[used],
        components=values[used, COMPONENTS].reshape(-1, 3, 3),
    )


def _controls(scores: Floats, beta: Floats, weight: Floats) -> Floats:
    """Functions whose posterior mean is zero, by integration by parts.

    Holding them to that fixes the overall shrinkage, the centre, and the centre's variance,
    which is where most of a sample's error lies.
    """
    centred = beta - beta @ weight[:, :, None]
    return np.hstack([scores, 1 + centred * scores[:, 3:]])


def _recombined(weight: Floats, controls: Floats, values: Floats, table: Floats) -> Floats:
    """One group's weights, mostly zero, that keep the controls and a few rows' posteriors."""
    features = np.vstack([controls, controls[:2].sum(axis=0) ** 2])
    features /= np.sqrt(features**2 @ weight + 1e-300)[:, None]
    features = np.vstack([features, _probe_features(_probes(table), values, weight)])
    kept, kept_weight = thin(weight, features.T, PROBE_TOLERANCE)
    return np.bincount(kept, kept_weight, weight.size).astype(float)


def _probes(table: Floats) -> Floats:
    """Rows from the whole range of x, and those on which the coefficients lean most."""
    table = table[:, table[COUNT] > 0]
    by_x = np.argsort(table[X] / np.sqrt(1 + table[NOISE]), kind="stable")
    leverage = (table[DESIGN] ** 2).sum(axis=0) / table[COUNT].sum()
    leaning = np.argsort(-leverage, kind="stable")[:PROBES]
    spaced = by_x[np.linspace(0, by_x.size - 1, PROBES).round().astype(np.intp)]
    return table[:, np.append(spaced, leaning[leverage[leaning] > 0.02])]


def _probe_features(probes: Floats, values: Floats, weight: Floats) -> Floats:
    """Each probe's mean, in its se, and the mass beyond two sds on either side, at each node."""
    share, moved, variance = (a[:, 0] for a in shrinkage(probes[None], values[None]))
    moved -= ((share * moved).sum(axis=0) @ weight)[:, None]
    sd = np.sqrt((share * (variance + moved**2)).sum(axis=0) @ weight)[:, None]
    tails = [ndtr((side * moved - 2 * sd) / np.sqrt(variance)) for side in (-1, 1)]
    features = moved / np.sqrt(probes[NOISE, :, None]), *tails
    return np.vstack([(share * feature).sum(axis=0) for feature in features])


def _with_mirror_images(values: Floats, weight: Floats, symmetric: Bools) -> tuple[Floats, Floats]:
    """A symmetric table gets exactly symmetric answers."""
    if not symmetric.any():
        return values, weight
    mirrored, half = values.copy(), weight * symmetric[:, None] / 2
    mirrored[..., SHIFT] *= -1
    mirrored[..., COEFFICIENTS] *= -1
    return np.hstack([values, mirrored]), np.hstack([weight - half, half])
