"""Backtest the lifts of A/B tests."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.fit.arms import LiftReader
from shrinkcast.fit.backtest.estimates import score_estimates
from shrinkcast.fit.backtest.periods import Periods
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.comparisons import compare, counts_of
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.lifts import shrink_lifts
from shrinkcast.fit.result import fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.likelihoods.working_lifts import raw_log_lifts
from shrinkcast.progress import progress


@progress("Backtesting")
def backtest_lifts(
    successes: Any,
    trials: Any,
    later: Any,
    trials_next: Any = None,
    *,
    data: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Backtest:
    """Fit the first counts of some A/B tests, and score the forecasts of their later lifts.

    The scores are of log ratios, with half a success added to each count. The naive forecast and
    the plug-in of `backtest` start from those too, and take the arms to be independent.

    Args:
        successes: Each arm's first successes, the controls' too, or the name of their column.
        trials: Its first trials.
        later: Its later successes. An arm is not scored if it or its control has a blank.
        trials_next: Its later trials. The default is `trials`.
        data: A table, as for `shrink_lifts`.
        level: The probability of the intervals whose coverage is scored.
        **options: Those of `shrink_lifts`, such as `test`, `arm` and `control`.

    >>> rates = 0.05 * np.random.default_rng(0).lognormal(0, 0.1, 300)
    >>> first, later = np.random.default_rng(1).binomial(1000, rates, (2, 300))
    >>> score = backtest_lifts(first, 1000, later, test=np.arange(300) // 3).scores["log_score"]
    >>> score.minus_naive > 0
    True
    """
    tails(level)
    if later is None:
        raise InputError("later is needed: give its values, or a column of data=")
    data = in_fixed_order(data)
    fit = shrink_lifts(successes, trials, trials_next, data=data, **options)
    values = {"successes": successes, "trials": trials, "trials_next": trials_next, "later": later}
    labels = {role: options.get(role) for role in ("test", "arm")}
    source, columns = gather(data, values | labels, by=options.get("by"))
    size = "trials" if trials_next is None else "trials_next"
    count, size_next, _ = counts_of(source.whole(), columns.values, ("later", size, size))
    reader, periods = fitted_table(fit).reader, Periods.of(fit, count)
    assert isinstance(reader, LiftReader)
    pairs, arms = compare(source, columns, reader.control).pairs, periods.first
    first = np.where(arms.measured, raw_log_lifts(arms.successes, arms.trials, 0.5)[0], np.nan)
    following = raw_log_lifts(count[pairs], size_next[pairs], 0.5)[0]
    periods = periods._replace(first=replace(arms, estimate=first), later=following, steady=False)
    return score_estimates(periods, level, np.inf, clusters=arms.test)
