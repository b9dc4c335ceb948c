"""The noise of one problem, and many copies of that problem as the groups of one table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError, name_rows
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import FittedPrior, fit_prior
from shrinkcast.model.prior import Prior
from shrinkcast.model.rows import Estimates
from shrinkcast.model.targets import Subspace, as_target, finite_numbers
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.mixture.prior import Mixture
from shrinkcast.priors.normal import Normal

FURTHEST = 1e12


@dataclass(frozen=True)
class Setting:
    """The standard errors of p estimates, and of their next measurements."""

    se: Floats
    se_next: Floats

    @classmethod
    def of(cls, size: int, se: ArrayLike, se_next: ArrayLike | None = None) -> Setting:
        now = positive("se", se, size)
        return cls(now, now if se_next is None else positive("se_next", se_next, size))

    @classmethod
    def around(
        cls, mu: ArrayLike, se: ArrayLike, se_next: ArrayLike | None
    ) -> tuple[Floats, Setting]:
        """The true values too. Far enough from zero, adding the noise would not change a double."""
        mu = vector("mu", mu)
        setting = cls.of(mu.size, se, se_next)
        if (too_far := np.abs(mu) / FURTHEST > setting.se).any():
            raise InputError(
                f"mu is over {FURTHEST:.0e} standard errors from zero in {name_rows(too_far)}; "
                "move the origin"
            )
        return mu, setting

    @classmethod
    def of_vectors(cls, se: ArrayLike, se_next: ArrayLike | None) -> Setting:
        """For calls in which only the standard errors can tell how many units there are."""
        given = (
            finite_numbers("se", se),
            finite_numbers("se_next", 1 if se_next is None else se_next),
        )
        if not any(values.ndim and values.size for values in given):
            raise InputError("se must have one value for each unit, such as [1.0] * 5")
        return cls.of(max(values.size for values in given), se, se_next)

    @property
    def size(self) -> int:
        return self.se.size

    @property
    def pooled_share(self) -> Floats:
        """v_w/v_x for each unit, which is also the weight of x in w."""
        return 1 / (1 + (self.se / self.se_next) ** 2)

    @property
    def proportional(self) -> bool:
        return _constant(self.se_next / self.se)

    @property
    def equal(self) -> bool:
        return _constant(self.se) and self.proportional

    def pooled(self, x: Floats, y: Floats) -> Floats:
        """w, equation (14)."""
        return y + self.pooled_share * (x - y)

    def naive_logpdf(self, x: Floats, y: Floats) -> Floats:
        """log p_U(y | x), equation (4)."""
        sd = np.hypot(self.se, self.se_next)
        return -(((y - x) / sd) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) * sd)).sum(axis=-1)

    def fit(
        self, prior: Prior, x: Floats, factor: Floats | float = 1.0, df: float | None = None
    ) -> tuple[FittedPrior, Estimates]:
        """Fit each row of the (copies, p) array x as a group, with its standard errors × `factor`.

        With `df`, the scale of those standard errors is integrated out.
        """
        groups = Groups(np.arange(len(x)).repeat(self.size), len(x))
        se, se_next = (
            np.broadcast_to(s * factor, x.shape).ravel() for s in (self.se, self.se_next)
        )
        rows = Estimates(groups, np.empty((0, x.size)), 0, x.ravel(), se, se_next)
        likelihood = NormalLikelihood() if df is None else NormalLikelihood().with_unknown_scale(df)
        return fit_prior(self._repeated(prior, len(x)), likelihood, InMemory(rows)), rows

    def _repeated(self, prior: Any, copies: int) -> Any:
        """The prior with a copy of its target for each group."""
        if isinstance(prior, Mixture):
            return Mixture([self._repeated(each, copies) for each in prior.priors], prior.weights)
        target = self.target(getattr(prior, "toward", None))
        if not isinstance(target, Subspace):
            return prior
        offset = np.tile(np.broadcast_to(target.offset, self.size), copies)
        if isinstance(prior, Normal):
            return replace(prior, mean=offset)  # type: ignore[arg-type]
        return replace(prior, toward=Subspace(np.tile(target.basis, (copies, 1)), offset))

    def target(self, toward: Any) -> Subspace | float | None:
        target = as_target(toward)
        if isinstance(target, Subspace) and len(target.basis) != self.size:
            raise InputError(
                f"toward has {len(target.basis)} rows, but there are {self.size} units"
            )
        return target


def vector(name: str, values: ArrayLike) -> Floats:
    numbers = finite_numbers(name, values)
    if numbers.ndim != 1 or numbers.size == 0:
        raise InputError(f"{name} must have one value for each unit; its shape is {numbers.shape}")
    return numbers


def points(name: str, values: ArrayLike) -> Floats:
    """One vector, or an array of them along the last axis."""
    numbers = finite_numbers(name, values)
    if numbers.ndim == 0 or numbers.size == 0:
        raise InputError(f"{name} must have one value for each unit, along its last axis")
    return numbers


def paired(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    first, second = points("x", x), points("y", y)
    try:
        np.broadcast_shapes(first.shape[:-1], second.shape[:-1])
    except ValueError:
        pass
    else:
        if first.shape[-1] == second.shape[-1]:
            return first, second
    raise InputError(f"x and y must have shapes that match; got {first.shape} and {second.shape}")


def positive(name: str, values: ArrayLike, size: int) -> Floats:
    numbers = finite_numbers(name, values)
    if numbers.shape not in ((), (size,)):
        raise InputError(f"{name} must be a number or {size} values; its shape is {numbers.shape}")
    if (numbers <= 0).any():
        where = f"it is not in {name_rows(numbers <= 0)}" if numbers.ndim else f"got {numbers:g}"
        raise InputError(f"{name} must be positive; {where}")
    return numbers if numbers.ndim else np.full(size, numbers)


def require_prior(prior: Any) -> None:
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be one of sc.priors, such as Harmonic(); got {prior!r}")


def _constant(values: Floats) -> bool:
    return bool(values.max() <= values.min() * (1 + 1e-12))
