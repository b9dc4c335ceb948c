"""Small tables of the same kind as the user's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Column
from shrinkcast.fit.sources import InMemorySource, LazySource, Source
from shrinkcast.numerics.arrays import Ints


def free_name(name: str, taken: Iterable[Any]) -> str:
    """For a column of results, beside the user's own. Some formats ignore a name's case.

    >>> free_name("rank", ["score"]), free_name("rank", ["Rank", "rank_2"])
    ('rank', 'rank_3')
    """
    folded = {str(other).casefold() for other in taken}
    names = (name if copy == 1 else f"{name}_{copy}" for copy in count(1))
    return next(own for own in names if own not in folded)


def some_rows(source: Source, columns: Sequence[Column], rows: Ints, added: dict[str, Any]) -> Any:
    """Some `rows` of the `columns`, and then the `added` ones. The result is never lazy."""
    import narwhals as nw

    backend: Any
    if not isinstance(source, InMemorySource):
        backend = "polars" if isinstance(source, LazySource) else "pandas"
    elif source.chunk.frame is not None:
        backend = source.chunk.frame.implementation
    else:
        backend = "polars" if getattr(source, "index", None) is None else "pandas"

    def of_values(name: str, values: Any) -> Any:
        is_objects = isinstance(values, np.ndarray) and values.dtype.kind == "O"
        series = nw.new_series(name, values.tolist() if is_objects else values, backend=backend)
        return series.fill_nan(None) if series.dtype.is_float() else series

    def taken(column: Column) -> Any:
        chunk = source.whole()
        if column.values is None:
            return nw.maybe_reset_index(chunk.frame.get_column(column.name)[rows])
        return of_values(column.name, np.broadcast_to(column.values, chunk.size)[rows])

    series = {column.name: taken(column) for column in columns}
    series |= {name: of_values(name, values) for name, values in added.items()}
    # Naming the backend here would pass the columns through NumPy, which has no categories.
    return nw.from_dict(series).to_native()
