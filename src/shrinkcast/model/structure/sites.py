"""The two messages of expectation propagation, and the step from each row's cavity to its site."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkcast.model.components import centres_and_variances
from shrinkcast.model.conditional import log_shares, normalised
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import NodeBlock, Nodes
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.weights import subsample

LEAST_PRECISION_SHARE = 0.1
"""A row that may or may not be an outlier would have a site of negative precision. It keeps this
share of the precision that it would have if it were known which it is."""
LEAST_VARIANCE_SHARE = 1e-9
WORK_A_GROUP, FEWEST_NODES = 20_000, 30
"""The first is in rows × nodes."""


class Sites(NamedTuple):
    """Each row as a normal measurement of its η, with the variance noise + own + excess."""

    value: Floats
    noise: Floats
    """That of the measurement itself. A row that is not `measured` has a vast one."""
    own: Floats
    """That of the bulk of the row's own term."""
    excess: Floats
    """What the tails add, which is nearly everything for an outlier."""
    measured: Floats
    """1 or 0."""

    @property
    def variance(self) -> Floats:
        return self.noise + self.own + self.excess

    def take(self, rows: Ints) -> Sites:
        return Sites(*(array[rows] for array in self))

    def or_else(self, chosen: Bools, other: Sites) -> Sites:
        return Sites(*np.where(chosen, self, other))

    def distance(self, other: Sites) -> Floats:
        """The square of how far each site has moved, in its own sds."""
        moved = (self.value - other.value) ** 2 / np.minimum(self.variance, other.variance)
        return moved + np.log(self.variance / other.variance) ** 2 / 2

    def damped(self, before: Sites, step: float) -> Sites:
        """Part of the way from `before` to these, in precision and in precision × value."""
        if step == 1:
            return self
        new, old = step / self.variance, (1 - step) / before.variance
        share = new / (new + old)
        mixed = Sites(*(share * np.array(self) + (1 - share) * np.array(before)))
        return mixed._replace(measured=self.measured)


class Cavities(NamedTuple):
    """Each row's η given the other rows and, if the errors are correlated, its error ε too."""

    mean: Floats
    """(1 or 2, rows)."""
    covariance: Floats
    """(1 or 2, the same, rows)."""

    @classmethod
    def mixed(cls, parts: Sequence[Cavities]) -> Cavities:
        """The moments of an even mixture."""
        means, covariances = (np.array(each) for each in zip(*parts, strict=True))
        offset = means - means.mean(axis=0)
        return cls(means.mean(axis=0), (covariances + offset[:, None] * offset[:, :, None]).mean(0))

    def distance(self, other: Cavities, sites: Sites) -> Floats:
        """How far each row's cavity has moved, on the scale of what the row then learns."""
        variance = self.covariance[0, 0] + sites.variance
        moved = (self.mean[0] - other.mean[0]) ** 2 / variance
        return moved + ((self.covariance[0, 0] - other.covariance[0, 0]) / variance) ** 2 / 2

    def placed(self, rows: StandardisedRows) -> StandardisedRows:
        """The rows as a flat table: each is measured from its cavity, and has only an intercept.

        With correlated errors, x − E ε is η + e + r (ε − E ε) plus a part that is independent of
        ε, for some slope r. That is a flat row again, whose true value is a linear function of μ.
        """
        blank, mean, variance = rows.blank, self.mean[0], self.covariance[0, 0]
        x, noise, origin, slope = rows.x - mean, rows.noise, mean, 1.0
        if len(self.mean) > 1:
            with_error, of_error = self.covariance[1] * [~blank, np.ones(blank.size)]
            slope = 1 + with_error / of_error
            slope = np.copysign(np.maximum(np.abs(slope), 1e-3), slope)
            x, variance = x - self.mean[1] * ~blank, variance - with_error**2 / of_error
            noise, origin = np.where(blank, np.inf, slope**2 * of_error), mean + x * (1 - 1 / slope)
        return replace(
            rows,
            x=np.where(blank, 0, x),
            noise=noise,
            location=rows.location + rows.scale * origin,
            scale=rows.scale / slope,
            design=np.ones((1, blank.size)),
            location_variance=np.maximum(variance, 0)[None],
        )


def first_sites(rows: StandardisedRows, used: Bools, vast: float) -> Sites:
    """The rows as they are. Those that are not `used` say nothing."""
    ones = np.ones(used.size)
    return Sites(rows.x * used, np.where(used, rows.noise, vast), ones, 0 * ones, ones * used)


def updated_sites(
    likelihood: Likelihood,
    nodes: Nodes,
    rows: StandardisedRows,
    cavities: Cavities,
    sites: Sites,
    new: bool = False,
) -> Sites:
    """The sites that give each η the mean and variance that the row's own data would.

    The `nodes` were fitted to these rows, unless the rows are `new`. A row that is not measured
    only has its own variance brought up to date, and one without nodes is left as it is.
    """
    placed = cavities.placed(rows)
    has_nodes, measured = nodes.groups.sizes[rows.groups.code] > 0, sites.measured > 0
    found, own = np.ones((5, measured.size)), sites.own.copy()
    for chosen in map(np.flatnonzero, (measured, has_nodes & ~measured)):
        cost = nodes.groups.sizes * nodes.values.kinds
        for groups, blocks in rows.groups.take(chosen).batched_blocks(cost):
            of_groups = nodes.block(groups)
            if not new:
                of_groups = _fewer(of_groups, rows.groups.sizes[groups])
            for block in (block._replace(rows=block.take(chosen)) for block in blocks):
                if measured[chosen[0]]:
                    summary = _scores(likelihood, of_groups, placed.block(block), new)
                    found[:, block.flat] = summary.reshape(len(found), -1)
                else:
                    own[block.flat] = _own_variance(of_groups, placed.block(block)).ravel()

    score, precision, if_known, of_bulk, working_noise = found
    kept = np.maximum(precision, LEAST_PRECISION_SHARE * if_known)
    # Raising some precisions would hide part of the effects' variance, so all are lowered.
    exact, raised = (rows.groups.sum(each * measured) + 1e-300 for each in (precision, kept))
    widening = 1.0 if new else 1 / np.clip(exact / raised, 0.5, 1)[rows.groups.code]
    with np.errstate(invalid="ignore"):
        noise = working_noise * (rows.noise / placed.noise)
    before_own = placed.location_variance[0] + working_noise
    bulk = np.maximum(1 / of_bulk - before_own, LEAST_VARIANCE_SHARE * working_noise)
    variance = widening * (1 / kept - placed.location_variance[0])
    excess = np.maximum(variance - working_noise - bulk, 0)
    value = rows.x - placed.x + score * (before_own + bulk + excess)
    return Sites(value, noise, bulk, excess, sites.measured).or_else(
        measured, sites._replace(own=own)
    )


def _fewer(nodes: NodeBlock, rows: Ints) -> NodeBlock:
    """The more rows a group has, the less its nodes differ, and the fewer its sites need."""
    chosen, weight = subsample(nodes.weight, np.maximum(WORK_A_GROUP // rows, FEWEST_NODES))
    values = nodes.values.map(lambda array: np.take_along_axis(array, chosen[:, None], axis=2))
    return nodes._replace(weight=weight, values=values)


def _scores(likelihood: Likelihood, nodes: NodeBlock, rows: RowBlock, new: bool) -> Floats:
    """(5, groups, rows): the log marginal's slope in the cavity's mean and minus its curvature;
    the latter if the row's kind were known, and if it were of the bulk; and the row's noise."""
    centre, variance = centres_and_variances(nodes.values, rows)
    prior, weight = likelihood.conjugate(rows, centre, variance), nodes.weight[..., None]
    logs = likelihood.log_marginal(rows, prior) + log_shares(nodes.values)
    # A new row's data choose among the nodes too, as they do among the kinds.
    if new:
        with np.errstate(divide="ignore"):
            logs += np.log(weight)
    axes = (0, 2) if new else 0
    share = normalised(logs, axes)[0]
    x, noise = likelihood.working_estimate(rows, prior, variance)
    precision = 1 / (variance + noise)
    score = (x - centre) * precision
    between = (score - (share * score).sum(axis=axes, keepdims=True)) ** 2
    share = share if new else share * weight
    mean, if_known, doubt, own_noise = (
        (share * each).sum(axis=(0, 2)) for each in (score, precision, between, noise)
    )
    # Under one rare component, a censored count's range may be certain and its noise vast.
    own_noise = np.minimum(own_noise, 1 / if_known)
    of_bulk = (weight / (variance[0] + own_noise[:, None])).sum(axis=1)
    return np.array([mean, if_known - doubt, if_known, of_bulk, own_noise])


def _own_variance(nodes: NodeBlock, rows: RowBlock) -> Floats:
    """(groups, rows): for a row with no data, what gives it its components' average sd."""
    variance = centres_and_variances(nodes.values, rows)[1]
    share = np.exp(log_shares(nodes.values))
    sd = (share * np.sqrt(variance) * nodes.weight[..., None]).sum(axis=(0, 2))
    return np.maximum(sd**2 - rows.location_variance[:, 0], 1e-12)
