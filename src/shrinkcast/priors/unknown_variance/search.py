"""Integrating out the unknown scale λ of the standard errors by refitting a prior at each.

A fit is costly, and the estimates can pin λ down far more closely than its own degrees of
freedom do. So log m(x; λv) is interpolated between a few fits, placed where the error of the
interpolation matters most, and the posterior of log λ is then cut down to a Gauss rule.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import chdtri, gammaln, logsumexp, ndtr

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.scales import gauss_rule
from shrinkcast.priors.gaussian.likelihood import GaussianPrior
from shrinkcast.priors.hierarchy import NodePrior
from shrinkcast.priors.scaling import Scaling

FIRST_POINTS = np.array([-5, -1.5, 1.5, 5])
"""In normal scores of λ before the estimates are seen."""
STEPS = (np.arange(48) + 0.5) / 48
END_DROP = 9.0
MOST_FITS = 400
SAMPLED_TOLERANCE, EXACT_TOLERANCE = 1e-2, 1e-5
"""The error allowed in each interval, as a share of the integral, by how well m is known."""
SPREADS = (0.05, 0.3)
SAMPLED_SIZES, EXACT_SIZES = (3, 4, 7), (4, 8, 16)
"""How many values of λ to keep, as the sd of its log passes each of the `SPREADS`."""


def search_scale(
    prior: NodePrior, table: Chunks[Units], scaling: Scaling, df: Floats, squares: Floats
) -> tuple[Nodes, Floats]:
    """The nodes, and each group's log E m(x; λv), when squares/λ ~ χ² on df degrees of freedom."""

    def fit(log_scale: Floats) -> tuple[Nodes, Floats]:
        return prior.integrate(table.map(partial(_inflated, np.exp(log_scale))), scaling)

    exact = isinstance(prior, GaussianPrior)
    first = np.minimum(
        np.log(df / chdtri(df, ndtr(FIRST_POINTS[:, None]))), 10 + FIRST_POINTS[:, None]
    )
    first += np.log(squares / df)
    curve = _Curve(df, squares, first.T, np.array([fit(point)[1] for point in first]).T)
    for _ in range(MOST_FITS):
        point, error = curve.next_point()
        if error.max() < np.log(EXACT_TOLERANCE if exact else SAMPLED_TOLERANCE):
            break
        curve = curve.with_point(point, fit(point)[1])
    else:
        raise AccuracyError("the integral over the unknown variance did not converge")
    parts = []
    for point, weight in zip(*curve.rule(EXACT_SIZES if exact else SAMPLED_SIZES), strict=True):
        nodes = fit(point)[0]
        group = nodes.groups.code
        parts.append(
            replace(nodes, weight=nodes.weight * weight[group], noise=np.exp(point)[group])
        )
    return Nodes.join(parts), curve.log_integral


def _inflated(factor: Floats, units: Units) -> Units:
    return replace(units, noise=units.noise * units.groups.broadcast(factor))


class _Curve:
    """The posterior of log λ, with log m taken as straight between (groups, points) fits."""

    def __init__(self, df: Floats, squares: Floats, points: Floats, log_m: Floats) -> None:
        self.df, self.squares, self.points, self.log_m = df, squares, points, log_m
        self.width, self.rise = np.diff(points), np.diff(log_m)
        self.fine = points[:, :-1, None] + self.width[..., None] * STEPS
        height = log_m[:, :-1, None] + self.rise[..., None] * STEPS + self._log_prior(self.fine)
        self.log_mass = height + np.log(self.width / STEPS.size)[..., None]
        self.log_integral: Floats = logsumexp(self.log_mass, axis=(1, 2))

    def _log_prior(self, log_scale: Floats) -> Floats:
        half, at = self.df / 2, np.log(self.squares / self.df) - log_scale.T
        return (half * (at - np.expm1(at) + np.log(half) - 1) - gammaln(half)).T

    def next_point(self) -> tuple[Floats, Floats]:
        """Where each group most needs another fit, and the log of the error there."""
        bend = np.abs(np.diff(self.rise / self.width)) / (self.width[:, 1:] + self.width[:, :-1])
        bend = np.pad(bend, [(0, 0), (1, 1)], mode="edge")
        miss = np.maximum(bend[:, 1:], bend[:, :-1]) * self.width**2 / 4
        share = logsumexp(self.log_mass, axis=2) - self.log_integral[:, None]
        # A bend could hide a peak, so it raises the interval's mass as well as its error.
        inner = share + miss + np.log(np.clip(miss, 1e-300, 1))
        height = self.log_m + self._log_prior(self.points)
        drop = height.max(axis=1, keepdims=True) - height[:, [0, -1]]
        ends = np.where(drop < END_DROP, np.inf, -np.inf)
        beyond = self.points[:, [0, -1]] + self.width[:, [0, -1]] * [-1.5, 1.5]
        error = np.hstack([inner, ends])
        places = np.hstack([self.points[:, :-1] + self.width / 2, beyond])
        return places[np.arange(len(error)), error.argmax(axis=1)], error.max(axis=1)

    def with_point(self, point: Floats, log_m: Floats) -> _Curve:
        both = np.array([np.c_[self.points, point], np.c_[self.log_m, log_m]])
        return _Curve(self.df, self.squares, *np.take_along_axis(both, both[:1].argsort(), axis=2))

    def rule(self, sizes: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Values of log λ and their weights, each (size, groups). A narrow posterior needs few."""
        points = self.fine.reshape(len(self.fine), -1)
        weight = np.exp(self.log_mass.reshape(points.shape) - self.log_integral[:, None])
        spread = np.ptp(gauss_rule(points, weight, 2)[0], axis=1).max() / 2
        points, weight = gauss_rule(points, weight, sizes[np.searchsorted(SPREADS, spread)])
        return points.T, weight.T
