"""Conjugate priors, and the minimax rules that they prove in closed form."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.decision import checks
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats

MOST_TRIALS = 10_000_000


@dataclass(frozen=True)
class NormalPrior:
    """θ ~ N(mean, sd²), for observations X ~ N(θ, noise_sd²).

    >>> NormalPrior(0, 1).update([1.0, 2.0, 3.0], noise_sd=1)
    NormalPrior(mean=1.5, sd=0.5)
    """

    mean: float
    sd: float

    def __post_init__(self) -> None:
        checks.number(self.mean, "mean")
        checks.positive(self.sd, "sd")

    def update(self, observations: ArrayLike, noise_sd: float = 1) -> "NormalPrior":
        """The posterior: precisions add, and the mean is the precision-weighted average."""
        x = checks.vector(observations, "observations")
        checks.positive(noise_sd, "noise_sd")
        total_sd = np.hypot(noise_sd, self.sd * x.size**0.5)
        shift = (self.sd / total_sd) ** 2 * (x - self.mean).sum()
        return NormalPrior(float(self.mean + shift), float(self.sd / total_sd * noise_sd))

    def predictive(self, noise_sd: float = 1) -> Any:
        """The next observation's distribution, N(mean, sd² + noise_sd²), frozen as in SciPy."""
        from scipy.stats import norm

        return norm(self.mean, np.hypot(self.sd, checks.positive(noise_sd, "noise_sd")))

    def bayes_risk(self, n: int, noise_sd: float = 1, dimension: int = 1) -> float:
        """The Bayes risk under squared error of n observations, with this prior in each dimension.

        It is d/(1/sd² + n/noise_sd²). As sd grows it rises to d noise_sd²/n, the constant risk
        of the sample mean, which is therefore minimax.

        >>> [round(NormalPrior(0, sd).bayes_risk(n=4), 4) for sd in (1, 10, 100)]
        [0.2, 0.2494, 0.25]
        """
        n, dimension = checks.count(n, "n", least=0), checks.count(dimension, "dimension")
        noise_sd = checks.positive(noise_sd, "noise_sd")
        return float(dimension / np.hypot(1 / self.sd, n**0.5 / noise_sd) ** 2)


@dataclass(frozen=True)
class BetaPrior:
    """θ ~ Beta(a, b), for X ~ Binomial(trials, θ).

    >>> BetaPrior(1, 1).update(successes=3, trials=10)
    BetaPrior(a=4, b=8)
    """

    a: float
    b: float

    def __post_init__(self) -> None:
        checks.positive(self.a, "a")
        checks.positive(self.b, "b")

    @property
    def mean(self) -> float:
        """a/(a + b): the Bayes estimate under squared error."""
        return self.a / (self.a + self.b)

    def update(self, successes: int, trials: int) -> "BetaPrior":
        """The posterior, Beta(a + successes, b + failures)."""
        successes = checks.count(successes, "successes", least=0)
        trials = checks.count(trials, "trials", least=0)
        if successes > trials:
            raise InputError(f"successes ({successes}) cannot exceed trials ({trials})")
        return BetaPrior(self.a + successes, self.b + (trials - successes))

    def predictive(self, trials: int = 1) -> Any:
        """The beta-binomial distribution of the next successes, frozen as in SciPy."""
        from scipy.stats import betabinom

        return betabinom(checks.count(trials, "trials"), self.a, self.b)

    def bayes_rule(self, trials: int) -> Floats:
        """The posterior mean, (a + x)/(a + b + trials), after each x from 0 to `trials`."""
        trials = checks.count(trials, "trials", 0, MOST_TRIALS)
        return (self.a + np.arange(trials + 1.0)) / (self.a + self.b + trials)

    def risk(self, theta: ArrayLike, trials: int) -> Floats:
        """That rule's mean squared error, (n θ(1 − θ) + (a(1 − θ) − b θ)²)/(a + b + n)²."""
        rate, n = checks.vector(theta, "theta"), checks.count(trials, "trials", 0)
        if ((rate < 0) | (rate > 1)).any():
            raise InputError("theta must lie between 0 and 1")
        bias = self.a * (1 - rate) - self.b * rate
        return (n * rate * (1 - rate) + bias**2) / (self.a + self.b + n) ** 2


class DirichletPrior:
    """θ ~ Dirichlet(concentration), for draws from the categories with probabilities θ.

    >>> DirichletPrior([1, 1, 1]).update([3, 0, 2]).mean.tolist()
    [0.5, 0.125, 0.375]
    """

    def __init__(self, concentration: ArrayLike) -> None:
        self.concentration = checks.vector(concentration, "concentration")
        if self.concentration.size < 2 or (self.concentration <= 0).any():
            raise InputError(
                "concentration needs a positive number for each of two or more categories"
            )

    def __repr__(self) -> str:
        return f"DirichletPrior({self.concentration.tolist()})"

    @property
    def mean(self) -> Floats:
        """The chance of each category at the next draw."""
        return self.concentration / self.concentration.sum()

    def update(self, counts: ArrayLike) -> "DirichletPrior":
        """The posterior, Dirichlet(concentration + counts)."""
        seen = checks.vector(counts, "counts")
        if seen.size != self.concentration.size or (seen < 0).any() or (seen % 1).any():
            raise InputError(
                f"counts needs {self.concentration.size} whole numbers, none negative: "
                "how often each category was seen"
            )
        return DirichletPrior(self.concentration + seen)

    def predictive(self, draws: int = 1) -> Any:
        """The Dirichlet-multinomial distribution of the next counts, frozen as in SciPy."""
        from scipy.stats import dirichlet_multinomial

        return dirichlet_multinomial(self.concentration, checks.count(draws, "draws"))


class ConstantRiskRule(NamedTuple):
    """An estimate for each count of successes, the prior that makes it Bayes, and its risk."""

    rule: Floats
    prior: BetaPrior
    risk: float


def constant_risk_rule(n: int) -> ConstantRiskRule:
    """The minimax estimate of a binomial rate under squared error, (x + √n/2)/(n + √n).

    It is Bayes for Beta(√n/2, √n/2) and its risk is 1/(4(1 + √n)²) at every θ. A Bayes rule with
    constant risk is minimax.

    >>> constant_risk_rule(1)
    ConstantRiskRule(rule=array([0.25, 0.75]), prior=BetaPrior(a=0.5, b=0.5), risk=0.0625)
    """
    root = checks.count(n, "n", most=MOST_TRIALS) ** 0.5
    prior = BetaPrior(root / 2, root / 2)
    return ConstantRiskRule(prior.bayes_rule(n), prior, 1 / (4 * (1 + root) ** 2))
