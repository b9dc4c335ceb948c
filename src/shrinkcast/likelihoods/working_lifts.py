"""The counts of the arms of A/B tests, and the normal estimates that stand for their log lifts.

Each count is replaced by a normal estimate that stands for it near the arm's fitted rate, as in
penalised quasi-likelihood (Breslow and Clayton, 1993). The fitted rates are shrunk, so luck hardly
moves a standard error, and a count of zero is no special case. They are found by iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from shrinkcast.distributions.marginals import Pair
from shrinkcast.errors import AccuracyError
from shrinkcast.likelihoods.working_counts import log_rate_variance, working_log_rate
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads

SETTLED, MOST_STEPS = 0.03, 40
"""The first is how far a step may move the working estimates, in standard errors."""
OUTLYING = 9
"""The squared z-score past which the pilot takes an arm for an outlier."""
AT_ONCE = 8192


class Working(NamedTuple):
    """The normal estimates that stand for the counts near some rates."""

    rates: Floats
    """(2, rows), as are the `variances`: the arm's, and then its control's."""
    rows: Estimates
    variances: Floats

    def squared_move(self, other: Working) -> Floats:
        """In standard errors."""
        now, then = self.rows, other.rows
        squares = ((now.estimate - then.estimate) / then.se) ** 2 + np.log(now.se / then.se) ** 2
        return np.fmax(squares, 0)


@dataclass(frozen=True, kw_only=True)
class ArmCounts(Estimates):
    """The arms that are not controls. `estimate` and `se` are the raw ones, for display."""

    test: Ints
    successes: Floats
    """(2, rows), as are the next two: the arm's, and then its control's. A blank is 0 out of 0."""
    trials: Floats
    trials_next: Floats

    def take(self, rows: Ints) -> Self:
        columns = ((each.name, getattr(self, each.name)) for each in fields(self))
        own = {name: a.take(rows, -1) for name, a in columns if isinstance(a, np.ndarray)}
        own["test"] -= own["test"].min()
        return replace(self, groups=self.groups.take(rows), **own)  # type: ignore[arg-type]

    def over_test(self, values: Floats) -> Floats:
        return np.bincount(self.test, values[0])[self.test] + values[1]

    @cached
    def _pooled(self) -> tuple[Floats, Floats, Floats]:
        """The successes of each row's test, and the least and greatest rates."""
        trials = self.over_test(self.trials).clip(1)
        successes = self.over_test(self.successes).clip(0.5, trials - 0.5)
        # Under a wide prior, an arm with no successes or no failures would run off to 0 or 1.
        own, pooled = (self.successes + 0.5) / (self.trials + 1), successes / trials
        return successes, np.minimum(own, pooled / 2), np.maximum(own, (1 + pooled) / 2)

    def rates_at(self, log_lift: Floats) -> Floats:
        """The rates with these lifts that give each test its number of successes."""
        (successes, least, greatest), rates = self._pooled, np.ones(self.trials.shape)
        np.exp(log_lift.clip(-50, 50), out=rates[0], where=~np.isnan(log_lift))
        rates *= successes / self.over_test(self.trials * rates).clip(1e-30)
        return np.minimum(np.maximum(rates, least, out=rates), greatest, out=rates)

    def working(self, rates: Floats) -> Working:
        variances, (x, se) = np.empty(rates.shape), np.empty(rates.shape)

        def fill(at: slice) -> None:
            counts = self.successes[:, at], self.trials[:, at]
            logs, variances[:, at] = working_log_rate(*counts, rates[:, at])
            x[at], se[at] = logs[0] - logs[1], np.sqrt(variances[0, at] + variances[1, at])

        list(in_threads(fill, (slice(at, at + AT_ONCE) for at in range(0, x.size, AT_ONCE))))
        x[~self.measured] = se[~self.measured] = np.nan
        rows = Estimates(self.groups, self.covariates, self.first_row, x, se, se)
        return Working(rates, rows, variances)

    @property
    def start(self) -> Floats:
        """The rates with each estimate shrunk by itself, as by James and Stein."""
        with np.errstate(divide="ignore"):
            return self.rates_at(self.estimate * (1 - (self.se / self.estimate) ** 2).clip(0))

    @cached
    def pilot(self) -> Floats:
        """The rates under a normal prior fitted by moments. From these, one fit is often enough."""
        rates, groups, spread = self.start, self.groups, np.zeros(1)
        for _ in range(3):
            rows = self.working(rates).rows
            x, noise = np.where(self.measured, [rows.estimate, rows.se**2], [[0], [1]])
            weight = self.measured / (spread + noise) + 1e-100
            centre = groups.broadcast(groups.sum(weight * x) / (groups.sum(weight) + 1e-300))
            squares, information = (x - centre) ** 2 + 1e-300, groups.sum(weight**2) + 1e-300
            excess = np.minimum(squares - noise, OUTLYING / weight)
            estimate = groups.sum(weight**2 * excess) / information
            # A variance's posterior mean is positive, and a few standard errors if that is small.
            spread = groups.broadcast(estimate + np.sqrt(estimate**2 + 32 / information)) / 2
            shrinkage = noise * np.minimum(1 / (spread + noise), OUTLYING / squares)
            rates = self.rates_at(centre + self.measured * (1 - shrinkage) * (x - centre))
        return rates

    def settled(
        self,
        rates: Floats,
        shrink: Callable[[Estimates], Floats],
        distance: Callable[[Floats], float],
    ) -> Working:
        """The working estimates that reproduce themselves, starting from these `rates`.

        What `shrink` gives need only be near enough to expand about, so it may ignore correlations.
        """
        working = self.working(rates)
        for step in range(MOST_STEPS):
            last, ratio = working, self.rates_at(shrink(working.rows)) / working.rates
            # A row between the bulk and a tail can swing for ever, so the steps get shorter.
            working = self.working(last.rates * ratio ** min(3 / (step + 1), 1))
            if distance(working.squared_move(last)) < SETTLED**2:
                return working
        raise AccuracyError("the rates of the arms did not settle")


def raw_log_lifts(successes: Floats, trials: Floats, padding: Floats | float) -> Pair:
    """Log ratios with their usual standard errors, from (2, rows) counts."""
    logs = np.log((successes + padding) / (np.where(trials > 0, trials, np.nan) + padding))
    variances = log_rate_variance((successes + 0.5) / (trials + 1), trials)
    return logs[0] - logs[1], np.sqrt(variances.sum(axis=0))
