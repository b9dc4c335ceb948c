"""Standard errors that were each estimated, on degrees of freedom of their own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.reader import MakeRows, Reader
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Estimates, Model, Prior
from shrinkcast.priors.unknown_variance.claims import estimated_claim


def learn_moderated(prior: Prior, table: Chunks[Estimates]) -> Model[Estimates]:
    """The model, claiming no more than it can when its standard errors are estimates."""
    model = prior.learn(table)
    model.claim = estimated_claim(model)
    return model


def moderating(reader: Reader[Estimates], chunks: Chunks[Chunk]) -> Reader[Estimates] | None:
    """A reader that moderates each standard error, or None if every df is infinite."""
    column = reader.columns.values["df"]
    prior = VariancePrior.learn(chunks.map(lambda chunk: _spreads(chunk, column, reader(chunk))))
    if not prior.total_df.any():
        return None
    return replace(reader, make_rows=partial(_moderated, reader.make_rows, prior))


def _spreads(chunk: Chunk, column: Column, rows: Estimates) -> Spreads:
    """What units have in common is the variance of one value, which is about se² (df + 1)."""
    df = chunk.numbers(column)
    advice = "Give the degrees of freedom of that standard error, or inf if it is known exactly."
    chunk.refuse(column, rows.measured & ~(df >= 1), "is blank or below 1", advice)
    df = np.where(rows.measured & np.isfinite(df), df, 0)
    return Spreads(rows.groups, rows.se * np.sqrt(df + 1), df)


def _moderated(
    make_rows: MakeRows[Estimates],
    prior: VariancePrior,
    chunk: Chunk,
    columns: dict[str, Column],
    *fields: Any,
) -> Estimates:
    rows = make_rows(chunk, columns, *fields)
    if "df" not in columns:
        return rows
    spreads = _spreads(chunk, columns["df"], rows)
    se = prior.moderated_sd(spreads) / np.sqrt(spreads.df + 1)
    se = np.where((spreads.df > 0) & np.isfinite(se), se, rows.se)
    given = np.isfinite(chunk.numbers(columns["se_next"])) if "se_next" in columns else False
    return replace(rows, se=se, se_next=np.where(given, rows.se_next, se))
