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
from shrinkcast.model.thinning import probed
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.importance import Sample
from shrinkcast.numerics.recombination import herd
from shrinkcast.numerics.weights import POINTS_A_CONTROL, calibrated, subsample_sides
from shrinkcast.priors.sampling.hyperprior import logit_of_share
from shrinkcast.priors.sampling.posterior import HyperparameterPosterior
from shrinkcast.priors.sampling.search import Located
from shrinkcast.priors.sampling.table import Table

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
PROBES_BY_X, PROBES_BY_NOISE, PROBES_BY_LEVERAGE = 20, 4, 24
PROBE_TOLERANCE = 0.01
LEAST_CARE = 0.05
"""The errors of an unlikely branch count in proportion to its weight, but no less than this."""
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
    work = np.clip(WORK_A_ROW * rows * rows // _worth(posterior.table, rows), LEAST_WORK, MOST_WORK)
    affordable = np.clip(USUAL_EFFECTIVE, work // distinct, MOST_WORK // distinct)
    return np.clip(affordable // EFFECTIVE_STEP * EFFECTIVE_STEP, FEWEST_EFFECTIVE, MOST_EFFECTIVE)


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
    points = np.take_along_axis(sample.points, chosen[:, None], axis=2).astype(float)
    values = posterior.hyperparameters(problems, points)
    if wanted.max() >= POINTS_A_CONTROL * (4 + 2 * posterior.rank):
        weight = calibrated(weight, _controls(posterior.scores(problems, values), values, weight))
    values, weight = _with_mirror_images(values, weight, posterior.hyperprior.symmetric[problems])
    branch = _branches(values, weight)
    if to_thin.any():
        # A larger sample is thinned in parts, so that it leaves more nodes and smoother tails.
        parts = max(effective // USUAL_SIZE, 1)
        part = np.arange(weight.shape[1]) % parts + parts * (branch & EXCESS_BRANCH)
        part[~to_thin[:, None] | (weight == 0)] = -1
        _thin(table, problems, values, weight, part, parts)

    used = weight > 0
    values = values._replace(coefficients=found.pilot.coefficients(groups, values.coefficients))
    values = values.map(lambda array: array.swapaxes(0, 1)[:, used])
    owning = Groups(groups.repeat(used.sum(axis=1)), design.count.size)
    nodes = Nodes.of(owning, weight[used], values, found.pilot.intercept)
    return replace(nodes, branch=branch[used])


def _thin(
    table: Table, problems: Ints, values: Hyperparameters, weight: Floats, part: Ints, parts: int
) -> None:
    """Move the `weight` of each numbered `part` of a problem's nodes onto a few of them."""
    values, jobs = values._replace(variances=values.variances + RESOLUTION), []
    for at in np.flatnonzero(part.max(axis=1) >= 0):
        own, probes = values.map(itemgetter(np.s_[at : at + 1])), _probes(table, problems[at])
        features = probed(table.likelihood, own, weight[at], *probes, _logistic)
        for number in np.flatnonzero(np.bincount(part[at] + 1)[1:]):
            nodes = np.flatnonzero(part[at] == number)
            total = weight[at, nodes].sum()
            centred = features[nodes] - weight[at, nodes] @ features[nodes] / total
            jobs.append((at, nodes, total, centred * max(parts * total, LEAST_CARE)))
    size, width = np.max([job[-1].shape for job in jobs], axis=0)
    shares, padded = np.zeros((len(jobs), size)), np.zeros((len(jobs), size, width))
    for job, (at, nodes, total, centred) in enumerate(jobs):
        shares[job, : nodes.size] = weight[at, nodes] / total
        padded[job, : nodes.size, : centred.shape[1]] = centred
    shares = herd(shares, padded, PROBE_TOLERANCE)
    for (at, nodes, total, _), share in zip(jobs, shares, strict=True):
        weight[at, nodes] = share[: nodes.size] * total


def _logistic(z: Floats) -> Floats:
    """The normal distribution function less a half, to about 0.01, in a fifth of the time."""
    return np.tanh(0.85 * z) / 2


def _controls(scores: Floats, values: Hyperparameters, weight: Floats) -> Floats:
    """Functions whose posterior mean is zero, by integration by parts.

    Holding them to that fixes the means and variances of the overall shrinkage and the centre,
    which is where most of a sample's error lies.
    """
    logs = np.log(values.variances[:, :2]), logit_of_share(values)[:, None]
    places = np.concatenate([*logs, values.coefficients], axis=1)
    centred = places - places @ weight[:, :, None]
    return np.concatenate([scores, 1 + centred * scores], axis=1)


def _probes(table: Table, place: int) -> tuple[RowBlock, float]:
    """One group's rows from the whole range of x and of the noise, and those with most leverage.

    With them goes a sign that changes with that of x, so that a table and its negative thin alike.
    """
    real = np.flatnonzero(table.multiplicity[place])
    rows = table.rows.map(lambda array: array[place][:, real])
    # Many cells have the same noise, and its rounding error must not choose among them.
    z, noise = rows.x[0] / np.sqrt(1 + rows.noise[0]), rows.noise[0].astype(np.float32)
    sign = np.copysign(1, np.sin(z).sum())
    z *= sign
    orders = np.argsort(z, kind="stable"), np.lexsort((z, noise))
    spaced = [
        order[np.linspace(0, real.size - 1, count).round().astype(np.intp)]
        for order, count in zip(orders, (PROBES_BY_X, PROBES_BY_NOISE), strict=True)
    ]
    leverage = (rows.design**2).sum(axis=0) / table.multiplicity[place].sum()
    highest = np.argsort(-leverage, kind="stable")[:PROBES_BY_LEVERAGE]
    chosen = np.concatenate([*spaced, highest[leverage[highest] > 0.02]])
    return rows.map(lambda array: array[None, :, chosen]), sign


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
