"""Correlated errors, and bases in which they are independent again."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.memo import cached

NEGLIGIBLE_CORRELATION = 1e-9
WIDEST_SPECTRUM = 1e12


@dataclass(frozen=True, eq=False)
class Covariances:
    """V and U: the covariances of the estimates and of the next measurements."""

    now: Floats
    following: Floats

    @cached
    def multiple(self) -> float | None:
        """r if U = r V, and otherwise None."""
        sd = np.sqrt(self.following.diagonal())
        multiple = float(self.following[0, 0] / self.now[0, 0])
        difference = np.abs(self.following - multiple * self.now) / sd / sd[:, None]
        return multiple if difference.max() < NEGLIGIBLE_CORRELATION else None

    def commute(self) -> bool:
        """A quick test, on one vector, of whether V and U share their eigenvectors."""
        probe = np.cos(np.arange(len(self.now)))
        now, following = (m / m.diagonal().max() for m in (self.now, self.following))
        one, other = now @ (following @ probe), following @ (now @ probe)
        return bool(np.abs(one - other).max() < 1e-6 * np.abs(one).max())

    @cached
    def gap(self) -> Floats:
        """D = V (V + U)⁻¹ V."""
        if self.multiple is not None:
            return self.now / (1 + self.multiple)
        return symmetric(self.now @ np.linalg.solve(self.now + self.following, self.now))

    @cached
    def ratios(self) -> Floats:
        """The eigenvalues of D⁻¹ V, in rising order. For independent errors they are 1 + u/v."""
        from scipy.linalg import eigh

        if self.multiple is not None:
            return np.full(len(self.now), 1 + self.multiple)
        return 1 + np.maximum(eigh(self.following, self.now, eigvals_only=True), 0)


@dataclass(frozen=True, eq=False)
class Basis:
    """Coordinates θ, with μ = T θ, in which the prior's variances are diagonal."""

    forward: Floats
    """T."""
    backward: Floats
    """T⁻¹."""
    shape: Floats
    """That of the prior's variances in these coordinates."""

    @classmethod
    def of_metric(cls, metric: Floats, d: float) -> Basis:
        """For a prior with τ = 0, whose covariance is a multiple of `metric`."""
        from scipy.linalg import solve_triangular

        root = np.asarray(np.linalg.cholesky(metric), float)
        inverse = solve_triangular(root, np.eye(len(root)), lower=True)
        return cls(root, inverse, np.outer([d, 1 - d], np.ones(len(root))))

    @classmethod
    def of_eigenvectors(cls, gap: Floats) -> tuple[Basis, float]:
        """For a prior that combines D and the identity, with the largest eigenvalue of D."""
        values, vectors = np.linalg.eigh(gap)
        if not values[0] > values[-1] / WIDEST_SPECTRUM:
            raise InputError(
                "cov is too near singular, or its scales differ too much, for this prior. "
                "Put the estimates on like scales, or use prior=Harmonic()."
            )
        d = values / values[-1]
        return cls(vectors, vectors.T, np.array([d, 1 - d])), float(values[-1])

    def for_noise(self, noise: Floats) -> tuple[Basis, Floats]:
        """A basis as good as this, and the noise in it: a vector if it can be made diagonal."""
        rotated = self.backward @ noise @ self.backward.T
        own = np.maximum(rotated.diagonal(), 0)
        sd = np.sqrt(own + 1e-6 * own.max())
        if (np.abs(rotated - np.diag(own)) <= NEGLIGIBLE_CORRELATION * sd * sd[:, None]).all():
            return self, own
        if np.ptp(self.shape, axis=1).any():
            return self, symmetric(rotated)
        values, vectors = np.linalg.eigh(rotated)
        basis = Basis(self.forward @ vectors, vectors.T @ self.backward, self.shape)
        return basis, np.maximum(values, 0)


def pooled_errors(
    now: Floats, following: Floats, seen: Bools, change: Floats
) -> tuple[Floats, Floats]:
    """w − x and the covariance of w, when the units `seen` are measured again and `change`."""
    block = np.ix_(seen, seen)
    gain = np.linalg.solve(now[block] + following[block], now[seen]).T
    noise = now - gain @ now[seen]
    # That difference loses its digits where the next measurement is much the better one.
    noise[:, seen] = gain @ following[block]
    noise[seen] = noise[:, seen].T
    return gain @ change, symmetric(noise)


def symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.mT) / 2
