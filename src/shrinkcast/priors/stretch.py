"""Covariates come scaled by the whole table, so in one fit they might pass for constants."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import R, Rows

NARROW, ROUNDING = 1e-2, 1e-13
"""Shares of a covariate's range over the whole table."""


@dataclass(frozen=True)
class Stretch:
    """Takes a covariate to [−1, 1] in each group where it is narrow."""

    terms: Floats | None = None
    """(2, covariates, groups): what to take off each covariate, and what to divide it by."""

    @classmethod
    def of(cls, table: Chunks[R], fitted: Callable[[R], Bools]) -> Stretch:
        """One pass over a table that has covariates. Only the `fitted` rows count."""
        below, high = table.reduce(
            lambda rows: _ends(rows, fitted(rows)), lambda a, b: np.maximum(a, b)
        )
        half = (high + below) / 2
        narrow = (half > ROUNDING) & (half < NARROW)
        if not narrow.any():
            return cls()
        half = np.where(narrow, half, 1)
        return cls(np.array([np.where(narrow, high - half, 0), half]))

    def __call__(self, rows: Rows) -> Floats:
        """(covariates, rows)."""
        if self.terms is None:
            return rows.covariates
        middle, half = self.terms.take(rows.groups.code, axis=2)
        return (rows.covariates - middle) / half


def _ends(rows: Rows, fitted: Bools) -> Floats:
    """(2, covariates, groups): −min and max."""
    groups, columns = rows.groups.take(fitted), rows.covariates.compress(fitted, axis=1)
    return np.array([[-groups.min(z) for z in columns], [groups.max(z) for z in columns]])
