"""Nodes beyond the end of a quadrature rule, where a new outlier would move the posterior.

The table is fitted again with one made-up row, which is further out each time. With ℓₖ the density
of the kth such row and mₖ its marginal, that fit's rule is for the posterior times ℓₖ/mₖ. So each
rule can take the share (ℓₖ/mₖ) / Σⱼ ℓⱼ/mⱼ of the posterior, and be reweighted by mₖ/ℓₖ.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Nodes
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

STRIDE, MOST_FITS = 3.5, 50
"""Each row moves the posterior by this many of its sds."""
FURTHEST, DEEP, DEEPEST = 400, 400, 560
"""The rows stop at the first, in sds, or where −log of a node's weight passes the second. Past the
third, a weight would be too near to underflow."""
OWN_SHARE = 1e7
"""The table's own rule counts this many times, so that it alone serves ordinary rows."""
NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class Refittable(Nodes):
    """A rule that can be made again with one more row in each group, of the median se."""

    log_marginal: Floats
    with_row: Callable[[Floats], tuple[Nodes, Floats]]
    """From those rows' x² to the nodes and the log marginal."""


class _Refit(NamedTuple):
    nodes: Nodes
    square: Floats
    log_density: Floats
    """That of the made-up row, given the table."""


def with_far_nodes(nodes: Refittable, design: Design) -> Nodes:
    def log_ratios(own: Nodes) -> Floats:
        """log ℓₖ/mₖ for each rule, the table's own first, as (rules, nodes)."""
        total, code = _variance(own, design), own.groups.code
        height = np.log(2 * np.pi * total) / -2
        logs = [height - fit.square[code] / (2 * total) - fit.log_density[code] for fit in refits]
        return np.array([np.full(total.size, np.log(OWN_SHARE)), *logs])

    def shared(own: Nodes, rule: int) -> Nodes:
        logs = log_ratios(own)
        return replace(own, weight=own.weight * np.exp(logs[rule] - np.logaddexp.reduce(logs)))

    refits = list(_ever_further(nodes, design))
    parts = [shared(nodes, 0)]
    for number, (rule, *_) in enumerate(refits, 1):
        # A new row sees little of a node but its variances, so like nodes are joined.
        label, factor = rule.groups.code, rule.values.noise_factor
        for seen in np.log([_variance(rule, design), *([] if factor is None else factor)]):
            mean, sd = (each[rule.groups.code] for each in _mean_and_sd(rule, seen))
            label = 17 * label + np.rint((seen - mean) / sd).clip(-8, 8).astype(np.intp)
        far = _joined(shared(rule, number), label)
        parts.append(replace(far, weight=far.weight * np.exp(-log_ratios(far)[number])))
    extended = Nodes.join(parts)
    return extended.take(np.flatnonzero(extended.weight > np.exp(-DEEPEST)))


def _ever_further(nodes: Refittable, design: Design) -> Iterator[_Refit]:
    mean, sd = _mean_and_sd(nodes, np.log(_variance(nodes, design)))
    limit, reached, step = FURTHEST**2 * np.exp(mean), 0 * mean, 2 * STRIDE * np.exp(mean) / sd
    for _ in range(MOST_FITS):
        try:
            rule, log_marginal = nodes.with_row(square := np.minimum(reached + step, limit))
        except AccuracyError:
            return  # A table at the limit of double precision can take no further outlier.
        log_density = log_marginal - nodes.log_marginal
        new_mean, new_sd = _mean_and_sd(rule, np.log(_variance(rule, design)))
        depth = -square / (2 * np.exp(new_mean)) - new_mean / 2 - log_density
        # A posterior that was pressed against zero gives way all at once, and would leave a gap.
        if (leapt := (new_mean - mean > STRIDE * (sd + new_sd)) | (depth > DEEPEST)).any():
            step = np.where(leapt, (square - reached) / 2, step)
            continue
        yield _Refit(rule, square, log_density)
        reached, mean, sd, step = square, new_mean, new_sd, 2 * STRIDE * np.exp(new_mean) / new_sd
        limit = np.where(depth > DEEP, reached, limit)
        if (reached == limit).all():
            return


def _variance(nodes: Nodes, design: Design) -> Floats:
    """That of a made-up row at each node."""
    values, shape = nodes.values, design.guard.typical[:, nodes.groups.code]
    noise = 1 if values.noise_factor is None else values.noise_factor[0]
    return noise + (shape * values.variances).sum(axis=0)


def _mean_and_sd(nodes: Nodes, values: Floats) -> tuple[Floats, Floats]:
    mean = nodes.groups.sum(nodes.weight * values)
    variance = nodes.groups.sum(nodes.weight * (values - mean[nodes.groups.code]) ** 2)
    return mean, np.sqrt(variance) + 1e-9


def _joined(nodes: Nodes, label: Ints) -> Nodes:
    """One node, at their mean, for those with the same label, if they matter."""
    _, first, code = np.unique(label, return_index=True, return_inverse=True)
    alike = Groups(code, first.size)
    kept = (weight := alike.sum(nodes.weight)) > NEGLIGIBLE
    values = nodes.values.map(
        lambda array: np.reshape([alike.sum(own) for own in array * nodes.weight], (-1, first.size))
    ).map(lambda sums: sums[:, kept] / weight[kept])
    return replace(nodes.take(first[kept]), weight=weight[kept], values=values)
