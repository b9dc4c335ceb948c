"""One chunk of a table, as checked numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import Memo, cached


@dataclass(frozen=True)
class Rows(Memo):
    """What every kind of data has. Each likelihood adds the columns that it needs."""

    groups: Groups
    covariates: Floats
    """(k, rows), with categories as indicators and no intercept."""
    first_row: int
    """How many rows of the table come before these."""
    estimate: Floats
    """The raw estimate, NaN for a blank row."""
    se: Floats
    """Its standard error. A blank row may have one, which says how precise a unit it is."""
    labels: Floats | None = field(default=None, kw_only=True)
    """With levels, periods or metrics, each row's labels as numbers: see `structure/labels.py`."""

    @cached
    def measured(self) -> Bools:
        return ~np.isnan(self.estimate)

    @cached
    def measured_groups(self) -> Groups:
        return self.groups if self.measured.all() else self.groups.take(self.measured)


R = TypeVar("R", bound=Rows)


@dataclass(frozen=True)
class Estimates(Rows):
    """Rows with normal errors."""

    se_next: Floats
    """NaN only on a blank row, which then takes its group's median standard error."""
    size: Floats | None = None
    """The sample size or exposure of each row, for data that have one. It is 0 if unknown."""
