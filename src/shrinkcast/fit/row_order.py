"""One order of rows for a query that is run again in each pass.

A fit refers to rows by position. A group-by, a join or a shuffle may return its rows in another
order each time, so such a query is run once and its result is kept. Only steps that are known to
keep the order are trusted: a step that is wrongly distrusted costs space, but no wrong answer.
"""

import re
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

ORDERED_POLARS_STEPS = {
    *("DF", "PROJECT", "ESTIMATED", "ROW_INDEX", "ROW", "SLICE"),
    *("SELECT", "WITH_COLUMNS", "FILTER", "FROM", "UNNEST", "EXPLODE"),
    *("UNION", "HCONCAT", "PLAN", "END"),
}
"""The first words of the lines of a query plan that only scans, selects, filters or stacks."""
UNORDERED_IN_POLARS = re.compile(
    r"maintain_order: false"
    r"|\.(unique|value_counts|mode|shuffle|sample|top_k|bottom_k|sort_by|arg_sort)\w*\("
)
ORDERED_DASK_STEPS = {"IO", "Blockwise", "Concat", "Partitions", "Repartition"}
MOST_BYTES_HELD = 20_000_000


def is_polars_query(data: Any) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(data, polars.LazyFrame)


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def in_fixed_order(data: Any) -> Any:
    """A table of the same kind whose rows come in the same order in every pass."""
    if is_polars_query(data) and not _polars_keeps_order(data):
        return _run_once(data)
    if is_dask(data) and hasattr(data, "expr") and not _dask_keeps_order(data):
        return data.persist()
    return data


def _polars_keeps_order(query: Any) -> bool:
    plan = re.sub(r'"[^"\n]*"', "", query.explain(optimized=False))
    steps = set(re.findall(r"^\s*([A-Z_]{2,})\b", plan, re.MULTILINE))
    return steps <= ORDERED_POLARS_STEPS and not UNORDERED_IN_POLARS.search(plan)


def _dask_keeps_order(frame: Any) -> bool:
    # A step that gives one number, such as a column's mean, has no order to lose.
    return all(
        step.ndim == 0 or ORDERED_DASK_STEPS & {kind.__name__ for kind in type(step).__mro__}
        for step in frame.expr.walk()
    )


def _run_once(query: Any) -> Any:
    """The result as a LazyFrame. A large one stays in a temporary file for as long as it lives."""
    import polars as pl

    if pl.Object in query.collect_schema().dtypes():  # No file can hold Python objects.
        return query.collect().lazy()
    folder = tempfile.mkdtemp(prefix="shrinkcast-")
    path = Path(folder, "rows.parquet")
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    remove = weakref.finalize(scan, shutil.rmtree, folder, ignore_errors=True)
    query.sink_parquet(path)
    if path.stat().st_size > MOST_BYTES_HELD:
        return scan
    # Held as compressed bytes, a small result needs no file, and so survives pickling.
    held = pl.scan_parquet(path.read_bytes())
    remove()
    return held
