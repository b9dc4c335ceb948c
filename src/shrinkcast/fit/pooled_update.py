"""A known unit's posterior, approximated by pooling its old and new values into one new row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.priors.base import Model
from shrinkcast.priors.counts.rows import Counts


@dataclass(frozen=True)
class PooledUpdate:
    """The unit's old value also helped to fit the prior, so it counts slightly more than once."""

    model: Model[Any]

    def posterior(self, rows: Any, new: bool, earlier: Any) -> Distribution:
        return self.model.posterior(rows if earlier is None else _pooled(rows, earlier), new)


def _pooled(rows: Any, earlier: Any) -> Any:
    both = rows.measured & earlier.measured
    se = np.where(both, rows.se / np.hypot(1, rows.se / earlier.se), np.fmin(rows.se, earlier.se))
    weighted = sum(part.estimate * (se / part.se) ** 2 for part in (rows, earlier))
    estimate = np.where(both, weighted, np.fmin(rows.estimate, earlier.estimate))
    pooled = replace(rows, estimate=estimate, se=se)
    if hasattr(rows, "size"):
        pooled = replace(pooled, size=rows.size + earlier.size)
    if isinstance(rows, Counts):
        count, size = rows.count + earlier.count, np.where(pooled.measured, pooled.size, np.nan)
        pooled = replace(pooled, count=count, estimate=count / size)
    return pooled
