"""A share times the exponential of a normal mixture, and the mean of more values that have it.

The share's log is taken as normal, so each marginal is a mixture of log-normals.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, logsumexp

from shrinkcast.distributions.best import counted_wins
from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components, FiniteMixture, Marginals, Normals, Pair
from shrinkcast.distributions.sums import cumulants
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.memo import cached

TOP = 0.99
"""A heavy tail on the log scale has no mean, so moments are of values held below this quantile."""
VALUES_DRAWN = 2_000_000
LARGEST_LOG = 700.0


@dataclass(frozen=True)
class _Exponentials(Marginals):
    """exp(offset + slope · x) − shift, and at least 0, for x from `base`. A unit that is not
    `logged` is x itself."""

    base: Marginals
    logged: Bools
    offset: Floats
    slope: Floats
    shift: Floats
    mean: Floats
    sd: Floats

    def moments(self) -> Pair:
        return self.mean, self.sd

    def forward(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            x = np.where(y < 0, -np.inf, (np.log(y + self.shift) - self.offset) / self.slope)
        return np.where(self.logged, x, y)

    def log_jacobian(self, y: Floats) -> Floats:
        return -np.log(
            np.where(self.logged & (y + self.shift > 0), self.slope * (y + self.shift), 1)
        )

    def logpdf(self, y: Floats) -> Floats:
        return self.base.logpdf(self.forward(y)) + self.log_jacobian(y)

    def tail(self, y: Floats, upper: bool) -> Floats:
        return self.base.tail(self.forward(y), upper)

    def ppf(self, q: Floats) -> Floats:
        x = self.base.ppf(q)
        return np.where(self.logged, (_exp(self.offset + self.slope * x) - self.shift).clip(0), x)

    def as_normals(self) -> Normals:
        weight, mean, sd = self.base.as_normals()
        return weight, self.offset + self.slope * mean, self.slope * sd


@dataclass(repr=False, eq=False)
class Product(Joint):
    log_sizes: Joint
    logged: Bools
    """The other units are those of `log_sizes`, unchanged."""
    shares: Joint | None
    has_share: Bools
    """The other units have a share of 1."""
    relative_variance: Floats
    """That of one positive value, over the square of its mean."""
    count: Floats | None = None
    """If the distribution is of the next means, their numbers of values or, if not `logged`, se."""

    def __post_init__(self) -> None:
        self.groups, self.dependent = self.log_sizes.groups, self.log_sizes.dependent

    def forecast(self, size: Floats) -> Product:
        return replace(self, count=size)

    @cached
    def _truth(self) -> Floats:
        """The true mean's expectation and relative variance, and the same of the share."""
        share, relative = np.ones(len(self)), np.zeros(len(self))
        if self.shares is not None:
            mean, sd = self.shares.moments
            share, relative = np.where(self.has_share, [mean, (sd / mean) ** 2], [share, relative])
        first, second = self.log_sizes.evaluate(_log_moments, self.logged.astype(float))
        of_both = np.expm1(np.log1p(relative) + (second - 2 * first).clip(0))
        return np.array([share * _exp(first), of_both, share, relative])

    def log_size_for(self, mean: Floats) -> Floats:
        """The value of `log_sizes` that gives each unit this true mean, at its expected share."""
        return np.where(self.logged, np.log(mean / self._truth[2]), mean)

    @cached
    def _noise(self) -> Floats:
        """For the next mean: a shift, which is half a value if some are 0, and the variance that
        its noise adds, over the square of the shifted mean."""
        mean, relative, share, _ = self._truth
        if self.count is None:
            return np.zeros((2, len(self)))
        shift = self.has_share / (2 * share * self.count)
        noise = (1 + relative) * ((1 + self.relative_variance) / share - 1) / self.count
        return np.array([shift * mean, noise / (1 + shift) ** 2])

    @cached
    def moments(self) -> Floats:
        (mean, relative, _, _), (shift, noise) = self._truth, self._noise
        sd = np.hypot(mean * np.sqrt(relative), (mean + shift) * np.sqrt(noise))
        plain = self.log_sizes.moments.copy()
        plain[1] = np.hypot(plain[1], 0 if self.count is None else self.count)
        return np.where(self.logged, [mean, sd], plain)

    @cached
    def _on_log_scale(self) -> tuple[Joint, Floats]:
        """A distribution for x, and the rest of the arguments of `_Exponentials`."""
        (mean, relative, _, of_share), (shift, noise) = self._truth, self._noise
        slope = np.where(self.logged, mean / (mean + shift), 1)
        added = np.log1p(of_share * slope**2) + np.log1p(noise / (1 + relative * slope**2))
        plain = 0 if self.count is None else self.count
        base = self.log_sizes.forecast(np.where(self.logged, np.sqrt(added) / slope + 1e-9, plain))
        first = self.log_sizes.evaluate(_log_moments, slope * self.logged)[0]
        offset = np.where(self.logged, np.log(mean + shift) - first - added / 2, 0)
        return base, np.array([offset, slope, shift, *self.moments])

    def blocks(self) -> Blocks:
        base, arguments = self._on_log_scale
        for units, block in base.blocks():
            yield units, _Exponentials(block, self.logged[units], *arguments[:, units])

    @cached
    def normals(self) -> Floats:
        base, (offset, slope, *_) = self._on_log_scale
        weight, mean, sd = base.normals
        return np.array([weight, offset + slope * mean, slope * sd])

    def prob_best(self) -> Floats:
        return counted_wins(self.groups, self.draw, self.moments, VALUES_DRAWN)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        x, (shift, noise) = self.log_sizes.draw(count, generator), self._noise
        values, z = _exp(x), generator.standard_normal(x.shape)
        if self.shares is not None:
            values *= np.where(self.has_share, self.shares.draw(count, generator), 1)
        variance = np.log1p(noise / (1 + self._truth[1]))
        values = (values + shift) * np.exp(np.sqrt(variance) * z - variance / 2) - shift
        return np.where(
            self.logged, values.clip(0), x + (0 if self.count is None else self.count * z)
        )

    def terms(self, weights: Floats) -> list[Components]:
        """One normal. The units' covariances are those of each factor, taken as a straight line."""
        (mean, sd), used = self.moments, weights != 0
        variance = weights[used] ** 2 @ sd[used] ** 2
        slopes = np.where(used, weights * np.where(self.logged, mean, 1), 0)
        factors = [
            (self.log_sizes, slopes),
            (self.shares, slopes * self.has_share / self._truth[2]),
        ]
        for factor, own in factors:
            if factor is not None and (among := own != 0).any():
                variance += sum(cumulants(term)[1] for term in factor.terms(own))
                variance -= own[among] ** 2 @ factor.moments[1][among] ** 2
        return [Components(*np.array([[1], [weights[used] @ mean[used]], [max(variance, 0)], [0]]))]

    def log_joint(self, y: Floats) -> float:
        base, arguments = self._on_log_scale
        whole = _Exponentials(None, self.logged, *arguments)  # type: ignore[arg-type]
        x = whole.forward(y)
        return -np.inf if np.isinf(x).any() else base.log_joint(x) + whole.log_jacobian(y).sum()


def _exp(x: Floats) -> Floats:
    return np.exp(np.minimum(x, LARGEST_LOG))


@np.errstate(invalid="ignore")
def _log_moments(block: FiniteMixture, slope: Floats) -> list[Floats]:
    """log E exp(slope · x) and log E exp(2 · slope · x), with x held below its `TOP` quantile."""
    (weight, mean, variance, _), top = block.components(), block.ppf(np.full(slope.size, TOP))
    sd, moments = np.sqrt(variance), []
    for t in (slope, 2 * slope):
        below = t * mean + t**2 * variance / 2 + log_ndtr((top - mean) / sd - t * sd)
        logs = np.logaddexp(below, t * top + log_ndtr((mean - top) / sd))
        moments.append(logsumexp(logs, axis=0, b=weight))
    return moments
