"""Which effects each row of a part has, arranged for quick elimination.

The effects are eliminated in three stages, each cheaper than a dense solve by a factor of the
number of labels:

1. Each unit's own effects, in one small block a unit.
2. The *nested* levels: the one with the most labels that no unit straddles, then any that holds
   that one's labels whole, and so on. Each label then costs a few operations.
3. The *border*, as one dense matrix: β, the levels that cross those, and the common walk.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkcast.errors import InputError
from shrinkcast.model.structure.blocks import Blocks
from shrinkcast.model.structure.labels import FIRST_LEVEL, PERIOD, UNIT
from shrinkcast.model.structure.variances import Variances
from shrinkcast.numerics.arrays import Bools, Floats, Ints

MOST_PAIRS = 60_000_000
"""The sum, over the units, of the square of the number of rows."""
MOST_BORDER = 4000
MOST_ENTRIES = 200_000_000
"""Of a dense array: rows × variance parameters, or nested labels × border."""
VALUES_AT_ONCE = 100_000


class Level(NamedTuple):
    """One effect for each label and metric that occur together."""

    code: Ints
    """Each row's effect."""
    row: Ints
    """One row of each effect."""
    parameter: Ints
    """The place in θ of each effect's log variance."""
    key: Floats
    """Each effect's label and metric as one number, ascending."""
    loading: Floats | float = 1.0
    """How many times each row has its effect."""


class Exceptions(NamedTuple):
    """Variances that are added for the few effects that are unlike the others."""

    of_labels: tuple[tuple[int, Floats, Floats], ...] = ()
    """A level's place, some of its keys, and their variances."""
    jumps: tuple[Floats, ...] = ()
    """(3, jumps): a unit and metric as one number, ascending; the first period after its jump;
    and the jump's variance."""


NO_EXCEPTIONS = Exceptions()


class CoefficientPrior(NamedTuple):
    """Independent normals for β, as (metrics, q). A precision of 0 is a flat prior."""

    mean: Floats
    precision: Floats


class Layout:
    """Its arrays have the rows in the order of `rows`, which is that of `Blocks`."""

    def __init__(
        self,
        rows: Ints,
        labels: Floats,
        metric: Ints,
        design: Floats,
        variances: Variances,
        coefficients: CoefficientPrior,
        error_correlation: Floats | None,
        exceptions: Exceptions = NO_EXCEPTIONS,
    ) -> None:
        """`rows` says where the part's rows are in the table, which the next three describe."""
        self._error_correlation = error_correlation
        self.variances, self.coefficients, terms = variances, coefficients, variances.terms
        unit = _numbered(labels[UNIT, rows]) if terms.units else np.arange(rows.size)
        size = np.bincount(unit)[unit]
        order = np.lexsort((unit, size))
        self.rows, unit, size = rows[order], unit[order], size[order]
        labels, design, self.metric = labels[:, self.rows], design[:, self.rows], metric[self.rows]
        self.offset = np.vecdot(coefficients.mean[self.metric], design.T)

        self.levels = [
            self._level(labels[FIRST_LEVEL + level], variances.of_level(place))
            for place, level in enumerate(terms.levels)
        ]
        self.nested = _nested(self.levels, unit)
        """The places of those levels, innermost first."""
        periods, period = np.unique(labels[PERIOD] * terms.periods, return_inverse=True)
        self.periods = periods
        self._lay_border(design, periods, period)
        self._check_size(size)
        self.blocks = Blocks(size, VALUES_AT_ONCE // self.width + 200)
        self.border_runs = [self.border[run.rows] for run in self.blocks.runs]
        self._sort_pairs(periods, period)
        first, second, lag = self.kinds
        self.error_correlation = None
        """Of each kind of pair."""
        if error_correlation is not None:
            self.error_correlation = error_correlation[first, second] * (lag == 0)
        self.period, self.series = labels[PERIOD], labels[UNIT] * terms.metrics + self.metric
        self.allow(exceptions)

    def allow(self, exceptions: Exceptions) -> None:
        """Set the exceptions' variances: `of_labels` by level, and `added_within` as blocks."""
        self.exceptions, self.added_within = exceptions, np.zeros(1)
        self.of_labels = [np.zeros(level.key.size) for level in self.levels]
        for place, keys, variance in exceptions.of_labels:
            self.of_labels[place] += _looked_up(keys, variance, self.levels[place].key)
        for series, start, variance in exceptions.jumps:
            after = self.period >= _looked_up(series, start, self.series)
            sd = np.sqrt(_looked_up(series, variance, self.series)) * after
            self.added_within = self.added_within + self.blocks.outer(sd) * self.same_metric

    @property
    def same_metric(self) -> Bools:
        """Of each pair of rows in a unit."""
        return (self.kinds[0] == self.kinds[1])[self.kind]

    def for_rows(self, rows: Ints, labels: Floats, metric: Ints, design: Floats) -> Layout:
        """The same model for other rows."""
        model = self.variances, self.coefficients, self._error_correlation, self.exceptions
        return Layout(rows, labels, metric, design, *model)

    def _level(self, label: Floats, first_parameter: int) -> Level:
        key = label * self.variances.terms.metrics + self.metric
        keys, row, code = np.unique(key, return_index=True, return_inverse=True)
        return Level(code, row, first_parameter + self.metric[row], keys)

    def _lay_border(self, design: Floats, periods: Floats, period: Ints) -> None:
        """β's columns come first and the walk's last. The walk's unknowns are its steps."""
        k, q = self.coefficients.mean.shape
        columns, parameters, self.width = [*(self.metric * q + np.arange(q)[:, None])], [], k * q
        self.first_column: dict[int, int] = {}
        """Of each level in the border."""
        for place, level in enumerate(self.levels):
            if place not in self.nested:
                columns.append(self.width + level.code)
                parameters.append(level.parameter)
                self.first_column[place], self.width = self.width, self.width + level.row.size
        self.first_step, spans = self.width, np.ones(self.width - k * q)
        if self.variances.terms.periods:
            columns.append(self.width + period * k + self.metric)
            parameters.append(np.tile(self.variances.walk + np.arange(k), periods.size))
            spans = np.append(spans, np.diff(periods, prepend=periods[0] - 1).repeat(k))
            self.width += periods.size * k
        self.parameter = np.concatenate([np.empty(0, np.intp), *parameters])
        self.span = spans
        """Each column after β's has the prior variance span · exp(θ[parameter])."""
        self.columns = np.array(columns).T
        self.values = np.vstack([design, np.ones((len(columns) - q, period.size))]).T
        ends = len(columns) * np.arange(period.size + 1)
        self.border: Any = sparse.csr_array(
            (self.values.ravel(), self.columns.ravel(), ends), (period.size, self.width)
        )
        self.transposed_border = self.border.T.tocsr()

    def _sort_pairs(self, periods: Floats, period: Ints) -> None:
        """Pairs of rows with the same two metrics and lag are of one kind."""
        k, first, second = self.variances.terms.metrics, self.blocks.first, self.blocks.second
        lags, lag = np.unique(np.abs(periods - periods[:, None]), return_inverse=True)
        key = (lag.reshape(periods.size, -1)[period[first], period[second]] * k) * k
        key += self.metric[first] * k
        key += self.metric[second]
        present = np.bincount(key) > 0
        self.kind = (present.cumsum() - 1).astype(np.int32)[key]
        of_lag, one, other = np.unravel_index(np.flatnonzero(present), (lags.size, k, k))
        self.kinds = one, other, lags[of_lag]

    def summed_steps(self, matrix: Floats, transposed: bool = False) -> Floats:
        """T @ matrix, where T turns the walk's steps into its levels, and leaves the rest."""
        result = matrix.copy()
        walk = result[self.first_step :].reshape(
            -1, self.variances.terms.metrics, *matrix.shape[1:]
        )
        walk = walk[::-1] if transposed else walk
        np.cumsum(walk, axis=0, out=walk)
        return result

    def _check_size(self, size: Ints) -> None:
        nested = sum(self.levels[place].row.size for place in self.nested)
        if size.sum() > MOST_PAIRS:
            raise InputError(
                f"units have up to {size.max():,} rows each. The limit is {MOST_PAIRS:,} for the "
                f"sum of the squares of those numbers, and this table has {size.sum():,}. Use "
                "fewer or longer periods, or split the table with `by`."
            )
        if self.width > MOST_BORDER or self.width * nested > MOST_ENTRIES:
            most = min(MOST_BORDER, MOST_ENTRIES // max(nested, 1))
            raise InputError(
                f"the covariates, the periods and the labels of crossed levels come to "
                f"{self.width:,}, counting each metric apart, and the limit here is {most:,}. "
                "Merge labels or periods, leave out a level, or split the table with `by`."
            )
        if size.size * self.variances.size > MOST_ENTRIES:
            raise InputError(
                f"with {self.variances.terms.metrics} metrics the limit is "
                f"{MOST_ENTRIES // self.variances.size:,} rows, and there are {size.size:,}. "
                "Fit fewer metrics together, or split the table with `by`."
            )


def _looked_up(keys: Floats, values: Floats, wanted: Floats) -> Floats:
    """The value of each `wanted` key, or 0."""
    place = np.searchsorted(keys, wanted).clip(max=keys.size - 1)
    return np.where(keys[place] == wanted, values[place], 0)


def _numbered(values: Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _nested(levels: list[Level], unit: Ints) -> list[int]:
    chosen, inner = [], unit
    for place in sorted(range(len(levels)), key=lambda place: -levels[place].row.size):
        code = levels[place].code
        parent = np.empty(inner.max() + 1, dtype=np.intp)
        parent[inner] = code
        if np.array_equal(parent[inner], code):
            chosen.append(place)
            inner = code
    return chosen
