"""What to shrink toward: a point or an affine subspace (Section 4 of the paper)."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError, name_rows
from shrinkcast.numerics.arrays import Floats


@dataclass(frozen=True, init=False, eq=False)
class Subspace:
    """The affine subspace offset + span(columns of basis), with a row for each unit.

    The prior is flat along it and shrinks the rest, as in equation (32) of George, Liang and Xu.

    >>> import shrinkcast as sc
    >>> line = Subspace(np.arange(5.0))
    >>> fit = sc.shrink([0, 2, 4, 6, 8], 1, prior=sc.priors.Harmonic(toward=line))
    >>> fit.posterior.mean().round(9).tolist()
    [0.0, 2.0, 4.0, 6.0, 8.0]
    """

    basis: Floats
    offset: Floats

    def __init__(self, basis: ArrayLike, offset: ArrayLike = 0) -> None:
        columns = finite_numbers("basis", basis)
        if columns.ndim not in (1, 2):
            raise InputError("basis must have a row for each unit and a column for each direction")
        object.__setattr__(self, "basis", columns[:, None] if columns.ndim == 1 else columns)
        object.__setattr__(self, "offset", finite_numbers("offset", offset))
        if self.offset.shape not in ((), (len(columns),)):
            raise InputError(f"offset must be a number or {len(columns)} values, as basis has")


Toward = ArrayLike | Subspace | None
Target = Subspace | float | None
"""A checked `Toward`. None is the span of an intercept and the covariates."""


def as_target(toward: Toward) -> Target:
    """A number stays one, since it suits a table of any length."""
    if toward is None or isinstance(toward, Subspace):
        return toward
    point = finite_numbers("toward", toward)
    if point.ndim > 1:
        raise InputError("toward must be a number, one value for each unit, or a Subspace")
    return Subspace(np.empty((point.size, 0)), point) if point.ndim else float(point)


def finite_numbers(name: str, values: ArrayLike) -> Floats:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers; got {reprlib.repr(values)}") from None
    if not np.isfinite(numbers).all():
        where = f"; it is not in {name_rows(~np.isfinite(numbers))}" * (numbers.ndim == 1)
        raise InputError(f"{name} must be finite{where}")
    return numbers
