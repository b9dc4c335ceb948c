"""The expected gain from testing a new unit and shipping it if its posterior mean is high enough.

The unit's prior is put on a grid of its quantiles. The posterior mean rises with the measurement,
so the rule is to ship beyond a cut, and the gain is Σⱼ weightⱼ (μⱼ − threshold) P(x > cut | μⱼ).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betainc, gammainc, ndtr

from shrinkcast.distributions.products import TOP, Product
from shrinkcast.distributions.ratios import Ratios, logs_of
from shrinkcast.distributions.selection import Selection
from shrinkcast.errors import InputError
from shrinkcast.fit.choosing.thresholds import Threshold
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.normal import bell

SCORES = np.linspace(-6, 6, 481)[:, None]
WEIGHTS = bell(SCORES) / bell(SCORES).sum()
HALVINGS = 36


def value_of_test(unseen: FittedTable, se: Any, above: Any, below: Any) -> Any:
    """`unseen` has a blank row for each group."""
    joint, likelihood = unseen.whole.posterior, unseen.model.likelihood
    threshold, side = Threshold.of(likelihood, above, below)
    if threshold.size not in (1, len(joint)):
        raise InputError("give one threshold, or one for each group")
    top = None if joint.upper is None else float(np.nanmax(joint.upper))
    sizes, q = _sizes(se, top), ndtr(SCORES)
    if isinstance(joint, Ratios):
        threshold = joint.transform.forward(threshold)
    elif isinstance(joint, Product):
        q = np.where(joint.logged, np.minimum(q, TOP), q)
    truth = Selection.of(logs_of(joint), np.arange(len(joint))).quantiles(q)
    gain = np.where(np.isnan(joint.moments[0]), np.nan, WEIGHTS * (truth - threshold))
    values = np.empty((sizes.size, len(joint)))
    for value, size in zip(values, sizes.ravel(), strict=True):
        higher = _normal(truth, gain, size) if top is None else _counted(truth, gain, size, top)
        value[:] = np.maximum((gain * (higher - (side < 0))).sum(axis=0), 0)
    values = values.reshape((*sizes.shape, len(joint)))
    return values if unseen.reader.grouping.width else values.take(0, axis=-1)


def _sizes(se: Any, top: float | None) -> Floats:
    try:
        sizes = np.asarray(se, dtype=float)
    except (TypeError, ValueError):
        sizes = np.array(np.nan)
    if top is None and not (sizes > 0).all():
        raise InputError("se must be positive numbers")
    if top is not None and not ((sizes >= 0) & (sizes < np.inf)).all():
        raise InputError("the test's trials or exposure must be finite, and not negative")
    if top == 1 and (sizes % 1).any():
        raise InputError("for rates, give the test's whole number of trials in place of se")
    return sizes


def _normal(truth: Floats, gain: Floats, se: float) -> Floats:
    """The chance, at each true value, that the posterior mean will be above the threshold."""
    if se == np.inf:
        return 1.0 * (gain.sum(axis=0) > 0)
    apart = (truth - truth[len(truth) // 2]) / se
    # The search is on a scale that reaches far tails and still resolves the middle.
    low, high = np.arcsinh([apart[0] - 9, apart[-1] + 9])
    cut = _cut(lambda at: -((apart - np.sinh(at)) ** 2) / 2, gain, low, high)
    return ndtr(apart - np.sinh(cut))


def _counted(truth: Floats, gain: Floats, size: float, top: float) -> Floats:
    """The same for a binomial count if `top` is 1, and otherwise for a Poisson one."""
    rate = truth.clip(1e-300, top - 1e-16)
    log_zero = np.log1p(-rate) if top == 1 else -rate
    link = np.log(rate) - log_zero * (top == 1)
    most = np.full(rate.shape[1], size) if top == 1 else 2 * size * rate[-1] + 100 * (size > 0)
    # The search is in the log of the count plus 2, so that it reaches a cut below any count.
    found = _cut(
        lambda at: (np.exp(at) - 2) * link + size * log_zero, gain, 0 * most, np.log(most + 3)
    )
    least = np.floor(np.exp(found) - 1).clip(0)
    if top == 1:
        tail = np.where(least > size, 0, betainc(least, (size - least + 1).clip(1), rate))
    else:
        tail = gammainc(least, size * rate)
    return np.where(least == 0, 1, tail)


def _cut(
    log_likelihood: Callable[[Floats], Floats], gain: Floats, low: Floats, high: Floats
) -> Floats:
    """By bisection, the measurement at which the expected gain turns positive."""
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        logs = log_likelihood(middle)
        positive = (gain * np.exp((logs - logs.max(axis=0)).clip(-600))).sum(axis=0) > 0
        low, high = np.where(positive, low, middle), np.where(positive, middle, high)
    return high
