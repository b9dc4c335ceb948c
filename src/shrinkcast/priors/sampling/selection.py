"""How many nodes a group needs, and which of the sampled points become them.

The more evidence there is, the less a row's answer differs from one node to the next, and the
more each node costs. So a short table keeps hundreds of nodes, and a long one about ten.
"""

from __future__ import annotations

from dataclasses import replace
from operator import itemgetter

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.merging import RESOLUTION
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.model.standardised import RowBlock
from shrinkcast.model.thinning import thinned
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.importance import Sample
from shrinkcast.numerics.weights import POINTS_A_CONTROL, calibrated, subsample
from shrinkcast.priors.sampling.posterior import HyperparameterPosterior
from shrinkcast.priors.sampling.search import Located
from shrinkcast.priors.sampling.table import Table

USUAL_SIZE = 300
SPARE_WORK, FEWEST_EFFECTIVE, MOST_EFFECTIVE = 60_000, 100, 3000
"""Distinct rows × effective size for a long table, and the limits of that size."""
FEWEST_POINTS = 12
"""Those kept of an unlikely branch."""
WORK_A_COLUMN = 25_000
"""Rows × nodes. The error that subsampling adds to a mean goes as √(columns / work)."""
THINNED_FROM = 1500
"""Rows. From here on, choosing a few nodes with care is quicker than using a subsample."""
PROBES_BY_X, PROBES_BY_NOISE, PROBES_BY_LEVERAGE = 20, 4, 24
PROBE_TOLERANCE = 0.02
EXCESS_BRANCH, TRADED_BRANCH, TAIL_BRANCH = 1, 2, 4
"""Bit flags for nodes that are never merged with others: those at which noisy rows are more spread,
those at which two clusters have swapped the roles of bulk and slab, and those of the far tail."""


def effective_sizes(posterior: HyperparameterPosterior, design: Design) -> Ints:
    """The effective sample size for each group, which is also the most nodes that it keeps.

    A long table with few distinct rows, such as one of rare events, says little about the
    hyperparameters and costs little to sample. It gets more points, which are then thinned.
    """
    distinct = np.count_nonzero(posterior.table.multiplicity, axis=1)
    cheap = np.clip(SPARE_WORK // distinct, FEWEST_EFFECTIVE, MOST_EFFECTIVE)
    return np.where(design.count[posterior.groups] >= THINNED_FROM, cheap, USUAL_SIZE)


def nodes_from(sample: Sample, probability: Floats, found: Located, design: Design) -> Nodes:
    """The sample's problems, each with its `probability` of being its group's true branch."""
    posterior, problems = found.posterior, sample.problems
    owners = posterior.owners(problems)
    groups = posterior.groups[owners]
    rows, table = design.count[groups], posterior.table
    evidence = np.vecdot(table.multiplicity, table.likelihood.evidence(table.rows)[:, 0])[owners]
    worth = np.rint(evidence).clip(1, rows)
    affordable = np.minimum(WORK_A_COLUMN * (posterior.rank + 3) // worth, USUAL_SIZE)
    to_thin = rows >= THINNED_FROM
    wanted = np.where(to_thin, effective_sizes(posterior, design)[owners], affordable)
    own_part = np.ceil(wanted * probability.round(1)).clip(FEWEST_POINTS).astype(np.intp)
    chosen, weight = subsample(sample.weight, own_part)
    points = np.take_along_axis(sample.points, chosen[:, None], axis=2).astype(float)
    values = posterior.hyperparameters(problems, points)
    if own_part.max() >= POINTS_A_CONTROL * (2 + 2 * posterior.rank):
        weight = calibrated(weight, _controls(posterior.scores(problems, values), values, weight))
    values, weight = _with_mirror_images(values, weight, posterior.hyperprior.symmetric[owners])
    branch = _branches(values, weight)
    for at in np.flatnonzero(to_thin & (own_part > FEWEST_POINTS)):
        probes, own = _probes(posterior.table, owners[at]), values.map(itemgetter(at))
        own = own._replace(variances=own.variances + RESOLUTION)
        # A larger sample is thinned in parts, so that it leaves more nodes and smoother tails.
        parts = max(own_part[at] // USUAL_SIZE, 1)
        part = np.arange(weight.shape[1]) % parts == np.arange(parts)[:, None]
        weight[at] = sum(
            thinned(posterior.table.likelihood, own, each, probes, PROBE_TOLERANCE)
            for each in weight[at] * part
        )

    weight *= probability[:, None]
    used = weight > 0
    values = values._replace(coefficients=found.pilot.coefficients(groups, values.coefficients))
    values = values.map(lambda array: array.swapaxes(0, 1)[:, used])
    owning = Groups(groups.repeat(used.sum(axis=1)), design.count.size)
    nodes = Nodes.of(owning, weight[used], values, found.pilot.intercept)
    return replace(nodes, branch=branch[used])


def _controls(scores: Floats, values: Hyperparameters, weight: Floats) -> Floats:
    """Functions whose posterior mean is zero, by integration by parts.

    Holding them to that fixes the overall shrinkage, the centre, and the centre's variance,
    which is where most of a sample's error lies.
    """
    beta = values.coefficients
    centred = beta - beta @ weight[:, :, None]
    return np.hstack([scores, 1 + centred * scores[:, scores.shape[1] - beta.shape[1] :]])


def _probes(table: Table, place: int) -> RowBlock:
    """One group's rows from the whole range of x and of the noise, and those with most leverage."""
    real = np.flatnonzero(table.multiplicity[place])
    rows = table.rows.map(lambda array: array[place][:, real])
    # Many cells have the same noise, and its rounding error must not choose among them.
    z, noise = rows.x[0] / np.sqrt(1 + rows.noise[0]), rows.noise[0].astype(np.float32)
    orders = np.argsort(z, kind="stable"), np.lexsort((z, noise))
    spaced = [
        order[np.linspace(0, real.size - 1, count).round().astype(np.intp)]
        for order, count in zip(orders, (PROBES_BY_X, PROBES_BY_NOISE), strict=True)
    ]
    leverage = (rows.design**2).sum(axis=0) / table.multiplicity[place].sum()
    highest = np.argsort(-leverage, kind="stable")[:PROBES_BY_LEVERAGE]
    chosen = np.concatenate([*spaced, highest[leverage[highest] > 0.02]])
    return rows.map(lambda array: array[None, :, chosen])


def _branches(values: Hyperparameters, weight: Floats) -> Ints:
    """Two clusters can trade the roles of bulk and slab. The less likely way round is a branch."""
    assert values.share is not None and values.shift is not None and values.extra is not None
    side = values.shift[:, 1] / np.sqrt(1 + values.extra[:, 1])
    side *= (values.share[:, 0] < 0.75) & (np.abs(side) > 1.5)
    traded = side * np.vecdot(weight, side)[:, None] < 0
    return TRADED_BRANCH * traded + EXCESS_BRANCH * values.variances[:, EXCESS:].any(axis=1)


def _with_mirror_images(
    values: Hyperparameters, weight: Floats, symmetric: Bools
) -> tuple[Hyperparameters, Floats]:
    """A symmetric table gets exactly symmetric answers."""
    if not symmetric.any():
        return values, weight
    both, half = (
        values.map(lambda array: np.dstack([array, array])),
        weight * symmetric[:, None] / 2,
    )
    for signed in (both.shift, both.coefficients):
        assert signed is not None
        signed[..., weight.shape[1] :] *= -1
    return both, np.hstack([weight - half, half])
