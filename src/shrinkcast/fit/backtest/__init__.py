"""Fit one period, and score the forecasts on the next."""

from shrinkcast.fit.backtest.counts import backtest_counts, backtest_rates
from shrinkcast.fit.backtest.estimates import backtest
from shrinkcast.fit.backtest.lifts import backtest_lifts
from shrinkcast.fit.backtest.means import backtest_means
from shrinkcast.fit.backtest.result import Backtest

__all__ = [
    "Backtest",
    "backtest",
    "backtest_counts",
    "backtest_lifts",
    "backtest_means",
    "backtest_rates",
]
