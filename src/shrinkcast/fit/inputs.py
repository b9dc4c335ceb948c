"""The arguments of a call, sorted into columns and the table that they belong to."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column, is_polars, require_column
from shrinkcast.fit.row_order import in_fixed_order, is_dask, is_polars_query
from shrinkcast.fit.sources import ArraySource, InMemorySource, LazySource, Source, no_rows

LABELS = ("unit", "by", "level", "metric", "test", "arm")


@dataclass(frozen=True)
class Columns:
    """The columns of one call. `values` holds the numeric ones that were given, by keyword."""

    values: dict[str, Column]
    covariates: list[Column]
    by: list[Column]
    unit: Column | None
    levels: list[Column] = field(default_factory=list)
    period: Column | None = None
    metric: Column | None = None
    """It is also the last of `by`, since each metric has its own scale, centre and ranks."""

    @property
    def labelled(self) -> bool:
        """Whether they say how the rows are related."""
        return bool(self.levels or self.period or self.metric)

    def all(self) -> list[Column]:
        labels = [*filter(None, [self.unit, self.period]), *self.by, *self.levels]
        return [*labels, *self.values.values(), *self.covariates]


def gather(
    data: Any,
    values: Mapping[str, Any],
    covariates: Any = None,
    by: Any = None,
    unit: Any = None,
    levels: Any = None,
    period: Any = None,
    metric: Any = None,
) -> tuple[Source, Columns]:
    """Check that the arguments make one table. Values are copied, so later edits cannot leak in."""
    reader = _ArgumentReader(data)
    singles = {"unit": unit, "period": period, "metric": metric}
    unit, period, metric = (
        None if given is None else reader.one(role, given) for role, given in singles.items()
    )
    columns = Columns(
        {role: reader.one(role, given) for role, given in values.items() if given is not None},
        reader.several("covariate", covariates),
        reader.several("by", by) + [metric] * bool(metric),
        unit,
        reader.several("level", levels),
        period,
        metric,
    )
    source = _of_arrays(columns, reader.index) if data is None else _of_frame(data, columns)
    for column in columns.all():
        if column.values is None:
            require_column(column.role, column.name, source.names)
        elif column.values.ndim and not isinstance(source, InMemorySource):
            raise InputError(f"{column} must name a column when data is not held in memory")
        elif column.values.ndim and len(column.values) != source.whole().size:
            raise InputError(
                f"{column} has {len(column.values):,} values, "
                f"but the table has {source.whole().size:,} rows"
            )
    return source, columns


class _ArgumentReader:
    """Turns arguments into columns, and sees that pandas objects share one index."""

    def __init__(self, data: Any) -> None:
        self.has_data = data is not None
        self.index = data.index if _is_pandas(data) else None
        self.labels = data.columns if _is_pandas(data) and data.ndim == 2 else ()
        self.names: set[str] = set()

    def one(self, role: str, given: Any, name: str | None = None) -> Column:
        if isinstance(given, str):
            if not self.has_data:
                raise InputError(f"{role}={given!r} names a column, so pass the table as data=")
            return Column(role, given)
        if isinstance(given, int | np.integer) and given in self.labels:
            raise InputError(
                f"{role}={given} could be a number or a column of data. "
                f"Give data[{given}] for the column, or {given}.0 for the number."
            )
        if _is_pandas(given):
            self._check_index(role, given.index)
        values = _array(role, given)
        if values.ndim > 1:
            raise InputError(f"{role} must have one value a row; its shape is {values.shape}")
        name = name or role
        while name in self.names:
            name += "_"
        self.names.add(name)
        return Column(role, name, values, role == "covariate" and _is_categorical(given))

    def several(self, role: str, given: Any) -> list[Column]:
        if given is None or (isinstance(given, list | tuple) and not given):
            return []
        if isinstance(given, str):
            return [self.one(role, given)]
        if self._lists_columns(given):
            distinct = {each if isinstance(each, str) else id(each): each for each in given}
            return [self.one(role, each) for each in distinct.values()]
        if isinstance(given, Mapping):
            return [self.one(role, values, str(name)) for name, values in given.items()]
        if hasattr(given, "collect"):
            raise InputError(f"{role} is a lazy table; pass that as data=, and name its columns")
        if hasattr(given, "columns"):
            names = getattr(given, "column_names", given.columns)
            return [self.one(role, given[name], str(name)) for name in names]
        values = _array(role, given)
        if values.ndim != 2:
            return [self.one(role, given)]
        return [self.one(role, column, f"{role}_{k + 1}") for k, column in enumerate(values.T)]

    def _lists_columns(self, given: Any) -> bool:
        """Whether it holds names or Series, such as `data.columns[2:]`, rather than rows."""
        if isinstance(given, list | tuple):
            first = given[0]
            return type(first).__name__ == "Series" or (self.has_data and isinstance(first, str))
        is_index = type(given).__name__ == "Index"
        return is_index and all(isinstance(name, str) and name in self.labels for name in given)

    def _check_index(self, role: str, index: Any) -> None:
        if self.index is None:
            self.index = index
        elif len(index) == len(self.index) and not index.equals(self.index):
            raise InputError(
                f"{role} has a different pandas index from the other columns; align them first"
            )


def _is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def _array(role: str, given: Any) -> NDArray[Any]:
    if type(given).__name__ == "MaskedArray":
        given = given.tolist()
    try:
        values = np.array(given)
    except (TypeError, ValueError):
        raise InputError(f"{role} must be a number, or have one value a row") from None
    # NumPy turns a list that mixes numbers and text into all text.
    if values.dtype.kind == "U" and isinstance(given, list | tuple):
        return np.array(given, dtype=object)
    # It also rounds whole numbers that have a blank among them, and drops time zones.
    if (role in LABELS or _is_categorical(given)) and values.ndim == 1:
        dtype = getattr(given, "dtype", getattr(given, "type", None))
        rounded = values.dtype.kind == "f" and not re.search("float|double", str(dtype).lower())
        if rounded or getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None):
            cells = getattr(given, "to_pylist", getattr(given, "tolist", lambda: given))()
            return np.fromiter(cells, dtype=object, count=len(values))
    return _in_common_units(role, values) if values.dtype.kind in "mM" else values


def _is_categorical(given: Any) -> bool:
    return type(getattr(given, "dtype", None)).__name__ == "CategoricalDtype"


def _in_common_units(role: str, times: NDArray[Any]) -> NDArray[Any]:
    """Dates and durations in days or microseconds, which Python and every dataframe can hold."""
    kind, unit = times.dtype.kind, np.datetime_data(times.dtype)[0]
    if kind == "m" and unit in ("Y", "M"):
        raise InputError(f"{role} has durations in months or years; give them as whole numbers")
    common = times.astype("M8[D]" if kind == "M" and unit in "YMWD" else f"{kind}8[us]")
    if role == "period" or ((common == times) | np.isnat(times)).all():
        return common
    return times.astype(f"{kind}8[ns]")


def _of_arrays(columns: Columns, index: Any) -> Source:
    ordered = [*columns.values.values(), *columns.all()]
    sizes = [len(c.values) for c in ordered if c.values is not None and c.values.ndim]
    if sizes and sizes[0] == 0:
        raise no_rows()
    return ArraySource(columns.all(), sizes[0] if sizes else 1, index)


def _of_frame(data: Any, columns: Columns) -> Source:
    used = list(dict.fromkeys(column.name for column in columns.all() if column.values is None))
    if is_polars_query(data):
        return LazySource(in_fixed_order(data), used)
    if is_dask(data):
        from shrinkcast.fit.cluster import DaskSource

        return DaskSource(in_fixed_order(data), used)
    frame = data if is_polars(data) else _wrapped(data)
    if len(frame) == 0:
        raise no_rows()
    return InMemorySource(Chunk(frame.clone(), len(frame)), frame.columns)


def _wrapped(data: Any) -> Any:
    import narwhals as nw

    try:
        return nw.from_native(data, eager_only=True)
    except TypeError:
        raise InputError(
            f"data must be a pandas, Polars, Arrow or Dask table; got {type(data).__name__}"
        ) from None
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"data has columns that share a name: {error}") from None
