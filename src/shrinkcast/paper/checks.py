"""Check a prior against the conditions of Theorems 1 and 3, on a grid."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

from shrinkcast.errors import InputError
from shrinkcast.paper.flats import Target
from shrinkcast.paper.setting import Setting
from shrinkcast.priors.spherical.base import SphericalPrior, require_between
from shrinkcast.priors.spherical.conditions import (
    LEAST_VARIANCE,
    Check,
    check_laplacian,
    check_mixing,
)
from shrinkcast.priors.spherical.scale_mixture import ScaleMixture

MOST_DIMENSIONS = 10_000_000


def check_superharmonic(
    prior: SphericalPrior, p: int, root: bool = True, v_w: float = LEAST_VARIANCE
) -> Check:
    """Look on a grid for a point at which Theorem 1 of George, Liang and Xu fails.

    The condition is (iii), Δ√m ≤ 0, or (iv), Δm ≤ 0, if `root` is false. It is tried for p units
    at variances from `v_w` to v_x = 1. As v_w falls, (iv) becomes (v), Δπ ≤ 0.

    >>> import shrinkcast as sc
    >>> prior = sc.priors.Strawderman(0.5, toward=0)
    >>> check_superharmonic(prior, 5).passed, check_superharmonic(prior, 5, root=False).passed
    (True, False)
    """
    if not isinstance(prior, SphericalPrior):
        raise InputError(
            f"prior must be Harmonic, Strawderman, Faith or ScaleMixture; got {prior!r}"
        )
    require_between("v_w", v_w, LEAST_VARIANCE, 1)
    free = Target.of(prior.toward, Setting.of(_dimensions(p), 1)).free
    if free < 3:
        raise InputError(f"p must leave at least 3 dimensions to shrink; it leaves {free}")
    return check_laplacian(prior, free, v_w, root)


def check_theorem_3(h: Callable[[Any], Any], p: int) -> Check:
    """Try the conditions of Theorem 3 of George, Liang and Xu on a grid, in p dimensions.

    −(s + 1) h′/h must be l₁ + l₂, where l₁ is nondecreasing in [0, A], l₂ lies in [0, B], and
    A/2 + B ≤ (p − 2)/4. The best such split is found. The marginal must also be finite.

    >>> check_theorem_3(lambda s: 1 / (1 + s), 3)
    Numerical check of Theorem 3: failed. A/2 + B is 0.5 against a bound of 0.25.
    """
    return check_mixing(ScaleMixture(h), 1, _dimensions(p))


def _dimensions(p: Any) -> int:
    if not isinstance(p, Integral) or not 3 <= int(p) <= MOST_DIMENSIONS:
        raise InputError(f"p must be a whole number from 3 to {MOST_DIMENSIONS:,}; got {p!r}")
    return int(p)
