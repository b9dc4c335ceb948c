"""The arms of A/B tests, each compared with its test's control by the log of their ratio of rates.

Each count is replaced by a normal estimate that stands for it near the arm's fitted rate, as in
penalised quasi-likelihood (Breslow and Clayton, 1993). The fitted rates are shrunk, so luck hardly
moves a standard error, and a count of zero is no special case. They are found by iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from shrinkcast.distributions.blocked import Errors
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import Pair
from shrinkcast.distributions.ratios import LIFTS, Exponential, logs_of
from shrinkcast.errors import AccuracyError
from shrinkcast.likelihoods.correlated.new_rows import priors_of
from shrinkcast.likelihoods.correlated.particles import Problem, blocked_posterior, log_evidence
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.likelihoods.working_counts import log_rate_variance, working_log_rate
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.fitted import BlockedRows, FittedPrior, fit_prior
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.prior import Prior
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.weights import normalise

T = TypeVar("T")

SETTLED, MOST_STEPS = 0.03, 40
"""The first is how far a step may move the working estimates, in standard errors."""
CORRELATIONS = np.arange(0.005, 1, 0.01)
OWN_SHARES = np.linspace(0.07, 1, 7)
"""The values of √(1 − correlation), in which the evidence is smooth, at which it is computed."""
ARMS_FOR_CORRELATION, WORK = 10_000, 2_000_000
ALONE = 100
"""With one test, the centre's variance is this many times what that test would leave it."""
NO_THEOREM = unproved(
    "No theorem covers lifts: their errors are correlated, and only nearly normal on the log scale."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class LiftLikelihood(NormalLikelihood):
    correlation: float
    """That of the true log lifts of two arms of one test."""
    centre_variance: Floats
    """What each group's centre has beyond the variance that independent arms would leave it."""

    @property
    def exponential(self) -> Exponential:
        return LIFTS

    def standardise(self, design: Design, rows: Estimates, fitted: Bools) -> StandardisedRows:
        """Every arm has a typical row's prior, since its precision rises with its test's lifts."""
        shape = design.guard.typical[:, rows.groups.code]
        return replace(design.standardise(rows, fitted), shape=shape)

    def claim(self, prior: PriorFacts) -> Claim:
        return NO_THEOREM

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        return np.zeros(2)


@dataclass(frozen=True, kw_only=True)
class Arms(BlockedRows):
    """The arms that are not controls. `estimate` and `se` are the raw ones, for display."""

    test: Ints
    successes: Floats
    """(2, rows), as are the next two: the arm's, and then its control's. A blank is 0 out of 0."""
    trials: Floats
    trials_next: Floats

    def _over_test(self, values: Floats) -> Floats:
        return np.bincount(self.test, values[0])[self.test] + values[1]

    @cached_property
    def _pooled_rate(self) -> Floats:
        trials = self._over_test(self.trials).clip(1)
        return self._over_test(self.successes).clip(0.5, trials - 0.5) / trials

    def rates_at(self, log_lift: Floats) -> Floats:
        """The rates with these lifts that give each test its number of successes."""
        factor = np.exp([np.nan_to_num(log_lift).clip(-50, 50), np.zeros(log_lift.size)])
        total = self._over_test(self.trials * factor)
        rates = factor * self._pooled_rate * self._over_test(self.trials) / total.clip(1e-30)
        # Under a wide prior, an arm with no successes or no failures would run off to 0 or 1.
        own, pooled = (self.successes + 0.5) / (self.trials + 1), self._pooled_rate
        return rates.clip(np.minimum(own, pooled / 2), np.maximum(own, (1 + pooled) / 2))

    def working(self, rates: Floats) -> tuple[Estimates, Floats]:
        """The normal estimates that stand for the counts, and the two parts of their variances."""
        logs, variances = working_log_rate(self.successes, self.trials, rates)
        x, se = np.where(self.measured, [logs[0] - logs[1], np.sqrt(variances.sum(axis=0))], np.nan)
        return Estimates(self.groups, self.covariates, self.first_row, x, se, se), variances

    def settled(
        self, shrink: Callable[[Estimates], tuple[Joint, T]], distance: Callable[[Floats], float]
    ) -> tuple[Floats, T]:
        """The rates at which the working estimates reproduce themselves, and what gave them.

        The posterior need only be near enough to expand about, so it ignores the correlations.
        """
        # The start is each estimate shrunk by itself, as by James and Stein.
        with np.errstate(divide="ignore"):
            rates = self.rates_at(self.estimate * (1 - (self.se / self.estimate) ** 2).clip(0))
        for step in range(MOST_STEPS):
            rows = self.working(rates)[0]
            posterior, result = shrink(rows)
            # A row between the bulk and a tail can swing for ever, so the steps get shorter.
            rates *= (self.rates_at(logs_of(posterior).moments[0]) / rates) ** min(
                3 / (step + 1), 1
            )
            after = self.working(rates)[0]
            moved = np.hypot((after.estimate - rows.estimate) / rows.se, np.log(after.se / rows.se))
            if distance(np.nan_to_num(moved)) < SETTLED:
                return rates, result
        raise AccuracyError("the rates of the arms did not settle")

    def problem(self, model: FittedPrior, rates: Floats, new: bool) -> Problem:
        """The factors are the control's error, and what the true lifts of a test share."""
        rows, (own, control) = self.working(rates)
        errors = Errors(own, np.array([np.sqrt(control), 0 * own]))
        weight, mean, variance = priors_of(model, rows, None, new)[0]
        # An outlier is as likely to be the arm's own as its control's, and then tells nothing of
        # the other arms. So each component is split, by how much wider than the usual one it is.
        usual = (weight * np.sqrt(variance)).sum(axis=0) ** 2
        alone = weight * np.maximum(1 - usual / variance, 0) / 2
        prior = np.concatenate([[weight - alone, mean, variance], [alone, mean, variance]], axis=1)
        loading, sharing = np.outer([0, 1], np.ones(own.size)), np.vstack([variance, 0 * variance])
        return Problem(self.test, rows.estimate, errors, prior, loading, sharing)

    def posterior(self, model: FittedPrior, earlier: Estimates | None, new: bool) -> Joint:
        likelihood = model.likelihood
        assert isinstance(likelihood, LiftLikelihood)
        apply = model.predict if new else model.posterior
        rates = self.settled(lambda rows: (apply(rows), None), np.max)[0]
        problem = _correlated(self.problem(model, rates, new), likelihood.correlation)
        of_centre = self.groups.broadcast(likelihood.centre_variance)
        problem.prior[2] += of_centre
        problem.sharing[:] += of_centre / likelihood.correlation
        # Without trials or successes to go by, the forecast is for a test of the usual precision.
        variances = log_rate_variance(rates, self.trials_next)
        known = (variances > 0) & (self._over_test(self.successes) > 0)
        own, control = np.where(known, variances, self.groups.broadcast(model.design.scale**2 / 2))
        following = Errors(own, np.sqrt(control)[None])
        return likelihood.restored(blocked_posterior(problem, self.groups, following, WORK), self)


def raw_log_lifts(successes: Floats, trials: Floats, padding: Floats | float) -> Pair:
    """Log ratios with their usual standard errors, from (2, rows) counts."""
    logs = np.log((successes + padding) / (np.where(trials > 0, trials, np.nan) + padding))
    variances = log_rate_variance((successes + 0.5) / (trials + 1), trials)
    return logs[0] - logs[1], np.sqrt(variances.sum(axis=0))


def fit_lifts(prior: Prior, arms: Arms) -> FittedPrior:
    """The prior of one arm's lift, as if the arms were independent; then what that left out."""
    likelihood = LiftLikelihood(correlation=0, centre_variance=np.zeros(arms.groups.count))

    def fitted(rows: Estimates) -> tuple[Joint, FittedPrior]:
        model = fit_prior(prior, likelihood, InMemory(rows))
        return model.posterior(rows), model

    rates, model = arms.settled(fitted, lambda moved: float(np.sqrt(np.mean(moved**2))))
    used = arms.measured & arms.groups.broadcast(model.shrunk)
    problem = arms.problem(model, rates, new=False).where(used)
    correlation = _correlation(problem)
    variance = _centre_variance(problem, arms.groups.take(used), correlation)
    variance = variance * model.design.has_intercept
    learned = replace(likelihood, correlation=correlation, centre_variance=variance)
    return replace(model, likelihood=learned)


def _correlated(problem: Problem, correlation: float) -> Problem:
    return problem._replace(truth_loading=np.sqrt(correlation) * problem.truth_loading)


def _correlation(problem: Problem) -> float:
    """Its posterior mean under a uniform prior. Of very many tests, an even sample is enough."""
    from scipy.interpolate import CubicSpline

    sizes = np.bincount(problem.block)
    tests = np.flatnonzero(sizes > 1)
    tests = tests[:: 1 + sizes[tests].sum() // ARMS_FOR_CORRELATION]
    if not tests.size:
        return float(CORRELATIONS.mean())
    problem = problem.where(np.isin(problem.block, tests))
    evidence = [log_evidence(_correlated(problem, 1 - each**2)) for each in OWN_SHARES]
    between = CubicSpline(OWN_SHARES, evidence)(np.sqrt(1 - CORRELATIONS))
    return float(normalise(between[None])[0][0] @ CORRELATIONS)


def _centre_variance(problem: Problem, groups: Groups, correlation: float) -> Floats:
    """A centre is known as well as a mean of the other tests, and not as one of the other arms."""
    weight, _, variance = problem.prior
    own, control = problem.errors.own, problem.errors.loading[0] ** 2
    precision = (weight / (variance + own + control)).sum(axis=0)
    typical = np.maximum(1 / precision - own - control, 0)
    _, first, test = np.unique(problem.block, return_index=True, return_inverse=True)
    within = 1 / (own + (1 - correlation) * typical)
    common = np.bincount(test, within * (control + correlation * typical))

    def leaving_one_out(precision: Floats, groups: Groups) -> Floats:
        total = groups.sum(precision) + 1e-100
        return 1 / np.maximum(total - groups.sum(precision**2) / total, total / ALONE)

    by_test = leaving_one_out(np.bincount(test, within) / (1 + common), groups.take(first))
    return np.maximum(by_test - leaving_one_out(precision, groups), 0)
