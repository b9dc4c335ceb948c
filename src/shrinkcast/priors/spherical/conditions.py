"""Numerical checks of the conditions in Theorems 1 and 3. A check on a grid is not a proof."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.priors.spherical.base import SphericalPrior
from shrinkcast.priors.spherical.profiles import profile_of

SLACK = 1e-7
LEAST_LOG = -690
"""Below this a double has begun to lose its digits."""
VARIANCES_TRIED = 7
# Superharmonic at a small variance means superharmonic at every larger one.
LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Check:
    """What a grid showed. `passed` is evidence, never a proof."""

    condition: str
    passed: bool
    detail: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        outcome = "passed" if self.passed else "failed"
        return f"Numerical check of {self.condition}: {outcome}. {self.detail}"


def check_laplacian(prior: SphericalPrior, free: int, least_v: float, root: bool) -> Check:
    """Is Δ√m ≤ 0 (or Δm ≤ 0, without `root`) for variances from `least_v` to 1?"""
    condition = "Theorem 1(iii), Δ√m ≤ 0" if root else "Theorem 1(iv), Δm ≤ 0"
    # Far out m is ‖z‖^(−2 decay), and a superharmonic power falls no faster than ‖z‖^(2 − p).
    if prior.decay(free) * (1 if root else 2) > free - 2 + SLACK:
        return Check(
            condition, False, "It is positive far from the target: the tails are too light."
        )
    profile = profile_of(prior, free)
    r2 = free * np.append(0, np.geomspace(1e-3, 1e8, 250))
    variances = np.geomspace(least_v, 1, VARIANCES_TRIED)
    for v in variances[::-1].tolist():
        first, second = profile.pulls(v * r2, v)
        value = profile.laplacian(v * r2, first, second) - root * v * r2 * first**2 / 2
        # Far out the two terms of Δm cancel, so the slack is relative to their size.
        broken = value > SLACK * free * np.abs(first)
        if broken.any():
            where = f"‖z‖ = {np.sqrt(v * r2[broken.argmax()]):.3g} se, v = {v:.3g} se²"
            return Check(condition, False, f"It is positive at {where}.")
    tried = r2.size * variances.size
    return Check(condition, True, f"It held at {tried:,} points, which is not a proof.")


def check_mixing(prior: SphericalPrior, v0: float, free: int) -> Check:
    """Theorem 3: is l = −(s + 1) h′/h some l₁ + l₂, with A/2 + B ≤ (p − 2)/4?

    Here l₁ is nondecreasing in [0, A], and l₂ lies in [0, B]. The least B is the deepest fall
    of l, and A = max l − B then, so the best split costs (max l + deepest fall)/2.
    """
    condition, s = "Theorem 3", np.geomspace(1e-5, 1e20, 2500)
    if prior.decay(free) <= 0:
        return Check(condition, False, "The marginal is infinite.")
    log_h = prior.log_mixing(s * v0)
    if prior.tail_power > -np.inf:  # a steep power is followed until it underflows
        end = max(s.size - int(np.argmax(log_h[::-1] >= LEAST_LOG)), 2)
        s, log_h = s[:end], log_h[:end]
    if not np.isfinite(log_h).all():
        return Check(condition, False, f"h is 0 at s = {s[np.isfinite(log_h).argmin()]:.3g}.")
    slope = -np.diff(log_h) / np.diff(np.log1p(s))
    if slope.min() < -SLACK:
        rising = f"h rises at s = {s[slope.argmin()]:.3g}, which the proof does not cover."
        return Check(condition, False, rising)
    cost = (slope.max() + np.max(np.maximum.accumulate(slope) - slope)) / 2
    passed = bool(cost <= (free - 2) / 4 + SLACK)
    found = f"A/2 + B is {cost:.4g} against a bound of {(free - 2) / 4:g}"
    return Check(
        condition, passed, found + (" on a grid, which is not a proof." if passed else ".")
    )
