"""`--effects`: the effects of all of a fit's levels, as one table."""

import polars as pl

from shrinkcast.files.header import distinct_names
from shrinkcast.fit.level_effects import RESULTS
from shrinkcast.fit.result import Fit, fitted_table


def stacked_effects(fit: Fit, level: float) -> pl.DataFrame:
    """The columns are any groups and metric, the level's name, the label, and the results."""
    columns, tables = fitted_table(fit).reader.columns, []
    by = [column.name for column in columns.by]
    names = distinct_names([*by, "level", "label", *RESULTS])
    for name in (column.name for column in columns.levels):
        effects = fit.effects(name, level)
        labels = pl.Series([name] * len(effects)), effects[name].cast(pl.String)
        parts = *map(effects.get_column, by), *labels, *effects.get_columns()[-len(RESULTS) :]
        tables.append(pl.DataFrame(dict(zip(names, parts, strict=True))))
    return pl.concat(tables)
