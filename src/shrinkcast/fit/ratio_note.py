"""The note on a column that looks like ratios, but was fitted as it stands."""

import re

import numpy as np

from shrinkcast.fit.estimates import EstimateReader
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats

NAME_OF_A_RATIO = re.compile(r"(?<![a-z])(a?(or|rr|hr)|irr|smr|sir|ratios?)(?![a-z])", re.I)
STRONG_EVIDENCE = np.log(100)
RATIOS = (
    "The estimates look like ratios: they are all positive, and lie to both sides of 1. If they "
    "are odds, risk or hazard ratios, with the standard errors of their logs, give log=True "
    "(--log). As it is, they are shrunk as differences, and compared with 0."
)


def ratio_notes(fitted: FittedTable) -> list[str]:
    """It needs a ratio's name, or values about 1 that a log-normal fits far better than a normal.

    Limits are not looked at here, since their shape settles the matter when they are read.
    """
    reader = fitted.reader
    if not isinstance(reader, EstimateReader) or reader.log or "low" in reader.columns.values:
        return []
    count, positive, above, *sums = fitted.source.chunks.map(reader).reduce(_sums)
    if positive < count or not 0 < above < count:
        return []
    mean, square, log_mean, log_square = np.array(sums) / count
    variance, log_variance = square - mean**2, log_square - log_mean**2
    with np.errstate(all="ignore"):
        evidence = count * (np.log(variance / log_variance) / 2 - log_mean)
    skewed = evidence > STRONG_EVIDENCE and log_mean**2 < log_variance / 4
    return (
        [RATIOS] if skewed or NAME_OF_A_RATIO.search(reader.columns.values["estimate"].name) else []
    )


def _sums(rows: Estimates) -> Floats:
    x = rows.estimate[rows.measured]
    logs = np.log(x[x > 0])
    return np.array([x.size, logs.size, np.sum(x > 1), x.sum(), x @ x, logs.sum(), logs @ logs])
