"""Small tables of the same kind as the user's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Column
from shrinkcast.fit.sources import InMemorySource, LazySource, Source
from shrinkcast.numerics.arrays import Ints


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
    return nw.from_dict(series, backend=backend).to_native()
