"""`--error-correlation`: a number, or a file with a matrix."""

from contextlib import suppress
from typing import Any

import polars as pl

from shrinkcast.cli.options import Options
from shrinkcast.errors import InputError
from shrinkcast.files.header import Wanted, fold
from shrinkcast.files.reading import read_table
from shrinkcast.files.table import AS_WRITTEN, Table
from shrinkcast.fit.labelling import MOST_METRICS


def read_correlation(given: str, table: Table, metric: str, options: Options) -> Any:
    """The number, or a frame whose columns have the names of the `table`'s metrics."""
    with suppress(ValueError):
        return float(given.replace(",", "."))
    cells = pl.nth(table.frame.collect_schema().names().index(metric))
    labels = table.frame.select(cells.drop_nulls().unique(maintain_order=True)).collect()
    if not 0 < labels.height <= MOST_METRICS:
        return 0  # The fit refuses such a column, and says why.
    wanted = [Wanted(str(label)) for label in labels.to_series()]
    try:
        matrix = read_table(given, wanted, encoding=options.encoding, decimal=options.decimal)
    except InputError as error:
        raise InputError(
            f"--error-correlation takes a number, or a file with a row and a column for each "
            f"metric, headed by their names. With {given}: {error}"
        ) from None
    # The rows' names, like the headings, may differ from the metrics' in case or spacing.
    folded = {fold(name): name for name in matrix.names}
    metrics, columns = {heading: name for name, heading in matrix.names.items()}, {}
    for column in matrix.frame.collect():
        if column.name in metrics:
            columns[metrics[column.name]] = column.to_list()
        elif not column.name.startswith(AS_WRITTEN):
            names = map(str, column)
            columns[column.name] = [
                n if n in matrix.names else folded.get(fold(n), n) for n in names
            ]
    labels_of_rows = [set(each) for name, each in columns.items() if name not in matrix.names]
    absent = min((matrix.names.keys() - each for each in labels_of_rows), key=len, default=())
    if absent:
        raise InputError(f"--error-correlation {given} has no row for the metric {min(absent)!r}")
    return pl.DataFrame(columns)
