"""Check the `cov` and `cov_next` of a call."""

from __future__ import annotations

from typing import Any

import numpy as np

from shrinkcast.errors import InputError, name_rows
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.limits import ERRORS
from shrinkcast.fit.sources import InMemorySource
from shrinkcast.likelihoods.correlated.covariances import symmetric
from shrinkcast.numerics.arrays import Floats

MOST_UNITS = 4000
ROUNDING = 1e-6
"""How far from symmetric the correlations may be, as when a matrix was saved as text."""
LEAST_NEW_VARIANCE = 1e-11
"""A unit with less than this share of its variance unexplained by the others is their sum."""


def covariance_of(name: str, given: Any, data: Any, values: dict[str, Any]) -> Floats:
    """`cov` or `cov_next`, checked against the table and the call's other numeric arguments."""
    for other in ERRORS if name == "cov" else ["se_next"]:
        if values.get(other) is not None:
            raise InputError(f"give {other} or {name}, not both")
    estimate = values.get("estimate")
    table, _ = gather(data, {"estimate": estimate})
    if not isinstance(table, InMemorySource):
        raise InputError("with cov, data must be held in memory; collect or compute it first")
    indexed: Any = estimate if data is None else data
    matrix = read_covariance(name, given, indexed.index if hasattr(indexed, "iloc") else None)
    if len(matrix) != (size := table.whole().size) and indexed is not None:
        raise InputError(f"{name} is for {len(matrix):,} units, but there are {size:,}")
    return matrix


def read_covariance(name: str, given: Any, labels: Any = None) -> Floats:
    """A symmetric, positive definite copy. `labels` is the pandas index of the units, if any."""
    shape = getattr(given, "shape", None) or (len(given) if hasattr(given, "__len__") else 0,)
    if max(shape) > MOST_UNITS:
        raise InputError(
            f"{name} is for {max(shape):,} units, and the limit is {MOST_UNITS:,}. Fit "
            "independent blocks apart, or use se if the correlations are slight."
        )
    _check_labels(name, given, labels)
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a square matrix of numbers") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(
            f"{name} must be a square matrix with a row for each unit; its shape is "
            f"{matrix.shape}. For independent errors, give {name.replace('cov', 'se')}."
        )
    _refuse(name, ~np.isfinite(matrix).all(axis=1), "is blank or infinite")
    _refuse(name, matrix.diagonal() <= 0, "has a variance that is not positive")
    sd = np.sqrt(matrix.diagonal())
    correlation = matrix / sd / sd[:, None]
    _refuse(name, (np.abs(correlation - correlation.T) > ROUNDING).any(axis=1), "is not symmetric")
    _check_definite(name, correlation)
    return symmetric(matrix)


def _refuse(name: str, at_fault: Any, problem: str) -> None:
    if at_fault.any():
        raise InputError(f"{name} {problem} in {name_rows(at_fault)}, so it is not a covariance")


def _check_labels(name: str, given: Any, labels: Any) -> None:
    """A pandas matrix in another order than the estimates would be silently wrong."""
    if not hasattr(given, "iloc") or given.ndim != 2:
        return
    for other in (given.columns, labels):
        if (
            other is not None
            and set(other) == set(given.index)
            and list(other) != list(given.index)
        ):
            raise InputError(
                f"{name} lists the units in another order than its columns or the estimates do; "
                f"align them first, as with {name}.loc[names, names]"
            )


def _check_definite(name: str, correlation: Floats) -> None:
    from scipy.linalg.lapack import dpotrf

    root, failed = dpotrf(correlation, lower=True)
    dependent = np.flatnonzero(root.diagonal() ** 2 < LEAST_NEW_VARIANCE)
    if failed or dependent.size:
        raise InputError(
            f"{name} is not positive definite, from row {failed or dependent[0] + 1} on: some "
            "combination of the units would have no variance, or a negative one. Check the "
            "correlations, and leave out any unit that is a sum of others."
        )
