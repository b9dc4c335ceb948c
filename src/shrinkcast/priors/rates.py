"""The prior for rates that come as counts: a bulk, a slab and a far tail of betas or gammas.

On the link scale, which is the logit or the log of the rate, the three have

    share         1 − w      w (1 − f)     w f           f = 0.75 / r,  r = √(1 + K)
    centre        zᵢ′β       zᵢ′β + m      zᵢ′β + m
    variance      σ²         σ² + T        σ² + T r².

With a trend in size, σ² becomes σ² + a hᵢ, where hᵢ runs from 0 for the largest samples to 1 for
the smallest. So small units may be more spread than large ones, but never less.

Every hyperparameter has a proper prior: Jeffreys' for the intercept, normal for the slopes, for
logit w and for m, exponential for σ and √a, and half-t with 4 degrees of freedom for √T and √K.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.distributions.counts.families import Family
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.guard import GuardKind
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.priors.sampling.hyperprior import (
    Hyperprior,
    log_student,
    logit_of_share,
    pull,
    pull_on_level,
    three_shares,
)
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.prior import SampledPrior
from shrinkcast.priors.sampling.starts import guess
from shrinkcast.priors.sampling.table import Table

SLOPE_SD = 1.5
"""For half of a covariate's range."""
INTERCEPT_SD = 5.0
MEAN_SD = 0.5
"""The prior mean of σ, and of √a."""
LOGIT_MEAN, LOGIT_SD = -3.5, 2.0
SHIFT_SD, SLAB_SCALE, FAR_SCALE = 1.5, 0.5, 4.0
TAIL_ALLOWANCE = 3.0
"""How many times their usual variance the tails may add to an unseen unit's, besides the bulk's."""
PRIOR_CURVATURE = (LOGIT_SD**-2, SHIFT_SD**-2, 0.18, 0.18, 0.15, 0.15)
"""Roughly what the prior alone knows about each of the coordinates after β."""

NOT_COVERED = unproved(
    "These are Bayes estimates under the exact likelihood of counts, and the minimax theorem "
    "is about normal errors. For large counts, stabilize=True has an approximate guarantee."
)


@dataclass(frozen=True)
class RatePrior(SampledPrior):
    family: Family
    size_trend: bool

    least_residual_df = -np.inf

    @property
    def guard_kind(self) -> GuardKind:  # type: ignore[override]
        return "size" if self.size_trend else "none"

    def hyperprior(
        self, design: Design, table: Table, groups: Ints, pilot: RobustPilot
    ) -> RateHyperprior:
        return RateHyperprior(self.family, design, table, groups, pilot)

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return NOT_COVERED

    def for_unseen_rows(self, nodes: Nodes, design: Design) -> Floats:
        """Less weight for the nodes whose tails would swamp the variance of an unseen rate.

        The tails are wide so that any outlier can keep its place. A table without one cannot rule
        out a slab at fifty times the usual rate, and that small chance would set the sd. Tails
        that the data call for are alike at most nodes, and are left as they are.
        """
        values, code, scale = nodes.values, nodes.groups.code, design.scale[nodes.groups.code]
        assert values.share is not None and values.shift is not None and values.extra is not None
        link = scale * (design.centre.pilot[code, 0] + values.coefficients[0] + values.shift)
        variance = scale**2 * (values.variances[0] + values.extra)
        mean, variance = self.family.moments(*self.family.bounded_shapes(link, variance))
        slope = mean[0] * np.maximum(1 - mean[0] / self.family.top, 1e-16)
        squares = (variance + (mean - mean[0]) ** 2) / slope**2
        tails = (values.share * squares)[1:].sum(axis=0) + 1e-300
        total, bulk, log_tails = (
            nodes.groups.sum(nodes.weight * each)[code] for each in (1, squares[0], np.log(tails))
        )
        return np.minimum((bulk / total + TAIL_ALLOWANCE * np.exp(log_tails / total)) / tails, 1)

    def with_intercept_prior(self, rows: StandardisedRows) -> StandardisedRows:
        """Jeffreys' prior is half an event, and half a failure, shared out by size."""
        size = rows.counts[1]
        share = size / np.maximum(rows.groups.sum(size), 1e-300)[rows.groups.code]
        added = np.pad([0.5, 1 / self.family.top], (0, len(rows.counts) - 2))
        return replace(rows, counts=rows.counts + added[:, None] * share)

    def coefficient_prior(self, design: Design) -> tuple[Floats, Floats]:
        """The intercept's is wide, and only steadies the first steps."""
        sd, mean = SLOPE_SD * design.centre.column_sd, -design.centre.pilot
        sd[:, 0], mean[:, 0] = INTERCEPT_SD, 0
        return mean, (design.scale[:, None] / np.where(sd > 0, sd, 1)) ** 2


class RateHyperprior(Hyperprior):
    """The coordinates are γ in robust sds of x, logit w, m, log T, log K, and the log variances."""

    def __init__(
        self, family: Family, design: Design, table: Table, groups: Ints, pilot: RobustPilot
    ) -> None:
        assert design.median_size is not None
        self.q = q = table.rows.design.shape[1]
        self.scale = design.scale[groups, None]
        self.unit = np.sqrt(1 + pilot.variance[groups, None])
        # These give the coefficients on the link scale, with each slope in its prior's sds.
        size = self.scale / (SLOPE_SD * design.centre.column_sd[groups, :q])
        size[:, 0] = self.scale[:, 0]
        self.origin = (design.centre.pilot + pilot.origin)[groups, :q] * size
        self.axes = pilot.axes[groups, :q, :q].mT * size[:, :, None]
        if family.top > 1:
            # Exposure has no natural unit, so the intercept is that of a unit of median exposure.
            self.origin[:, 0] += np.log(design.median_size[groups])
        self.lean = (1 - (1 + np.tanh(self.origin[:, :1] / 2)) / family.top).astype(np.float32)
        """1 − 2p for a proportion p, and 1 for a rate with no top."""

        self.variances = k = table.rows.shape.shape[1]
        self.symmetric = np.zeros(groups.size, dtype=bool)
        self.logarithmic = q + np.array([0, *range(2, 4 + k)])
        self.skews = np.array((0,) * q + (0.3, 0) + (0.6,) * (2 + k))
        self.curvature = np.tile(np.diag((0,) * q + PRIOR_CURVATURE[: 4 + k]), (groups.size, 1, 1))
        loadings = self.axes * self.unit[..., None] * np.append(0.3, np.ones(q - 1))[:, None]
        self.curvature[:, :q, :q] = loadings.mT @ loadings + 1e-3 * np.eye(q)
        self.starts = starts = self._starts(family, table, pilot.variance[groups])
        # The guesses are of the bulk's level, to which the first coordinate adds the tails' pull.
        level = self.hyperparameters(np.arange(groups.size), starts.mT)[0].coefficients[:, 0]
        starts[:, 1:, 0] += (starts[..., 0] - level / self.unit)[:, 1:]

    def _starts(self, family: Family, table: Table, variance: Floats) -> Floats:
        """The usual guesses, which trust each row's own rate, but the first is the pooled rate."""
        rows, count = table.rows, table.multiplicity[:, None]
        level, bulk, share, shift, slab, far = guess(rows.x, rows.noise, count, variance, True)[0]
        events, size = rows.counts[:, :1], rows.counts[:, 1:2]
        expected = size * family.rate(rows.location)
        observed, at_origin = (
            family.link_estimate(np.vecdot(count, each), np.vecdot(count, size))[0]
            for each in (events, expected)
        )
        level += pull(share, shift, slab)
        level[:, :1] = (observed - at_origin) / self.scale
        bulk, slab = np.minimum([bulk * self.scale**2, slab * self.scale**2], 4)
        beta = (level / self.unit)[..., None] * np.eye(1, self.q)
        logit, *logs = np.log([share / (1 - share), slab, far, *[bulk] * self.variances])
        return np.dstack([beta, logit, shift * self.scale, *logs])

    def _on_link_scale(self, problems: Ints, gamma: NDArray[Any]) -> NDArray[Any]:
        return self.origin[problems, :, None] + self.axes[problems] @ gamma

    def hyperparameters(
        self, problems: Ints, points: NDArray[Any]
    ) -> tuple[Hyperparameters, NDArray[Any]]:
        q, precision = self.q, points.real.dtype
        scale, unit = (each[problems].astype(precision) for each in (self.scale, self.unit))
        logit, mean_shift = points[:, q], points[:, q + 1]
        odds, slab, far = np.exp(points[:, self.logarithmic[:3]]).swapaxes(0, 1)
        variances = np.exp(points[:, q + 4 :])
        shift, extra = np.zeros((2, len(points), 3, points.shape[2]), points.dtype)
        shift[:, 1] = shift[:, 2] = mean_shift / scale
        extra[:, 1], extra[:, 2] = slab / scale**2, slab * (1 + far) / scale**2
        gamma, share = points[:, :q] * unit[..., None], three_shares(odds, np.sqrt(1 + far))
        # The slopes are less certain where the rates are more spread.
        stretch = np.sqrt(1 + variances[:, 0] / scale**2) / unit
        gamma[:, 1:] *= stretch[:, None]
        values = Hyperparameters(variances / scale[..., None] ** 2, gamma, share, shift, extra)
        # Counts fix the mean of the rates, and not of their links, so a shift toward ½ pulls more.
        pulled = pull_on_level(values)
        extra_pull = np.tanh(self.lean[problems] * (mean_shift - scale * pulled) / 2)
        gamma[:, 0] -= pulled * (1 + extra_pull)

        beta = self._on_link_scale(problems, gamma)
        # Jeffreys' prior for a proportion is 1/cosh(intercept/2), here written not to overflow.
        intercept = beta[:, 0] * np.sign(beta[:, 0].real)
        log_prior = q * np.log(unit) - intercept / 2 - np.log(1 + np.exp(-intercept))
        log_prior -= (beta[:, 1:] ** 2).sum(axis=1) / 2 + np.sqrt(variances).sum(axis=1) / MEAN_SD
        log_prior -= (((logit - LOGIT_MEAN) / LOGIT_SD) ** 2 + (mean_shift / SHIFT_SD) ** 2) / 2
        log_prior += points[:, q + 2 :].sum(axis=1) / 2 + (q - 1) * np.log(stretch)
        log_prior += log_student(slab, SLAB_SCALE) + log_student(far, FAR_SCALE)
        return values, log_prior

    def scores(self, problems: Ints, values: Hyperparameters) -> Floats:
        sd = np.sqrt(values.variances) * self.scale[problems, None]
        by_logit = (LOGIT_MEAN - logit_of_share(values)[:, None]) / LOGIT_SD**2
        beta = self._on_link_scale(problems, values.coefficients)
        beta[:, 0] = np.tanh(beta[:, 0] / 2) / 2
        return np.hstack([(1 - sd / MEAN_SD) / 2, by_logit, -self.axes[problems].mT @ beta])
