"""Small tables of the same kind as the user's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Column
from shrinkcast.fit.sources import Source
from shrinkcast.numerics.arrays import Ints


def some_rows(source: Source, columns: Sequence[Column], rows: Ints, added: dict[str, Any]) -> Any:
    """Some `rows` of the `columns`, and then the `added` ones. The result is never lazy."""
    import narwhals as nw

    chunk = source.whole()
    if chunk.frame is not None:
        backend = chunk.frame.implementation
    else:
        backend = "polars" if getattr(source, "index", None) is None else "pandas"

    def of_values(name: str, values: Any) -> Any:
        series = nw.new_series(name, values, backend=backend)
        return series.fill_nan(None) if series.dtype.is_float() else series

    def taken(column: Column) -> Any:
        if column.values is None:
            return nw.maybe_reset_index(chunk.frame.get_column(column.name)[rows])
        values = np.broadcast_to(column.values, chunk.size)[rows]
        return of_values(column.name, values.tolist() if values.dtype.kind == "O" else values)

    series = {column.name: taken(column) for column in columns}
    series |= {name: of_values(name, values) for name, values in added.items()}
    return nw.from_dict(series, backend=backend).to_native()
