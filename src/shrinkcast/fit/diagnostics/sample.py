"""The rows that the checks look at: all of a modest table, and a random part of a large one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.model.fitted import BlockedRows, FittedPrior
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.hashing import hash_uniform
from shrinkcast.numerics.memo import cached

MOST_ROWS = 20_000
MOST_GROUPS = 200


@dataclass(frozen=True)
class Sample:
    """Rows with estimates, in groups that are numbered afresh and are not empty."""

    groups: Groups
    origin: Ints
    """Each group's number in the fit."""
    estimate: Floats
    se: Floats
    """For rows with a sample size it is 1/√size, since their own se depends on the estimate."""
    covariates: Floats
    """The fit's regressors, which include any trend."""
    weight: Floats
    """What each row is worth as evidence: 1 over the sum of its errors' squared correlations."""

    @classmethod
    def of(cls, table: Chunks[Any], sizes: Ints, model: FittedPrior) -> Sample:
        """`sizes` counts the `checkable` rows of each group. The largest groups are taken."""
        chosen = np.argsort(-sizes, kind="stable")[: min(MOST_GROUPS, np.count_nonzero(sizes))]
        rate = np.zeros(sizes.size)
        rate[chosen] = _fair_share(sizes[chosen]) / sizes[chosen]

        def draw(rows: Any) -> list[Floats]:
            uniform = hash_uniform(rows.first_row + np.arange(rows.se.size))
            kept = np.flatnonzero(rows.measured & (uniform < rows.groups.broadcast(rate)))
            se = np.where(rows.measured, rows.size, 1) ** -0.5 if has_sizes(rows) else rows.se
            regressors = model.design.regressors(model.likelihood.as_estimates(rows))
            columns = rows.groups.code, rows.estimate, se, _weights(model, se.size), regressors
            return [np.vstack([column[..., kept] for column in columns])]

        drawn = np.hstack(table.reduce(draw))
        origin, code = np.unique(drawn[0].astype(np.intp), return_inverse=True)
        return cls(Groups(code, origin.size), origin, drawn[1], drawn[2], drawn[4:], drawn[3])

    def sums(self, *terms: Floats | Bools) -> Floats:
        """(terms, groups)."""
        return np.array([self.groups.sum(np.asarray(term, dtype=float)) for term in terms])

    def centred(self, values: Floats, weight: Floats) -> Floats:
        """Less each group's weighted mean."""
        total, weights = self.sums(values * weight, weight)
        return values - self.groups.broadcast(total / weights)

    @cached
    def relative_se(self) -> Floats:
        """Each standard error over its group's geometric mean."""
        return np.exp(self.centred(np.log(self.se), np.ones(self.se.size)))


def has_sizes(rows: Any) -> bool:
    """Whether the rows are counts, or means of raw observations."""
    return rows.size is not None


def checkable(part: ChunkPosterior) -> Ints:
    """How many rows of each group there is something to check in.

    The models of counts and raw observations allow for all that the checks look for, except a
    trend that was not asked for. The stand-ins of censored counts would make one of their own,
    and the model of lifts has no trend to ask for.
    """
    rows, model = part.rows, part.model
    checked = not has_sizes(rows) or model.design.regressors.trend is None
    checked &= not (getattr(model.likelihood, "censored", False) or isinstance(rows, BlockedRows))
    return rows.groups.take(rows.measured).sizes * checked


def _weights(model: FittedPrior, size: int) -> Floats:
    if (covariances := getattr(model.likelihood, "covariances", None)) is None:
        return np.ones(size)
    covariance = covariances.now
    sd = np.sqrt(covariance.diagonal())
    return 1 / np.square(covariance / sd / sd[:, None]).sum(axis=1)


def _fair_share(sizes: Ints) -> float:
    """The most rows to take from a group, when what the small ones leave goes to the others."""
    ascending = np.sort(sizes)
    left = MOST_ROWS - (ascending.cumsum() - ascending)
    return float((left / np.arange(sizes.size, 0, -1)).max())
