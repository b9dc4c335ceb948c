"""The arms of A/B tests, each compared with its control by the log of their ratio of rates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.distributions.blocked import Blocked, Errors, Particles
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.ratios import LIFTS, Exponential, logs_of
from shrinkcast.likelihoods.correlated.new_rows import priors_of
from shrinkcast.likelihoods.correlated.particles import Problem, log_evidences, posteriors
from shrinkcast.likelihoods.correlated.reduction import reduced
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.likelihoods.working_counts import log_rate_variance
from shrinkcast.likelihoods.working_lifts import AT_ONCE, ArmCounts, Working
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.conditional import normalised
from shrinkcast.model.design import Design
from shrinkcast.model.fitted import BlockedRows, FittedPrior, fit_prior
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.prior import Prior
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints, inner
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.threads import in_threads
from shrinkcast.numerics.weights import normalise

CORRELATIONS = np.arange(0.005, 1, 0.01)
OWN_SHARES = np.linspace(0.07, 1, 5)
"""The values of √(1 − correlation), in which the evidence is smooth, at which it is computed."""
ARMS_FOR_CORRELATION = 10_000
WORK, MOST_WORK = 1500, 2_000_000
"""In components × particles: for an arm that is the only one, and for a whole table."""
WORK_A_COMPONENT, FEWEST_COMPONENTS, FEWEST_FOR_NEW = 200, 6, 18
"""New tests need more components, since they may be unlike any that the prior was fitted to."""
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

    def adjusted(self, design: Design) -> Design:
        """No arm has a noisy row's extra spread, so it is no part of the reported one."""
        assert design.guard.averages is not None
        averages = design.guard.averages * [[0], [1], [1]]
        return replace(design, guard=replace(design.guard, averages=averages))

    def claim(self, prior: PriorFacts) -> Claim:
        return NO_THEOREM

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        return np.zeros(2)


@dataclass(frozen=True, kw_only=True)
class Arms(ArmCounts, BlockedRows):
    """Their posterior is found for a run of whole tests at a time."""

    def priors(self, model: FittedPrior, new: bool, count: int) -> tuple[Floats, int]:
        """Each arm's prior, and how many of its components are shared with the arm's test."""
        place = np.arange(self.se.size) if len(self.covariates) else self.groups.code
        distinct, place = np.unique(place, return_index=True, return_inverse=True)[1:]
        typical = replace(self.take(distinct), se=model.design.scale[self.groups.code[distinct]])
        weight, mean, variance = priors_of(model, typical, None, new)[0]
        # An outlier is as likely to be the arm's own as its control's, and then tells nothing of
        # the other arms. So each component is split, by how much wider than the usual one it is.
        usual = (weight * np.sqrt(variance)).sum(axis=0) ** 2
        alone = weight * np.maximum(1 - usual / variance, 0) / 2
        shared = reduced(np.array([weight - alone, mean, variance]), count)
        own = reduced(np.array([alone, mean, variance]), count * 2 // 3)
        return np.hstack([shared, own]).take(place, axis=2), shared.shape[1]

    def problem(self, working: Working, prior: Floats, shared: int) -> Problem:
        """The factors are the control's error, and what the true lifts of a test share."""
        own, control = working.variances
        errors = Errors(own, np.array([np.sqrt(control), 0 * own]))
        sharing = prior[2] * (np.arange(prior.shape[1]) < shared)[:, None]
        loading = np.outer([0, 1], np.ones(own.size))
        return Problem(self.test, working.rows.estimate, errors, prior, loading, sharing)

    def posterior(self, model: FittedPrior, earlier: Estimates | None, new: bool) -> Joint:
        likelihood, sizes = model.likelihood, np.bincount(self.test)
        assert isinstance(likelihood, LiftLikelihood)
        work = np.full(self.se.size, MOST_WORK / self.se.size)
        if not new:
            # A large test has more choices of components, and a short table a vaguer prior.
            work = np.minimum(work, WORK * sizes[self.test] / np.count_nonzero(sizes) ** 0.25)
        fewest = FEWEST_FOR_NEW if new else FEWEST_COMPONENTS
        count = max(int(work.mean() / WORK_A_COMPONENT), fewest)
        rates = self.start if new else self.pilot

        def solved(rows: Ints) -> list[Particles]:
            arms = self.take(rows)
            prior, shared = arms.priors(model, new, count)
            shrink = partial(_predicted, model) if new else partial(_shrunk, prior)
            working = arms.settled(rates[:, rows], shrink, np.max)
            settled[:, rows] = working.rates
            problem = _correlated(arms.problem(working, prior, shared), likelihood.correlation)
            of_centre = arms.groups.broadcast(likelihood.centre_variance)
            problem.prior[2] += of_centre
            problem.sharing[:] += of_centre / likelihood.correlation
            found = posteriors(problem, work[rows])
            return [each._replace(units=rows[each.units]) for each in found]

        order, settled = np.argsort(self.test, kind="stable"), np.empty_like(rates)
        tests = self.test[order]
        runs = np.split(order, np.unique(np.searchsorted(tests, tests[::AT_ONCE]))[1:])
        particles = [each for found in in_threads(solved, runs) for each in found]
        # Without trials or successes to go by, the forecast is for a test of the usual precision.
        variances = log_rate_variance(settled, self.trials_next)
        known = (variances > 0) & (self.over_test(self.successes) > 0)
        own, control = np.where(known, variances, self.groups.broadcast(model.design.scale**2 / 2))
        following = Errors(own, np.sqrt(control)[None])
        return likelihood.restored(Blocked(self.groups, particles, following), self)


def _shrunk(prior: Floats, rows: Estimates) -> Floats:
    """The posterior means, if the rows were independent."""
    weight, mean, variance = prior
    total = variance + np.nan_to_num(rows.se, nan=1) ** 2
    surprise = np.where(rows.measured, rows.estimate - mean, 0)
    pull = surprise / total
    with np.errstate(divide="ignore"):
        weight = normalised(np.log(weight) - (surprise * pull + np.log(total)) / 2)[0]
    shrunk = inner(weight, mean + pull * variance)
    return np.where(np.isnan(shrunk), rows.estimate, shrunk)


def _predicted(model: FittedPrior, rows: Estimates) -> Floats:
    return logs_of(model.predict(rows)).moments[0]


def fit_lifts(prior: Prior, arms: Arms) -> FittedPrior:
    """The prior of one arm's lift, as if the arms were independent; then what that left out."""
    likelihood = LiftLikelihood(correlation=0, centre_variance=np.zeros(arms.groups.count))
    found: list[Any] = []

    def shrink(rows: Estimates) -> Floats:
        model = fit_prior(prior, likelihood, InMemory(rows))
        found[:] = model, *arms.priors(model, False, FEWEST_COMPONENTS)
        return _shrunk(found[1], rows)

    working = arms.settled(arms.pilot, shrink, np.mean)
    model, mixture, shared = found
    used = np.flatnonzero(arms.measured & arms.groups.broadcast(model.shrunk))
    problem = arms.problem(working, mixture, shared).take(used)
    correlation = _correlation(problem)
    variance = _centre_variance(problem, arms.groups.take(used), correlation)
    variance = variance * model.design.has_intercept
    learned = replace(likelihood, correlation=correlation, centre_variance=variance)
    return replace(model, likelihood=learned)


def _correlated(problem: Problem, correlation: Floats | float) -> Problem:
    return problem._replace(truth_loading=np.sqrt(correlation) * problem.truth_loading)


def _correlation(problem: Problem) -> float:
    """Its posterior mean under a uniform prior. Of very many tests, an even sample is enough."""
    sizes = np.bincount(problem.block)
    tests = np.flatnonzero(sizes > 1)
    tests = tests[:: 1 + sizes[tests].sum() // ARMS_FOR_CORRELATION]
    if not tests.size:
        return float(CORRELATIONS.mean())
    rows = np.flatnonzero(np.isin(problem.block, tests))
    copies, copy = problem.take(np.tile(rows, OWN_SHARES.size)), np.arange(OWN_SHARES.size)
    copies.block[:] = copies.block * copy.size + copy.repeat(rows.size)
    evidence = log_evidences(_correlated(copies, 1 - OWN_SHARES.repeat(rows.size) ** 2))
    curve = np.polyfit(OWN_SHARES, evidence.reshape(-1, copy.size).sum(axis=0), copy.size - 1)
    between = np.polyval(curve, np.sqrt(1 - CORRELATIONS))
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
