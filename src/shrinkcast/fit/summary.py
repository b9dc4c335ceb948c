"""A fit in a few sentences."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from shrinkcast.errors import counted
from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.reader import Reader


@dataclass(frozen=True)
class Totals:
    """Sums over the rows."""

    rows: int
    measured: int
    moved: float
    moved_in_se: float
    saved: float
    raw_error: float

    @classmethod
    def of(cls, part: ChunkPosterior) -> Totals:
        rows, posterior = part.rows, part.posterior
        moved = np.abs(posterior.moments[0] - part.shown(rows.estimate))
        effects = part.model.effects
        # Stein's formula is for independent errors.
        unknown = part.new or (effects and effects.structure.error_correlation is not None)
        error = (0.0, 0.0) if unknown else part.model.likelihood.error_saved(rows, posterior)
        sums = np.nansum(moved), np.nansum(part.moved / rows.se), *error
        return cls(moved.size, int(rows.measured.sum()), *map(float, sums))

    def __add__(self, other: Totals) -> Totals:
        return Totals(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def error_saved(self) -> float:
        return self.saved / self.raw_error if self.raw_error else np.nan

    @property
    def saved_in_words(self) -> str:
        share = self.error_saved
        return "nearly all" if share > 0.99 else "none" if share < 0.005 else f"about {share:.0%}"


def describe(totals: Totals, model_name: str, reader: Reader[Any], new: bool) -> list[str]:
    """What was fitted, how far the estimates moved, and what that is expected to have saved."""
    groups = len(reader.grouping.places)
    covariates = ", ".join(repr(column.name) for column in reader.columns.covariates)
    columns = reader.columns
    if columns.metric:
        groups = len({key[:-1] if isinstance(key, tuple) else () for key in reader.grouping.places})
    shared = {repr(c.name): c for c in (*columns.levels, columns.period, columns.metric) if c}
    lines = [
        counted(totals.rows, "row" if columns.period or columns.metric else "unit")
        + f" in {groups:,} groups" * (groups > 1 and not new)
        + f", {model_name} prior"
        + f", centred on {covariates}" * bool(covariates)
        + f", sharing information across {', '.join(shared)}" * bool(reader.structure and shared)
        + "."
    ]
    if totals.measured:
        lines.append(
            f"Estimates moved by {totals.moved / totals.measured:.3g} on average "
            f"({totals.moved_in_se / totals.measured:.2f} standard errors)."
        )
    if totals.raw_error:
        lines.append(f"Estimated share of squared error saved: {totals.saved_in_words}.")
    return lines
