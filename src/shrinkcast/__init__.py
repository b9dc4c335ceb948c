"""Better estimates and forecasts from a table of noisy ones, with a minimax guarantee.

>>> import shrinkcast as sc
>>> fit = sc.shrink([28, 8, -3, 7, -1, 1, 18, 12], se=[15, 10, 16, 11, 9, 11, 10, 18])
>>> fit.guarantee.status
'proved'
"""

from typing import TYPE_CHECKING

from shrinkcast._version import __version__
from shrinkcast.lazy import loader

if TYPE_CHECKING:
    from shrinkcast import decision, paper, priors, risk
    from shrinkcast.errors import AccuracyError, InputError
    from shrinkcast.fit.backtest import (
        backtest,
        backtest_counts,
        backtest_lifts,
        backtest_means,
        backtest_rates,
    )
    from shrinkcast.fit.counts import shrink_counts, shrink_rates
    from shrinkcast.fit.lifts import shrink_lifts
    from shrinkcast.fit.means import shrink_means
    from shrinkcast.fit.result import Fit
    from shrinkcast.fit.shrink import shrink
    from shrinkcast.model.targets import Subspace
    from shrinkcast.paper.stein import james_stein
    from shrinkcast.saved.prior import SavedPrior, load

__all__ = [
    "AccuracyError",
    "Fit",
    "InputError",
    "SavedPrior",
    "Subspace",
    "__version__",
    "backtest",
    "backtest_counts",
    "backtest_lifts",
    "backtest_means",
    "backtest_rates",
    "decision",
    "james_stein",
    "load",
    "paper",
    "priors",
    "risk",
    "shrink",
    "shrink_counts",
    "shrink_lifts",
    "shrink_means",
    "shrink_rates",
]

_HOMES = {
    "AccuracyError": "errors",
    "Fit": "fit.result",
    "InputError": "errors",
    "SavedPrior": "saved.prior",
    "Subspace": "model.targets",
    "backtest": "fit.backtest",
    "backtest_counts": "fit.backtest",
    "backtest_lifts": "fit.backtest",
    "backtest_means": "fit.backtest",
    "backtest_rates": "fit.backtest",
    "james_stein": "paper.stein",
    "load": "saved.prior",
    "shrink": "fit.shrink",
    "shrink_counts": "fit.counts",
    "shrink_lifts": "fit.lifts",
    "shrink_means": "fit.means",
    "shrink_rates": "fit.counts",
}
__getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
