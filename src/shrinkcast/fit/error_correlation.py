"""The correlation between the errors of one unit's metrics."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats

ROUNDING = 1e-6
LEAST_EIGENVALUE = 1e-4


def read_error_correlation(given: Any, names: list[Hashable]) -> Floats | None:
    """The matrix for the metrics in the order of their `repr`, or None if it is the identity.

    A frame is matched to the metrics by its column names. A bare matrix follows `names`, which
    are in order of first appearance.
    """
    k = len(names)
    if hasattr(given, "columns"):
        given = _by_name(given, names)
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError("error_correlation must be a number, a matrix or a frame") from None
    if not matrix.ndim:
        matrix = np.where(np.eye(k), 1, matrix)
    if matrix.shape != (k, k):
        raise InputError(
            f"error_correlation has the shape {matrix.shape}, but there are {k} metrics"
        )
    _check(matrix)
    order = sorted(range(k), key=lambda place: repr(names[place]))
    matrix = (matrix + matrix.T)[np.ix_(order, order)] / 2
    return None if np.allclose(matrix, np.eye(k), 0, ROUNDING) else matrix


def _by_name(frame: Any, names: list[Hashable]) -> Any:
    """Its rows are named by its index or by another column, or else follow its columns."""
    columns = list(getattr(frame, "column_names", frame.columns))
    wanted, headings = list(map(str, names)), {str(name): name for name in columns}
    if absent := [name for name in wanted if name not in headings]:
        raise InputError(f"error_correlation has no column for the metric {absent[0]!r}")
    cells = {heading: np.asarray(frame[name]) for heading, name in headings.items()}
    index = getattr(frame, "index", None)
    candidates = [
        *([] if index is None else [index]),
        *(cells[h] for h in headings if h not in wanted),
    ]
    labelled = [own for each in candidates if set(own := list(map(str, each))) >= set(wanted)]
    rows = labelled[0] if labelled else list(headings)
    if len(rows) != len(cells[wanted[0]]):
        raise InputError("error_correlation must have a row for each of its metrics' columns")
    return [[cells[column][rows.index(row)] for column in wanted] for row in wanted]


def _check(matrix: Floats) -> None:
    problems = {
        "has a blank or infinite entry": lambda: not np.isfinite(matrix).all(),
        "must have ones on its diagonal; was it a covariance?": lambda: (
            not np.allclose(matrix.diagonal(), 1, 0, ROUNDING)
        ),
        "must lie between -1 and 1": lambda: np.abs(matrix).max() > 1 + ROUNDING,
        "is not symmetric": lambda: not np.allclose(matrix, matrix.T, 0, ROUNDING),
        "is not positive definite: no metrics can be correlated so, unless one is an exact "
        "combination of the others. If one is, leave it out": lambda: (
            np.linalg.eigvalsh(matrix)[0] < LEAST_EIGENVALUE
        ),
    }
    for problem, found in problems.items():
        if found():
            raise InputError(f"error_correlation {problem}")
