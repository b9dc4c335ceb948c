"""Search for the true values at which a prior does worst."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper.flats import Target
from shrinkcast.paper.setting import Setting
from shrinkcast.paper.stein import JamesStein
from shrinkcast.priors.mixture.prior import priors_in
from shrinkcast.priors.spherical.base import require_between
from shrinkcast.progress import progress
from shrinkcast.risk.gain import Comparison
from shrinkcast.risk.kl import Forecaster
from shrinkcast.risk.quadratic import Estimator
from shrinkcast.risk.results import WorstCase
from shrinkcast.risk.simulation import checked_draws
from shrinkcast.risk.symmetry import Symmetry

DISTANCES = (1.5, 3, 5, 10)
MOST_MIDPOINTS = 45
ZOOMS = 8
# Each round keeps the worst few candidates, and spends a larger share of `draws` on each.
ROUNDS = ((1 / 250, 32), (1 / 50, 8), (1 / 20, 1))
USUAL_DRAWS = 1000


@progress("Searching")
def worst_case(
    prior: Prior | JamesStein | Callable[..., Any],
    se: ArrayLike,
    se_next: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    reach: float = 30,
    draws: int | None = None,
    random_state: Any = 0,
) -> WorstCase:
    """The least gain found among true values within `reach` standard errors a unit.

    The gain is `kl_gain`, or, if `weights` are given, `squared_error_gain` with those weights.
    In that case `prior` may also be a function of x.

    A negative value shows that the prior is not minimax. Finding none proves nothing. Where
    symmetry leaves one or two dimensions, a grid covers them. Otherwise a few units are moved
    away from the targets: the noisiest, the most precise, or those that the loss counts most or
    least. The others stay there or are scattered. The worst μ is scored on fresh draws, so that
    the search does not bias `value`. `draws` is the number of those, by default 1,000.

    >>> import shrinkcast as sc
    >>> worst_case(sc.priors.Strawderman(1, toward=0), [1, 1, 1]).loses
    True
    >>> worst_case(sc.priors.Harmonic(toward=0), [1, 1, 1], weights=[100, 1, 1]).loses
    True
    """
    setting = Setting.of_vectors(se, se_next)
    require_between("reach", reach, 1, 1e6)
    comparison = (
        Forecaster(prior, setting) if weights is None else Estimator.of(prior, setting, weights)
    )
    draws = checked_draws(draws, setting.size, USUAL_DRAWS)
    generator = np.random.default_rng(random_state)
    if comparison.symmetry:
        mu = _search_plane(comparison, comparison.symmetry, setting.se, reach)
    else:
        candidates = _candidates(prior, setting, comparison.raw_risks, reach)
        mu = _search_patterns(comparison, candidates, reach, draws, generator)
    gain = comparison.gain(mu, draws, generator)
    return WorstCase(gain.value, gain.error, gain.method, mu)


def _search_plane(comparison: Comparison, symmetry: Symmetry, se: Floats, reach: float) -> Floats:
    def gain(place: Any) -> float:
        exact = comparison.exact_gain(se * symmetry.point(*place))
        assert exact is not None
        return exact.value

    furthest = reach * np.sqrt(se.size)
    if symmetry.line is None:
        across = np.append(0, np.geomspace(0.5, furthest, 24))
        return se * symmetry.point(*_zoom(gain, [np.zeros(1), across]))
    centres = np.unique([term.centre for term in symmetry.terms if term.centre is not None])
    outward = np.geomspace(1, furthest, 5)
    between = np.interp(np.arange(4 * centres.size - 3) / 4, np.arange(centres.size), centres)
    along = np.concatenate([centres[0] - outward[::-1], between, centres[-1] + outward])
    return se * symmetry.point(*_zoom(gain, [along, np.append(0, outward)]))


def _zoom(gain: Callable[[Any], float], axes: list[Floats]) -> tuple[float, float]:
    """The lowest point of a grid, moved by ever shorter steps along each axis."""
    gain = cache(gain)
    best = min(product(*(axis.tolist() for axis in axes)), key=gain)
    for _ in range(ZOOMS):
        axes = [_around(axis, value) for axis, value in zip(axes, best, strict=True)]
        best = min(((along, best[1]) for along in axes[0].tolist()), key=gain)
        best = min(((best[0], across) for across in axes[1].tolist()), key=gain)
    return best[0], best[1]


def _around(axis: Floats, value: float) -> Floats:
    """A point's neighbours on the axis, and the points halfway to them."""
    at = int(np.searchsorted(axis, value))
    near = axis[max(at - 1, 0) : at + 2]
    return np.union1d(near, (near + value) / 2)


class Candidate(NamedTuple):
    """True values at which some units have moved away from an origin."""

    origin: Floats
    step: Floats
    """±se for the units that move, and 0 for the others."""
    distance: float

    @property
    def mu(self) -> Floats:
        return self.origin + self.distance * self.step


def _candidates(prior: Any, setting: Setting, raw_risks: Floats, reach: float) -> list[Candidate]:
    """The targets, the points midway between them, and moves away from the first."""
    se = setting.se
    origins = [se * target.offset for target in _targets(prior, setting)]
    midpoints = [(a + b) / 2 for a, b in islice(combinations(origins, 2), MOST_MIDPOINTS)]
    distances = [distance for distance in DISTANCES if distance < reach] + [reach]
    patterns = np.unique([*_patterns(se), *_patterns(raw_risks)], axis=0)
    # The other units stay put, or are scattered so that their gain cannot hide a loss.
    scatters = [size * se * np.cos(np.arange(se.size)) for size in (0, np.sqrt(reach), reach)]
    return [Candidate(origin, 0 * se, 0) for origin in origins + midpoints] + [
        Candidate(origins[0] + scatter * (pattern == 0), pattern * se, distance)
        for pattern, distance in product(patterns, distances)
        for scatter in (scatters[:1] if pattern.all() else scatters)
    ]


def _search_patterns(
    comparison: Comparison,
    candidates: list[Candidate],
    reach: float,
    draws: int,
    generator: np.random.Generator,
) -> Floats:
    for share, kept in ROUNDS:
        if kept == 1:
            candidates = [
                each._replace(distance=min(each.distance * factor, reach))
                for each, factor in product(candidates, (0.75, 1, 1.35))
            ]
        # The same noise for every candidate makes their differences precise.
        count, seed = 2 * max(int(draws * share / 2), 1), generator.integers(2**63)
        candidates.sort(key=lambda each: comparison.rough_gain(each.mu, count, seed))
        candidates = candidates[:kept]
    return candidates[0].mu


def _targets(prior: Any, setting: Setting) -> list[Target]:
    return [Target.of(getattr(each, "toward", None), setting) for each in priors_in(prior)]


def _patterns(key: Floats) -> Iterator[Floats]:
    """The few units with the highest key, or the lowest, moved all to one side or to both."""
    # Units that differ only by rounding error are tied.
    key = np.log(key).round(9)
    rising = np.argsort(key, kind="stable")
    # A prior may treat the units above the median se differently, so those move together too.
    above_median = int(np.sum(key > np.median(key)))
    counts = {*np.geomspace(1, key.size, 5).round().astype(int).tolist(), above_median}
    for count in counts - {0}:
        ends = [rising[::-1], rising][: 1 + (count < key.size and np.ptp(key) > 0)]
        for order, sign in product(ends, (1.0, -1.0)[:count]):
            pattern = np.zeros(key.size)
            pattern[order[:count]] = sign ** np.arange(count)
            yield pattern
