"""From one row an observation to one row a unit, in a single pass over the table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.case_mix import CrossProducts
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.periods import Clock
from shrinkcast.fit.sources import ArraySource, InMemorySource, LazySource, Results, Source
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups

SAME = 1e-12
"""Numbers whose ratio is this near to 1 differ only by rounding."""

Adjust = Callable[[Chunk, Floats], tuple[Floats, CrossProducts]]


@dataclass(frozen=True)
class Tally:
    """Each unit's first row, and the moments of its values.

    Units are in order of first appearance. One name in two `by` groups is two units, and so
    is one name in two periods or metrics.
    """

    chunk: Chunk
    columns: Columns
    """What describes a unit: its name, group, labels, covariates and `n_next`."""
    moments: Moments
    logs: Moments
    """Those of the logs of the positive values."""
    blank: int
    """How many values were left out."""
    varying: frozenset[int]
    """The places of the covariates that vary within a unit. In new rows, none may."""
    new: bool
    products: CrossProducts | None
    """If the values were adjusted for their case mix."""

    @classmethod
    def of(
        cls, chunk: Chunk, columns: Columns, new: bool = False, adjust: Adjust | None = None
    ) -> Tally:
        """The covariates of `new` rows are checked later, since a known unit needs none."""
        others = dict(columns.values)
        column, unit = others.pop("value"), others.pop("unit")
        value = chunk.numbers(column)
        chunk.refuse(column, np.isinf(value), "is infinite", "Leave it blank if there is no value.")
        nameless = chunk.unlabelled(unit)
        chunk.refuse(unit, nameless, "is blank", "Every observation needs the name of its unit.")
        for label in filter(None, [*columns.levels, columns.period, columns.metric]):
            advice = f"Every observation needs its {label.role}."
            chunk.refuse(label, chunk.unlabelled(label), "is blank", advice)
        if columns.period and not new:
            Clock.of(chunk, columns.period, ~np.isnan(value))  # It refuses what is not a period.
        _check_descriptions(chunk, others.get("n_next"), [] if new else columns.covariates)
        described = replace(columns, values=others, unit=unit)
        blank = int(np.isnan(value).sum())
        value, products = adjust(chunk, value) if adjust else (value, None)
        moments = Moments.of_each(value)
        logs = Moments.of_each(np.log(np.where(value > 0, value, np.nan)))
        return cls(chunk, described, moments, logs, blank, frozenset(), new, products)._by_unit()

    def __add__(self, other: Tally) -> Tally:
        """Only tables that are not held in memory have chunks, and their columns are named."""
        import narwhals as nw

        frame = nw.concat([self.chunk.frame, other.chunk.frame])
        moments = Moments(*map(np.append, self.moments, other.moments))
        logs = Moments(*map(np.append, self.logs, other.logs))
        blank, varying = self.blank + other.blank, self.varying | other.varying
        products = self.products and other.products and self.products.joined(other.products)
        chunk = Chunk(frame, len(frame))
        return Tally(
            chunk, self.columns, moments, logs, blank, varying, self.new, products
        )._by_unit()

    def _by_unit(self) -> Tally:
        assert self.columns.unit is not None
        keys = filter(None, [self.columns.unit, self.columns.period, *self.columns.by])
        units, first = number_units(self.chunk, list(keys))
        leader, covariates = first[units.code], self.columns.covariates
        for column in [*self.columns.values.values(), *self.columns.levels, *covariates * self.new]:
            self._require_constant(column, leader)
        varying = {k for k, column in enumerate(covariates) if self._differs(column, leader).any()}
        named = [column.name for column in self.columns.all() if column.values is None]
        frame = self.chunk.frame
        if frame is not None:
            # A frame needs a column to have a length, even when every argument came as values.
            frame = frame[first, list(dict.fromkeys(named)) or frame.columns[:1]]
        columns = _each_column(self.columns, lambda column: _rows_of(column, first))
        return replace(
            self,
            chunk=Chunk(frame, first.size),
            columns=columns,
            moments=self.moments.merged(units),
            logs=self.logs.merged(units),
            varying=self.varying | varying,
            products=self.products and self.products.merged(units),
        )

    def _differs(self, column: Column, first_of_unit: Ints) -> Bools:
        if column.role == "level" or not self.chunk.is_numeric(column):
            code = self.chunk.labels(column)[1]
            return code != code[first_of_unit]
        values = np.nan_to_num(self.chunk.numbers(column))
        return np.abs(values - values[first_of_unit]) > SAME * np.abs(values)

    def _require_constant(self, column: Column, first_of_unit: Ints) -> None:
        differs = self._differs(column, first_of_unit)
        if differs.any():
            assert self.columns.unit is not None
            names, code = self.chunk.labels(self.columns.unit)
            roles = [each.role for each in (self.columns.period, self.columns.metric) if each]
            advice = "Give all its rows one value, or name the parts as different units."
            raise InputError(
                f"{column} varies within unit {names[code[differs.argmax()]]!r}"
                + f" in one {' and '.join(roles)}" * bool(roles)
                + f", but it must describe the unit as a whole. {advice}"
            )

    def as_table(self, like: Source, added: list[Column]) -> tuple[Source, Columns]:
        """The units with `added` columns, as a table of the kind that the observations were."""
        taken = {column.name for column in self.columns.all()}
        new = {each.role: replace(each, name=underscored(each.name, taken)) for each in added}
        columns = replace(self.columns, values=new | self.columns.values)
        if isinstance(like, ArraySource):
            index = None if like.index is None else range(self.chunk.size)
            return ArraySource(columns.all(), self.chunk.size, index), columns
        frame = _frame_of(self.chunk, columns.all())
        return _Returned(frame, like), _each_column(columns, lambda c: replace(c, values=None))


def _check_descriptions(chunk: Chunk, n_next: Column | None, covariates: list[Column]) -> None:
    """Refuse bad cells now, while the rows can be named as the user knows them."""
    if n_next is not None:
        size = chunk.numbers(n_next)
        advice = "It is the size of the next sample; a blank means the same as this one."
        chunk.refuse(n_next, (size <= 0) | np.isinf(size), "is not positive and finite", advice)
    for column in covariates:
        if chunk.is_numeric(column):
            blank = ~np.isfinite(chunk.numbers(column))
        else:
            blank = chunk.unlabelled(column)
        chunk.refuse(
            column, blank, "is blank or infinite", "Fill it in, or leave out the covariate."
        )


def number_units(chunk: Chunk, keys: list[Column]) -> tuple[Groups, Ints]:
    """Number the distinct keys in order of first appearance, and give each one's first row."""
    code = chunk.labels(keys[0])[1]
    for column in keys[1:]:
        labels, inner = chunk.labels(column)
        code = np.unique(code * len(labels) + inner, return_inverse=True)[1]
    first = np.full(code.max() + 1, chunk.size)
    np.minimum.at(first, code, np.arange(chunk.size))
    order = np.argsort(first)
    return Groups(np.argsort(order)[code], first.size), first[order]


def _each_column(columns: Columns, change: Callable[[Column], Column]) -> Columns:
    change = cache(change)  # The metric must stay the same object as the last of `by`.
    return Columns(
        {role: change(column) for role, column in columns.values.items()},
        list(map(change, columns.covariates)),
        list(map(change, columns.by)),
        columns.unit and change(columns.unit),
        list(map(change, columns.levels)),
        columns.period and change(columns.period),
        columns.metric and change(columns.metric),
    )


def _rows_of(column: Column, rows: Ints) -> Column:
    if column.values is None or not column.values.ndim:
        return column
    return replace(column, values=column.values[rows])


def underscored(name: str, taken: Collection[Any]) -> str:
    """The name, with as many underscores added as set it apart from those that are taken."""
    return underscored(f"{name}_", taken) if name in taken else name


def _frame_of(chunk: Chunk, columns: list[Column]) -> Any:
    """A Narwhals frame that holds all the columns, whether they were named or given as values."""
    import narwhals as nw

    frame = nw.maybe_reset_index(chunk.frame)
    for column in columns:
        if column.values is not None:
            values = np.broadcast_to(column.values, chunk.size)
            cells = values.tolist() if values.dtype.kind == "O" else values.copy()
            new = nw.new_series(column.name, cells, backend=frame.implementation)
            frame = frame.with_columns(new.fill_nan(None) if values.dtype.kind == "f" else new)
    return frame.select(*dict.fromkeys(column.name for column in columns))


class _Returned(InMemorySource):
    """Units are fitted in memory, and handed back lazily if the observations came so."""

    def __init__(self, frame: Any, like: Source) -> None:
        super().__init__(Chunk(frame, len(frame)), frame.columns)
        self.kind = type(like)

    def extended(self, names: Sequence[str], results: Results) -> Any:
        table = super().extended(names, results)
        if issubclass(self.kind, InMemorySource):
            return table
        if issubclass(self.kind, LazySource):
            return table.lazy()
        import dask.dataframe

        return dask.dataframe.from_pandas(table, npartitions=1)
