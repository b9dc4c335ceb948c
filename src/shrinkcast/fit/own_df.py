"""Standard errors that were each estimated, on degrees of freedom of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.reader import MakeRows, Reader
from shrinkcast.fit.variances import USUAL_SPREAD, Spreads, VariancePrior
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks

POWER_SD = 0.5
"""The prior sd of the power of df + 1 that se² falls with. It matters only in small tables."""


def moderating(reader: Reader[Estimates], chunks: Chunks[Chunk]) -> Reader[Estimates] | None:
    """A reader that moderates each standard error, or None if every df is infinite."""
    column = reader.columns.values["df"]
    errors = chunks.map(lambda chunk: _standard_errors(chunk, column, reader(chunk)))
    power = _learn_power(errors)
    prior = VariancePrior.learn(errors.map(lambda se: se._replace(sd=se.sd * _factor(se, power))))
    if not prior.total_df.any():
        return None
    return replace(reader, make_rows=ReadModerated(reader.make_rows, power, prior))


def _standard_errors(chunk: Chunk, column: Column, rows: Estimates) -> Spreads:
    df = chunk.numbers(column)
    advice = "Give the degrees of freedom of that standard error, or inf if it is known exactly."
    chunk.refuse(column, rows.measured & ~(df >= 1), "is blank or below 1", advice)
    return Spreads(rows.groups, rows.se, np.where(rows.measured & np.isfinite(df), df, 0))


def _learn_power(errors: Chunks[Spreads]) -> Floats:
    """Each group's b in se² ∝ (df + 1)⁻ᵇ, by weighted regression with the prior b ~ N(1, ½²).

    For a mean of df + 1 values b is 1. When df counts clusters, strata or imputations it may be 0.
    """

    def sums(se: Spreads) -> Floats:
        log_size, (log_variance, noise) = np.log(se.df + 1), se.log_variance()
        columns = np.array([np.ones(log_size.size), log_size, log_variance + log_size])
        return se.groups.gram(columns, se.informative / (noise + USUAL_SPREAD))

    gram = errors.reduce(sums)
    mean_log_size = gram[:, 0, 1] / np.maximum(gram[:, 0, 0], 1e-9)
    _, squares, products = (gram[:, 1] - mean_log_size[:, None] * gram[:, 0]).T
    return 1 - products / (squares + POWER_SD**-2)


def _factor(errors: Spreads, power: Floats) -> Floats:
    """What to multiply each standard error by, to make those with different df comparable."""
    return (errors.df + 1) ** (errors.groups.broadcast(power) / 2)


@dataclass(frozen=True, eq=False)
class ReadModerated:
    read: MakeRows[Estimates]
    power: Floats
    prior: VariancePrior

    def __call__(
        self,
        chunk: Chunk,
        columns: dict[str, Column],
        *fields: Any,
    ) -> Estimates:
        rows = self.read(chunk, columns, *fields)
        if "df" not in columns:
            return rows
        errors = _standard_errors(chunk, columns["df"], rows)
        factor = _factor(errors, self.power)
        se = self.prior.moderated_sd(errors._replace(sd=errors.sd * factor)) / factor
        se = np.where((errors.df > 0) & np.isfinite(se), se, rows.se)
        given = np.isfinite(chunk.numbers(columns["se_next"])) if "se_next" in columns else False
        return replace(rows, se=se, se_next=np.where(given, rows.se_next, se))
