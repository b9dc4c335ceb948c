"""Reading the later period, and deciding which units can be scored."""

from typing import Any

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import gather
from shrinkcast.numerics.arrays import Bools, Floats


def read_later(data: Any, **values: Any) -> tuple[Chunk, Column]:
    """The column `later`, in memory, checked against the other `values` for length and index."""
    if values["later"] is None:
        raise InputError("later is needed: give its values, or a column of data=")
    source, columns = gather(data, values)
    return source.whole(), columns.values["later"]


def scorable(measured: Bools, later: Floats) -> tuple[Floats, list[str]]:
    """The later values, blank unless the unit has both periods, and notes on the others."""
    seen = ~np.isnan(later)
    if not (seen & measured).any():
        raise InputError("no unit has a value in both periods, so there is nothing to score")
    unscored = {
        "no later value took part in the fit, but not in the scores.": measured & ~seen,
        "no first value went unscored: they have no naive forecast.": ~measured,
    }
    notes = [
        f"{counted(int(units.sum()), 'unit')} with {fate}"
        for fate, units in unscored.items()
        if units.any()
    ]
    return np.where(measured, later, np.nan), notes
