"""Mixtures of Student t distributions, one for each problem, and fixed points to draw from them.

Points are arrays of (problems, n, k). They keep the precision of the mixture's centres.
"""

from __future__ import annotations

from functools import lru_cache
from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.weights import effective_size, normalise

LEAST_SHARE = 0.02
"""Of the points. It lets even a very low mode be weighed."""


def degrees_of_freedom(n: int) -> int:
    """Heavy tails are safe in few dimensions, but in many they waste most of the points."""
    return max(n, 6)


class Proposal(NamedTuple):
    """Arrays with leading axes (problems, components)."""

    share: Floats
    centre: Floats
    root: Floats
    """A lower triangular square root of the scatter matrix."""
    inverse_root: Floats

    @classmethod
    def of(cls, mass: Floats, centre: Floats, root: Floats) -> Proposal:
        return cls(mass, centre, root, np.linalg.inv(root).astype(float)).shared(mass)

    def shared(self, mass: Floats) -> Proposal:
        """With shares in proportion to `mass`, but none tiny."""
        share = np.maximum(mass / mass.sum(axis=1, keepdims=True), LEAST_SHARE)
        return Proposal(share / share.sum(axis=1, keepdims=True), *self[1:])

    def take(self, problems: Bools | Ints) -> Proposal:
        return Proposal(*(array[problems] for array in self))

    def standardise(self, points: Floats) -> Floats:
        """Each component's standard coordinates, as (problems, components, n, k)."""
        maps = _affine(self.inverse_root, self.inverse_root @ -self.centre[..., None], points.dtype)
        return (maps @ _over_ones(points)).reshape(*self.centre.shape, -1)

    def place(self, standard: Floats, component: Ints) -> Floats:
        """The points with these standard coordinates in the chosen components, (problems, k)."""
        maps = _affine(self.root, self.centre[..., None], standard.dtype)
        every = (maps @ _over_ones(standard)).reshape(*self.centre.shape, -1)
        chosen = component[:, None] == np.arange(every.shape[1])[:, None]
        return np.einsum("pcnk,pck->pnk", every, chosen.astype(every.dtype))

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """Each component's part in the density, (problems, components, k), and its log."""
        n = points.shape[1]
        df = degrees_of_freedom(n)
        constant = lgamma((df + n) / 2) - lgamma(df / 2) + df / 2 * log(df) - n / 2 * log(pi)
        log_volume = np.log(self.root.diagonal(axis1=2, axis2=3)).sum(axis=2)
        z = self.standardise(points)
        terms = np.einsum("pcnk,pcnk->pck", z, z)
        terms += df
        np.log(terms, out=terms)
        terms *= -(df + n) / 2
        terms += (constant + np.log(self.share) - log_volume)[:, :, None].astype(terms.dtype)
        return normalise(terms)

    def draw(self, begin: int, count: int) -> Floats:
        """Points `begin` onward of a fixed sequence, dealt to the components by their shares."""
        end = begin + count
        standard = _student_points(self.centre.shape[2], 1 << end.bit_length())
        component = (np.arange(0.5, count) > self.share.cumsum(axis=1)[:, :-1, None] * count).sum(1)
        return self.place(standard[None, :, begin:end].astype(self.centre.dtype), component)

    def refitted(self, points: Floats, weight: Floats, responsibility: Floats) -> Proposal:
        """One EM step, in which a component moves only as far as its points justify."""
        n = points.shape[1]
        own = responsibility * weight[:, None].astype(points.dtype) + 1e-30
        mass = own.sum(axis=2)
        own /= mass[:, :, None]
        size = effective_size(own)[:, :, None]
        centre = self.centre + size / (size + 2 * n) * (own @ points.mT - self.centre)
        offset = points[:, None] - centre[..., None]
        offset *= np.sqrt(own)[:, :, None]
        # Whitening first keeps a long thin cloud positive definite in single precision.
        offset = self.inverse_root.astype(points.dtype) @ offset
        trust = (size / (size + max(2 * n, n * n / 3)))[..., None]
        blend = trust * (offset @ offset.mT) + (1 - trust) * np.eye(n)
        blend *= 1 + 1e-4 * np.eye(n)
        return Proposal.of(mass.astype(float) ** 0.9, centre, self.root @ np.linalg.cholesky(blend))


def _affine(matrix: Floats, shift: Floats, dtype: np.dtype) -> Floats:
    """Every component's map as one matrix, (problems, components · n, n + 1)."""
    maps = np.concatenate([matrix, shift], axis=3, dtype=dtype)
    return maps.reshape(len(maps), -1, maps.shape[3])


def _over_ones(points: Floats) -> Floats:
    result = np.empty((len(points), points.shape[1] + 1, points.shape[2]), points.dtype)
    result[:, :-1], result[:, -1] = points, 1
    return result


@lru_cache(maxsize=16)
def _student_points(n: int, count: int) -> Floats:
    """Evenly spread points of the standard t distribution, as (n, count)."""
    df = degrees_of_freedom(n)
    uniform = _halton(n + 1, count)
    return ndtri(uniform[:-1]) / np.sqrt(2 * gammaincinv(df / 2, uniform[-1]) / df)


def _halton(dimensions: int, count: int) -> Floats:
    """Halton's sequence with permuted digits, which keeps high dimensions uncorrelated."""
    points = np.zeros((dimensions, count))
    base = 1
    for row in points:
        base += 1
        while any(base % divisor == 0 for divisor in range(2, int(base**0.5) + 1)):
            base += 1
        generator = np.random.default_rng(base)
        index, unit = np.arange(count), 1.0
        while unit > 1e-5:
            index, digit = np.divmod(index, base)
            unit /= base
            row += generator.permutation(base)[digit] * unit
        row += unit / 2
    return points
