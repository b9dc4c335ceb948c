"""The log likelihood of a batch of groups under a mixture prior, and its derivatives."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from math import ceil
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from shrinkcast.model.conditional import log_shares, normalised, per_kind
from shrinkcast.model.likelihood import Likelihood, Scores
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import VALUES_A_CALL, Floats, Ints, inner
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.threads import in_threads

LEAST_EFFICIENCY = 0.25
"""The least share of the information on a variance that rows of unknown kind are taken to keep."""


class Table(NamedTuple):
    """The rows of some groups."""

    likelihood: Likelihood
    rows: RowBlock
    multiplicity: Floats
    """(groups, rows): how many of the user's rows each stands for. It is 0 for padding."""

    @classmethod
    def of(
        cls, likelihood: Likelihood, rows: StandardisedRows, count: Floats, block: Block, rank: int
    ) -> Table:
        """With the first `rank` columns of the design, which are the live ones."""
        taken = rows.block(block)
        taken = taken._replace(design=taken.design[:, :rank])
        return cls(likelihood, taken, block.take(count) * block.real)

    def take(self, groups: Ints | slice) -> Table:
        return Table(self.likelihood, self.rows.map(itemgetter(groups)), self.multiplicity[groups])

    @property
    def reported(self) -> Table | None:
        """For selected rows, the table whose likelihood is their chance of being reported."""
        reporting = self.likelihood.reporting
        return self._replace(likelihood=reporting) if reporting else None

    def log_likelihood(self, values: Hyperparameters) -> Floats:
        """(groups, k), for k nodes a group. It is summed in double precision, whatever theirs."""
        total = self._in_pieces(Table._log_likelihood, values)[..., 0]
        return total - reported.log_likelihood(values) if (reported := self.reported) else total

    def scores(self, values: Hyperparameters) -> Floats:
        """Its derivatives in the logs of the first two variances, in logit w and in β."""
        total = self._in_pieces(Table._scores, values)
        return total.mT - reported.scores(values) if (reported := self.reported) else total.mT

    def _log_likelihood(self, values: Hyperparameters) -> Floats:
        logs = self.likelihood.terms(values, self.rows)[0]
        logs += log_shares(values)
        top = logs.max(axis=0)
        logs -= top
        top += np.log(np.exp(logs, out=logs).sum(axis=0))
        return top @ self.multiplicity[..., None]

    def _scores(self, values: Hyperparameters) -> Floats:
        responsibility, _, scores = self.row_scores(values)
        count, rows = self.multiplicity[..., None].astype(responsibility.dtype), self.rows
        assert values.share is not None
        by_centre, by_variance = (inner(responsibility, each) for each in scores[:2])
        by_logs = by_variance @ (rows.shape[:, :2].mT * count) * values.variances[:, :2].mT
        by_logit = (values.share[:, 0, :, None] - responsibility[0]) @ count
        return np.concatenate([by_logs, by_logit, by_centre @ (rows.design.mT * count)], axis=2)

    def row_scores(self, values: Hyperparameters) -> tuple[Floats, Floats, Scores]:
        """The chance that each row is of each kind, its log density, and each kind's scores."""
        logs, scores = self.likelihood.terms(values, self.rows, scored=True)
        assert scores is not None
        logs += log_shares(values)
        responsibility, log_density = normalised(logs)
        return responsibility, log_density[0], scores

    def _in_pieces(
        self, function: Callable[[Table, Hyperparameters], Floats], values: Hyperparameters
    ) -> Floats:
        """Its (groups, k, m) results, from so few groups and nodes at once as suit the cache."""
        groups, kinds, k = len(self.multiplicity), values.kinds, values.variances.shape[2]
        at_once = max(VALUES_A_CALL // (kinds * self.multiplicity.shape[1] + 1), 16)
        if k * groups <= at_once:
            return function(self, values)
        deep, wide = max(at_once // k, 1), ceil(k / ceil(k / at_once))

        def of_piece(corner: tuple[int, int]) -> Floats:
            some, nodes = slice(corner[0], corner[0] + deep), slice(corner[1], corner[1] + wide)
            result = function(self.take(some), values.map(lambda array: array[some, :, nodes]))
            return result.reshape(-1, result.shape[2])

        parts = in_threads(of_piece, product(range(0, groups, deep), range(0, k, wide)))
        return np.concatenate(list(parts)).reshape(groups, k, -1)


class Regression(NamedTuple):
    """What the rows say about β at one node a group, as sums that add across chunks."""

    log_likelihood: Floats
    score: Floats
    """Σ ψ · (1, z), where ψ is a row's derivative in its centre."""
    gram: Floats
    """Σ precision · (1, z)(1, z)′, with a row's precision averaged over the kinds."""
    information: Floats
    """−Σ ψ′, which is less than Σ precision when rows could belong to several kinds."""

    @property
    def mean_design(self) -> Floats:
        return self.gram[:, 0, 1:] / self.gram[:, 0, :1]

    @property
    def safe_information(self) -> Floats:
        return np.maximum(self.information, 0.1 * self.gram[:, 0, 0])

    def of_slopes(self) -> tuple[Floats, Floats]:
        """The gradient and curvature in β that come from z's departures from its mean."""
        mean, efficiency = self.mean_design, self.safe_information / self.gram[:, 0, 0]
        scatter = self.gram[:, 1:, 1:] - mean[:, :, None] * self.gram[:, :1, 1:]
        return self.score[:, 1:] - mean * self.score[:, :1], scatter * efficiency[:, None, None]


class Expansion:
    """The log likelihood around one node a group. Arrays are (groups, rows), perhaps by kind."""

    def __init__(self, table: Table, values: Hyperparameters) -> None:
        self.table, self.values = table, values
        responsibility, log_density, scores = table.row_scores(values)
        responsibility, self.log_density = responsibility[:, :, 0], log_density[:, 0]
        by_centre, by_variance, information = (each[:, :, 0] for each in scores)
        assert values.share is not None
        self.by_share: Floats = responsibility / per_kind(values.share)[:, :, 0] - 1
        self.by_shift, self.by_extra = responsibility * by_centre, responsibility * by_variance
        self.by_centre, squares = self.by_shift.sum(axis=0), self.by_shift * by_centre
        self.precision = inner(responsibility, information)
        self.information = self.precision + self.by_centre**2 - squares.sum(axis=0)
        self.chi_square = (squares / (information + np.finfo(squares.dtype).tiny)).sum(axis=0)
        if table.reported:
            chance = Expansion(table.reported, values)
            self.log_density -= chance.log_density
            self.by_extra -= chance.by_extra
            self.by_share -= chance.by_share

    def regression(self) -> Regression:
        count = self.table.multiplicity
        design = np.concatenate([np.ones_like(count[:, None]), self.table.rows.design], axis=1)
        return Regression(
            np.vecdot(count, self.log_density),
            (design @ (count * self.by_centre)[..., None])[..., 0],
            (design * (count * self.precision + 1e-300)[:, None]) @ design.mT,
            np.vecdot(count, self.information),
        )

    def derivatives(self, jacobian: Floats) -> tuple[Floats, Floats, Floats]:
        """The log likelihood, its gradient, and the outer product of the rows' scores as curvature.

        The `jacobian` has a row for each hyperparameter, in the order of their fields, and a column
        for each coordinate that they are differentiated in.
        """
        rows, count, values = self.table.rows, self.table.multiplicity, self.values
        regression, by_variance = self.regression(), self.by_extra.sum(axis=0)[:, None]
        mean, by_variances = regression.mean_design[..., None], rows.shape * by_variance
        parts = [by_variances, mean.astype(by_variance.dtype) * self.by_centre[:, None]]
        parts += [each.swapaxes(0, 1) for each in (self.by_share, self.by_shift, self.by_extra)]
        if values.noise_factor is not None:
            parts.append(rows.noise * by_variance)
        scores = np.concatenate(parts, axis=1)
        scores = (jacobian.mT.astype(scores.dtype) @ scores).astype(float, copy=False)
        gradient = (scores @ count[..., None])[..., 0]
        # A row that fits no kind would swamp the outer product, and stall the search.
        damped = count / np.sqrt(1 + (self.chi_square.astype(float) / 10) ** 2)
        curvature = (scores * damped[:, None]) @ scores.mT

        # Rows that agree too well have small scores, and yet they pin down the centre.
        unseen = np.maximum(regression.safe_information - np.vecdot(damped, self.by_centre**2), 0)
        slopes, scatter = regression.of_slopes()
        beta = jacobian[:, coefficients_among(values)]
        gradient += (slopes[:, None] @ beta)[:, 0]
        curvature += beta.mT @ (scatter + unseen[:, None, None] * mean * mean.mT) @ beta
        # So do rows that all lie about one sd out, which pin down a variance.
        least = (
            LEAST_EFFICIENCY / 2 * (rows.shape * self.precision[:, None]) ** 2 @ count[..., None]
        )
        unseen = np.maximum(least - by_variances**2 @ damped[..., None], 0)
        variances = jacobian[:, : unseen.shape[1]]
        return regression.log_likelihood, gradient, curvature + variances.mT @ (unseen * variances)


def coefficients_among(values: Hyperparameters) -> slice:
    """Where β is among the hyperparameters, when they are put end to end."""
    before = values.variances.shape[1]
    return slice(before, before + values.coefficients.shape[1])
