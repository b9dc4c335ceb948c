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
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.importance import Sample
from shrinkcast.numerics.weights import POINTS_A_CONTROL, calibrated, subsample_sides
from shrinkcast.priors.sampling.hyperprior import logit_of_share
from shrinkcast.priors.sampling.posterior import HyperparameterPosterior
from shrinkcast.priors.sampling.search import Located
from shrinkcast.priors.sampling.table import Table
from shrinkcast.priors.sampling.thinning import thinned

USUAL_SIZE = 300
"""The most nodes that a group keeps without thinning."""
FEWEST_EFFECTIVE, USUAL_EFFECTIVE, MOST_EFFECTIVE, EFFECTIVE_STEP = 100, 175, 3000, 25
WORK_A_ROW, LEAST_WORK, MOST_WORK = 10, 3500, 60_000
"""Distinct rows × effective size that a table can afford for each row, and its limits."""
FEWEST_POINTS = 12
"""Those kept of an unlikely branch."""
WORK_A_COLUMN = 25_000
"""Rows × nodes. The error that subsampling adds to a mean goes as √(columns / work)."""
THINNED_FROM = 400
"""Rows. From here on, choosing a few nodes with care is quicker than using a subsample.
Rows that say little leave the nodes further apart, so it takes up to four times as many."""
EXCESS_BRANCH, TRADED_BRANCH, TAIL_BRANCH = 1, 2, 4
"""Bit flags for nodes that are never merged with others: those at which noisy rows are more spread,
those at which two clusters have swapped the roles of bulk and slab, and those of the far tail."""


def effective_sizes(posterior: HyperparameterPosterior, design: Design) -> Ints:
    """The effective sample size for each group, in steps so that groups share batches.

    A long table with few distinct rows, such as one of rare events, says little about the
    hyperparameters and costs little to sample. It gets more points, which are then thinned.
    """
    distinct = np.count_nonzero(posterior.table.multiplicity, axis=1)
    rows = design.count[posterior.groups]
    work = np.maximum(WORK_A_ROW * rows * rows // _worth(posterior.table, rows), LEAST_WORK)
    affordable = np.minimum(np.maximum(work // distinct, USUAL_EFFECTIVE), MOST_WORK // distinct)
    return (affordable - affordable % EFFECTIVE_STEP).clip(FEWEST_EFFECTIVE, MOST_EFFECTIVE)


def _worth(table: Table, rows: Ints) -> Ints:
    """How many ordinary rows would say as much as each group's."""
    evidence = np.vecdot(table.multiplicity, table.likelihood.evidence(table.rows)[:, 0])
    return np.rint(evidence).clip(1, rows).astype(np.intp)


def nodes_from(sample: Sample, effective: int, found: Located, design: Design) -> Nodes:
    posterior, problems = found.posterior, sample.problems
    groups = posterior.groups[problems]
    rows, table = design.count[groups], posterior.table
    worth = _worth(table, design.count[posterior.groups])[problems]
    affordable = np.minimum(WORK_A_COLUMN * (posterior.rank + 3) // worth, USUAL_SIZE)
    to_thin = np.maximum(worth, rows / 4) >= THINNED_FROM
    wanted = np.where(to_thin, effective, affordable)
    side = posterior.hyperprior.side(sample.points)
    chosen, weight = subsample_sides(sample.weight, side, wanted, FEWEST_POINTS)
    points = sample.points[np.arange(problems.size)[:, None], :, chosen].mT.astype(float, "C")
    values = posterior.hyperparameters(problems, points)
    if wanted.max() >= POINTS_A_CONTROL * (4 + 2 * posterior.rank):
        weight = calibrated(weight, _controls(posterior.scores(problems, values), values, weight))
    values, weight = _with_mirror_images(values, weight, posterior.hyperprior.symmetric[problems])
    branch = _branches(values, weight)
    if to_thin.any():
        some = np.flatnonzero(to_thin)
        own, excess = values.map(itemgetter(some)), branch[some] & EXCESS_BRANCH > 0
        # A larger sample is thinned in parts, so that it leaves more nodes and smoother tails.
        parts = max(effective // USUAL_SIZE, 1)
        short = posterior.rounded.take(problems[some])
        weight[some] = thinned(short, own, weight[some], excess, parts)

    places = np.flatnonzero(used := weight > 0)
    values = values._replace(coefficients=found.pilot.coefficients(groups, values.coefficients))
    values = values.map(lambda array: array.swapaxes(0, 1).reshape(-1, used.size).take(places, 1))
    owning = Groups(groups.repeat(used.sum(axis=1)), design.count.size)
    nodes = Nodes.of(owning, weight[used], values, found.pilot.intercept)
    return replace(nodes, branch=branch[used])


def _controls(scores: Floats, values: Hyperparameters, weight: Floats) -> Floats:
    """Functions whose posterior mean is zero, by integration by parts.

    Holding them to that fixes the means and variances of the overall shrinkage and the centre,
    which is where most of a sample's error lies.
    """
    logs = np.log(values.variances[:, :2]), logit_of_share(values)[:, None]
    places = np.concatenate([*logs, values.coefficients], axis=1)
    centred = places - places @ weight[:, :, None]
    return np.concatenate([scores, 1 + centred * scores], axis=1)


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
