"""The posterior of rows with mixture priors, when small blocks of them are correlated.

Each block has standard normal factors w. If row i comes from the component N(m, σ²) of its prior,

    μᵢ = m + s aᵢ′w + √(σ² − s² ‖aᵢ‖²) zᵢ,      xᵢ = μᵢ + lᵢ′w + √vᵢ εᵢ.

Given every row's component the block is normal. The rows are added one at a time, and the likeliest
choices of components are kept as particles (Fearnhead and Clifford, 2003). A Gibbs sweep then
takes each row out and puts it back, which gives its marginal summed over its own components.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.distributions.blocked import Blocked, Errors, Particles
from shrinkcast.distributions.marginals import NormalMixture
from shrinkcast.model.conditional import normalised
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.weights import subsample

FEWEST_PARTICLES, MOST_PARTICLES = 12, 4000
VALUES_AT_ONCE = 100_000
VAST = 1e16
"""Over a row's other variance: that of a flat prior, and the noise of a blank row."""


class Problem(NamedTuple):
    """Arrays whose last axis is of rows."""

    block: Ints
    x: Floats
    """NaN for a blank row."""
    errors: Errors
    """v and l."""
    prior: Floats
    """(3, components, rows): weights, means and variances. They are NaN for a flat prior."""
    truth_loading: Floats
    """a, with the shape of l."""
    sharing: Floats
    """(components, rows): s². With s = σ, the a are the loadings of a Gaussian copula."""

    def where(self, chosen: Bools) -> Problem:
        block, x, *rest = (array[..., chosen] for array in (*self[:2], *self.errors, *self[3:]))
        return Problem(block, x, Errors(*rest[:2]), *rest[2:])  # type: ignore[arg-type]


def blocked_posterior(problem: Problem, groups: Groups, following: Errors, work: int) -> Blocked:
    """`work` is the size of the particles' arrays, summed over the rows."""
    rows, origin = _Rows.of(problem)
    marginals, particles = np.empty(problem.prior.shape), []
    for units, count in _batches(problem, work):
        state = _Filter(rows, units, count)
        for place, unit in enumerate(units):
            marginals[..., unit] = state.revisit(place)
        particles.append(state.particles(origin))
    mixture = NormalMixture(*marginals, origin, np.ones(origin.size))  # type: ignore[call-arg]
    return Blocked(groups, mixture, particles, following)


def log_evidence(problem: Problem) -> float:
    """The log density of x, up to a term that depends only on which rows are blank or flat."""
    rows = _Rows.of(problem)[0]
    return sum(_Filter(rows, units, count).log_evidence for units, count in _batches(problem, 0))


def _batches(problem: Problem, work: int) -> Iterator[tuple[Ints, int]]:
    """(size, blocks) arrays of the rows of equal blocks, and how many particles each block gets."""
    sizes, order = np.bincount(problem.block), np.argsort(problem.block, kind="stable")
    cost = problem.prior.shape[1] + len(problem.truth_loading) ** 2
    count = int(np.clip(work // (cost * order.size), FEWEST_PARTICLES, MOST_PARTICLES))
    for size in np.unique(sizes[sizes > 0]):
        units = order[sizes[problem.block[order]] == size].reshape(-1, size).T
        step = 1 + VALUES_AT_ONCE // (cost * count)
        yield from ((units[:, at : at + step], count) for at in range(0, units.shape[1], step))


class _Rows(NamedTuple):
    """A problem with no blanks, and with each x moved to 0. The last axis is of rows."""

    log_weight: Floats
    mean: Floats
    sd: Floats
    """s."""
    own: Floats
    """σ² − s² ‖a‖²."""
    noise: Floats
    of_truth: Floats
    of_error: Floats

    @classmethod
    def of(cls, problem: Problem) -> tuple[_Rows, Floats]:
        """The rows, and where their zeros are: NaN if a row has neither data nor a prior."""
        (weight, mean, variance), x = problem.prior, problem.x
        flat, blank = np.isnan(problem.prior).any(axis=(0, 1)), np.isnan(x)
        origin = np.where(blank, (weight * mean).sum(axis=0), x)
        noise = np.where(flat & blank, 1, problem.errors.own)
        weight, mean = np.where(flat, 1 / len(weight), weight), np.where(flat, 0, mean - origin)
        variance = np.where(flat, VAST * noise, variance)
        noise = np.where(blank, VAST * variance.max(axis=0), noise)
        of_truth = problem.truth_loading * ~flat
        of_error = np.where(blank, 0, problem.errors.loading)
        sharing = np.where(flat, 0, problem.sharing)
        own = variance - sharing * (of_truth**2).sum(axis=0)
        with np.errstate(divide="ignore"):
            parts = np.log(weight), mean, np.sqrt(sharing), own
        return cls(*parts, noise, of_truth, of_error), origin

    def take(self, unit: Ints) -> _Rows:
        """One row of each block, with an axis for the particles."""
        return _Rows(*(array[..., None, unit] for array in self))

    def given(self, component: Ints) -> _Rows:
        """With the (particles, blocks) chosen components."""
        chosen = (np.take_along_axis(array[:, 0], component, axis=0) for array in self[:4])
        return _Rows(*chosen, *self[4:])  # type: ignore[call-arg]

    def given_factors(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Given w, μ has the mean m + α a′w + β l′w and a variance. This is m, α, β and that."""
        shrinkage, kept = self.noise / (self.own + self.noise), self.own / (self.own + self.noise)
        return shrinkage * self.mean, shrinkage * self.sd, -kept, kept * self.noise


class _Filter:
    """The particles of blocks of one size. Arrays end in (particles, blocks)."""

    def __init__(self, rows: _Rows, units: Ints, count: int) -> None:
        self.rows, self.units, self.count = [rows.take(unit) for unit in units], units, count
        used = np.flatnonzero(np.any([each[:, units] for each in rows[-2:]], axis=(0, 2, 3)))
        self.rows = [
            r._replace(of_truth=r.of_truth[used], of_error=r.of_error[used]) for r in self.rows
        ]
        factors, shape = used.size, (1, units.shape[1])
        self.weight, self.component = np.ones(shape), np.zeros((len(units), *shape), np.intp)
        self.mean = np.zeros((factors, *shape))
        self.covariance = np.eye(factors)[..., None, None] * self.weight
        self.log_evidence = 0.0
        for place, row in enumerate(self.rows):
            with np.errstate(divide="ignore"):
                logs = self._each_component(row)[0] + np.log(self.weight)
            weight, log_total = normalised(logs, (0, 1))
            self.log_evidence += float(log_total.sum())
            self._put_in(place, weight)

    def revisit(self, place: int) -> Floats:
        """(3, components, blocks): the row's posterior, for each component of its prior."""
        self._update(place, -1)
        logs, mean, variance = self._each_component(self.rows[place])
        weight = normalised(logs)[0] * self.weight
        self._put_in(place, weight)
        weight += 1e-200
        mass = weight.sum(axis=1, keepdims=True)
        centre = (weight * mean).sum(axis=1, keepdims=True) / mass
        spread = (weight * (variance + (mean - centre) ** 2)).sum(axis=1, keepdims=True) / mass
        return np.array([mass, centre, spread])[:, :, 0]

    def particles(self, origin: Floats) -> Particles:
        root: Any = np.linalg.cholesky(self.covariance.T + 1e-14 * np.eye(len(self.mean))).T
        parts = []
        for row, component in zip(self.rows, self.component, strict=True):
            mean, on_truth, on_error, variance = row.given(component).given_factors()
            loading = on_truth * row.of_truth + on_error * row.of_error
            parts.append((mean + _dot(loading, self.mean), variance, _times(root, loading)))
        mean, variance, loading = map(np.array, zip(*parts, strict=True))
        mean += origin[self.units][:, None]
        return Particles(self.units, self.weight, mean, variance, loading.swapaxes(0, 1))

    def _each_component(self, row: _Rows) -> tuple[Floats, Floats, Floats]:
        """For a row that is out: the log density of its x, and the mean and variance of its μ."""
        truth, error = _dot(row.of_truth, self.mean), _dot(row.of_error, self.mean)
        by_truth, by_error = (_times(self.covariance, each) for each in row[-2:])
        aa, al, ll = (
            _dot(row.of_truth, by_truth),
            _dot(row.of_error, by_truth),
            _dot(row.of_error, by_error),
        )
        with_truth, with_error = row.sd * aa + al, row.sd * al + ll
        total = row.sd * with_truth + with_error + (row.own + row.noise)
        surprise = -(row.mean + row.sd * truth + error)
        logs = row.log_weight - (surprise**2 / total + np.log(total)) / 2
        mean, on_truth, on_error, variance = row.given_factors()
        together = on_truth * with_truth + on_error * with_error
        mean = mean + on_truth * truth + on_error * error + together * surprise / total
        shared = on_truth * (on_truth * aa + 2 * on_error * al) + on_error**2 * ll
        return logs, mean, variance + np.maximum(shared - together**2 / total, 0)

    def _put_in(self, place: int, weight: Floats) -> None:
        """Keep some of the (components, particles, blocks) ways to add a row."""
        flat = weight.reshape(-1, weight.shape[2]).T
        chosen, kept = subsample(flat, np.full(len(flat), self.count))
        component, particle = np.divmod(chosen.T, len(self.weight))
        self.weight, at = kept.T.copy(), particle * len(flat) + np.arange(len(flat))
        self.mean, self.covariance, self.component = (
            array.reshape(*array.shape[:-2], weight[0].size).take(at, axis=-1)
            for array in (self.mean, self.covariance, self.component)
        )
        self.component[place] = component
        self._update(place, 1)

    def _update(self, place: int, sign: int) -> None:
        """Condition the factors on a row, or undo that if the sign is −1."""
        row = self.rows[place].given(self.component[place])
        loading = row.sd * row.of_truth + row.of_error
        along = _times(self.covariance, loading)
        gain = along / (_dot(loading, along) + sign * (row.own + row.noise))
        self.mean -= gain * (row.mean + _dot(loading, self.mean))
        self.covariance -= gain * along[:, None]


def _dot(one: Floats, other: Floats) -> Floats:
    return np.einsum("f...,f...->...", one, other)


def _times(matrix: Floats, vector: Floats) -> Floats:
    return np.einsum("gf...,f...->g...", matrix, vector)
