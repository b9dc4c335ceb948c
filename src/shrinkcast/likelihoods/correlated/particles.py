"""The posterior of rows with mixture priors, when small blocks of them are correlated.

Each block has standard normal factors w. If row i comes from the component N(m, σ²) of its prior,

    μᵢ = m + s aᵢ′w + √(σ² − s² ‖aᵢ‖²) zᵢ,      xᵢ = μᵢ + lᵢ′w + √vᵢ εᵢ.

Given every row's component the block is normal. The rows are added one at a time, and the likeliest
choices of components are kept as particles (Fearnhead and Clifford, 2003). A Gibbs sweep then
takes each row out and puts it back, which gives its marginal summed over its own components.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.blocked import Errors, Particles
from shrinkcast.distributions.marginals import NormalMixture
from shrinkcast.model.conditional import normalised
from shrinkcast.numerics.arrays import Floats, Ints, inner
from shrinkcast.numerics.threads import in_threads
from shrinkcast.numerics.weights import subsample

FEWEST_PARTICLES, MOST_PARTICLES = 12, 4000
VALUES_AT_ONCE = 150_000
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

    def take(self, rows: Ints) -> Problem:
        block, x, *rest = (array.take(rows, -1) for array in (*self[:2], *self.errors, *self[3:]))
        return Problem(block, x, Errors(*rest[:2]), *rest[2:])  # type: ignore[arg-type]


def posteriors(problem: Problem, work: Floats | float) -> Iterator[Particles]:
    """`work` is the size of the particles' arrays for each row. Equal blocks have the same."""

    def solved(batch: tuple[Ints, int]) -> Particles:
        state = _Filter(problem, *batch)
        for place in state.places:
            state.put_in(place, state.weigh(place)[0])
        return state.particles(np.dstack([state.revisit(place) for place in state.places]))

    return in_threads(solved, _batches(problem, work))


def log_evidences(problem: Problem) -> Floats:
    """Each block's log density, up to a term that depends only on which rows are blank or flat."""
    logs = np.zeros(problem.block.max() + 1)

    def add(batch: tuple[Ints, int]) -> None:
        state = _Filter(problem, *batch)
        for place in state.places:
            weight, log_total = state.weigh(place)
            logs[problem.block[state.units[0]]] += log_total.ravel()
            if place != state.places[-1]:
                state.put_in(place, weight)

    list(in_threads(add, _batches(problem, 0)))
    return logs


def _batches(problem: Problem, work: Floats | float) -> Iterator[tuple[Ints, int]]:
    """(size, blocks) arrays of the rows of equal blocks, and how many particles each block gets."""
    sizes, order = np.bincount(problem.block), np.argsort(problem.block, kind="stable")
    cost = problem.prior.shape[1] + len(problem.truth_loading) ** 2
    counts = np.clip(np.broadcast_to(work, order.size) // cost, FEWEST_PARTICLES, MOST_PARTICLES)
    for size in np.unique(sizes[sizes > 0]):
        units = order[sizes[problem.block[order]] == size].reshape(-1, size).T
        count = int(counts[units[0, 0]])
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
        """The rows, and where their zeros are: NaN if a row has neither data nor a prior.

        The problem's arrays end in (size, blocks), and are overwritten.
        """
        (weight, mean, variance), x = problem.prior, problem.x
        flat, blank = np.isnan(problem.prior.sum(axis=(0, 1))), np.isnan(x)
        origin = np.where(blank, inner(weight, mean), x)
        noise, mean = np.where(flat & blank, 1, problem.errors.own), mean - origin
        weight[:, flat], variance[:, flat] = 1 / len(weight), VAST * noise[flat]
        mean[:, flat] = problem.sharing[:, flat] = 0
        noise[blank] = VAST * variance[:, blank].max(axis=0)
        of_truth = problem.truth_loading * ~flat
        of_error = np.where(blank, 0, problem.errors.loading)
        used = (of_truth.any(axis=(1, 2)) | of_error.any(axis=(1, 2))).nonzero()
        own = variance - problem.sharing * inner(of_truth, of_truth)
        with np.errstate(divide="ignore"):
            parts = np.log(weight), mean, np.sqrt(problem.sharing), own
        return cls(*parts, noise, of_truth[used], of_error[used]), origin

    def given(self, component: Ints) -> _Rows:
        """With the (particles, blocks) chosen components."""
        at = component * component.shape[1] + np.arange(component.shape[1])
        chosen = (array.take(at) for array in self[1:4])
        return _Rows(self.log_weight, *chosen, *self[4:])  # type: ignore[call-arg]


class _Before(NamedTuple):
    """A row that is out, given the others. The last two arrays have an axis of components."""

    aa: Floats
    """The variance of a′w. The next is its covariance with l′w."""
    al: Floats
    error: Floats
    """The mean of x − μ. The next is its variance."""
    noise: Floats
    expected: Floats
    """The mean of x. The next is its variance."""
    total: Floats

    def log_density(self, row: _Rows) -> Floats:
        logs = np.square(self.expected)
        logs /= self.total
        logs += np.log(self.total)
        logs *= -0.5
        logs += row.log_weight
        return logs

    def posterior(self, row: _Rows) -> tuple[Floats, Floats]:
        """The mean and variance of μ. Neither loses digits if the noise or the prior is vast."""
        aa, al, error, noise, expected, total = self
        # As x is 0, μ is minus the error.
        mean, variance = row.sd * al, row.sd**2 * np.maximum(aa * noise - al**2, 0)
        mean += noise
        mean /= total
        mean *= expected
        mean -= error
        variance += row.own * noise
        variance /= total
        return mean, variance


class _Filter:
    """The particles of blocks of one size. Arrays end in (particles, blocks)."""

    def __init__(self, problem: Problem, units: Ints, count: int) -> None:
        rows, self.origin = _Rows.of(problem.take(units))
        self.units, self.count, self.places = units, count, range(len(units))
        self.rows = [_Rows._make(a[..., at, None, :].copy() for a in rows) for at in self.places]
        factors, shape = len(rows.of_truth), (1, units.shape[1])
        self.weight, self.component = np.ones(shape), np.zeros((len(units), *shape), np.intp)
        self.mean = np.zeros((factors, *shape))
        self.covariance = np.eye(factors)[..., None, None] * self.weight

    def weigh(self, place: int) -> tuple[Floats, Floats]:
        """The chance of each way to add a row, and the log density of its x."""
        logs = self._before(self.rows[place]).log_density(self.rows[place])
        with np.errstate(divide="ignore"):
            logs += np.log(self.weight)
        return normalised(logs, (0, 1))

    def revisit(self, place: int) -> Floats:
        """(3, components, blocks): the row's posterior, for each component of its prior."""
        self._update(place, -1)
        before = self._before(row := self.rows[place])
        weight = normalised(before.log_density(row))[0]
        weight *= self.weight
        self.put_in(place, weight)
        weight += 1e-200
        mass = weight.sum(axis=1)
        mean, variance = before.posterior(row)
        centre = np.einsum("kpb,kpb->kb", weight, mean) / mass
        mean -= centre[:, None]
        variance += np.square(mean, out=mean)
        return np.array([mass, centre, np.einsum("kpb,kpb->kb", weight, variance) / mass])

    def particles(self, marginals: Floats) -> Particles:
        root, found = _cholesky(self.covariance), []
        for whole, component in zip(self.rows, self.component, strict=True):
            row = whole.given(component)
            kept, shrinkage = row.own / (row.own + row.noise), row.noise / (row.own + row.noise)
            loading = shrinkage * row.sd * row.of_truth - kept * row.of_error
            mean = shrinkage * row.mean + inner(loading, self.mean)
            found.append((mean, kept * row.noise, _times(root, loading)))
        mean, variance, loading = map(np.array, zip(*found, strict=True))
        mean += self.origin[:, None]
        # On a scale of its own, a row's quantiles need only single precision.
        weight, mean_of, variance_of = marginals
        scale = np.sqrt(inner(weight, variance_of))
        parts = weight, mean_of / scale, variance_of / scale**2, self.origin.ravel(), scale
        own = NormalMixture(*parts, precision=np.float32)
        return Particles(self.units, self.weight, mean, variance, loading.swapaxes(0, 1), own)

    def _before(self, row: _Rows) -> _Before:
        by_truth, by_error = (_times(self.covariance, each) for each in row[-2:])
        aa, al = inner(row.of_truth, by_truth), inner(row.of_error, by_truth)
        error, noise = inner(row.of_error, self.mean), inner(row.of_error, by_error) + row.noise
        expected, total = row.sd * inner(row.of_truth, self.mean), row.sd * aa
        expected += row.mean
        expected += error
        total += 2 * al
        total *= row.sd
        total += row.own
        total += noise
        return _Before(aa, al, error, noise, expected, total)

    def put_in(self, place: int, weight: Floats) -> None:
        """Keep some of the (components, particles, blocks) ways to add a row."""
        flat = weight.reshape(-1, weight.shape[2]).T
        chosen, kept = subsample(flat, np.full(len(flat), self.count))
        component = chosen.T // len(self.weight)
        particle = chosen.T - component * len(self.weight)
        self.weight, at = kept.T.copy(), particle * len(flat) + np.arange(len(flat))
        self.mean, self.covariance, self.component = (  # type: ignore[assignment]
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
        gain = along / (inner(loading, along) + sign * (row.own + row.noise))
        self.mean -= gain * (row.mean + inner(loading, self.mean))
        self.covariance -= gain * along[:, None]


def _cholesky(covariance: Floats) -> Floats:
    """Upper triangular roots. LAPACK would take each of the many small matrices by itself."""
    root = np.zeros_like(covariance)
    for at in range(len(root)):
        rest = covariance[at, at:] - inner(root[:at, at], root[:at, at:])
        root[at, at:] = rest / np.sqrt(np.maximum(rest[0], 0) + 1e-14)
    return root


def _times(matrix: Floats, vector: Floats) -> Floats:
    return np.einsum("gf...,f...->g...", matrix, vector)
