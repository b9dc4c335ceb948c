"""Rows that are correlated within small blocks, under a prior that has been fitted already."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.blocked import Blocked, Errors
from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import FiniteMixture
from shrinkcast.distributions.ratios import logs_of
from shrinkcast.errors import InputError
from shrinkcast.likelihoods.correlated.particles import Problem, posteriors
from shrinkcast.model import conditional
from shrinkcast.model.conditional import Conditional
from shrinkcast.model.fitted import BlockedRows, FittedPrior
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.merging import Strata
from shrinkcast.model.new_units import NewUnits
from shrinkcast.model.nodes import NodeBlock
from shrinkcast.model.rows import Estimates
from shrinkcast.model.structure.joint import Shared
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memo import cached

LARGEST_BLOCK = 200
STRATUM_WIDTH = 0.6
"""In log variances, and in sds. A merged prior must serve any x, so its strata are narrow."""
RESOLUTION = 0.2
"""A variance, over that of a typical error. Priors that differ by much less act alike."""
DRAWS, WORK = 20_000, 20_000_000


@dataclass(frozen=True, kw_only=True)
class CorrelatedRows(BlockedRows):
    """New rows whose errors have a covariance matrix."""

    covariance: Floats
    same_again: bool
    """Whether the next measurements have it too. If not, their errors are independent."""

    def posterior(self, model: FittedPrior, earlier: Estimates | None, new: bool) -> Joint:
        from scipy.sparse.csgraph import connected_components

        if model.likelihood.unknown_scale is not None:
            raise InputError(
                'predict takes cov only if the variance is known or has variance="plugin"; this '
                "fit integrates it out"
            )
        prior, joint = priors_of(model, self, earlier, new)
        linked, truths = self.covariance != 0, np.eye(self.se.size)
        if isinstance(joint, Shared):
            _check_size(self.se.size)
            scores = joint.dependence.draw(DRAWS, np.random.default_rng(0))
            linked[:], truths[:] = True, np.corrcoef(scores.T)
        block = connected_components(linked, directed=False)[1].astype(np.intp)
        _check_size(int(np.bincount(block).max()))
        errors, of_truth = _factored(self.covariance, block), _factored(truths, block).loading
        loading = np.vstack([errors.loading, 0 * of_truth])
        of_truth = np.vstack([0 * errors.loading, of_truth])
        stacked = errors._replace(loading=loading)
        problem = Problem(block, self.estimate, stacked, prior, of_truth, prior[2])
        following = errors if self.same_again else Errors(self.se_next**2, loading[:0])
        particles = list(posteriors(problem, WORK / block.size))
        posterior = Blocked(joint.groups if joint else self.groups, particles, following)
        return model.likelihood.restored(posterior, self)


def _check_size(rows: int) -> None:
    if rows > LARGEST_BLOCK:
        raise InputError(
            f"predict takes at most {LARGEST_BLOCK} rows that are correlated with each other; got "
            f"{rows:,}. Give se if the correlations are slight."
        )


def _factored(covariance: Floats, block: Ints) -> Errors:
    """With as few factors as the eigenvalues of each block allow."""
    own, loading = np.empty(block.size), np.zeros((np.bincount(block).max(), block.size))
    sd = np.sqrt(covariance.diagonal())
    for number in range(block.max() + 1):
        rows = np.flatnonzero(block == number)
        values, vectors = np.linalg.eigh(covariance[np.ix_(rows, rows)] / sd[rows] / sd[rows, None])
        least = max(values[0], 1e-9)
        shared = np.where(values > least * (1 + 1e-9), values - least, 0)
        own[rows], loading[: rows.size, rows] = least, (vectors * np.sqrt(shared)).T[::-1]
    return Errors(own * sd**2, loading[loading.any(axis=1)] * sd)


def priors_of(
    model: FittedPrior, rows: Estimates, earlier: Estimates | None, new: bool
) -> tuple[Floats, Joint | None]:
    """Each row's distribution before its estimate is seen, as `Problem.prior`; and their joint
    distribution, if it was made."""
    blank, joint = replace(rows, estimate=np.full(rows.se.size, np.nan)), None
    blocks: Blocks = []
    if not new or earlier is not None or rows.labels is not None:
        joint = logs_of(model.predict(blank, earlier))
        blocks = joint.blocks()
    elif (shrunk := np.flatnonzero(model.shrunk[rows.groups.code])).size:
        model.predict(rows)  # It refuses the priors that have nothing to say of new rows.
        own = model.likelihood.standardise(model.design, rows, blank.measured).take(shrunk)
        unseen = _BeforeData(
            likelihood=model.likelihood,
            design=model.design,
            rows=own,
            merge=True,
            nodes=model.nodes_for_new_units,
        )
        blocks = ((shrunk[at], block) for at, block in unseen.blocks())
    found = [(at, b.components()[:3]) for at, b in blocks if isinstance(b, FiniteMixture)]
    prior = np.full((3, max((len(part[0]) for _, part in found), default=1), rows.se.size), np.nan)
    for at, part in found:
        padded = np.take(np.broadcast_arrays(*part), range(prior.shape[1]), axis=1, mode="clip")
        padded[0, len(part[0]) :] = 0
        prior[..., at] = padded
    return prior, joint


class _BeforeData(NewUnits):
    """The priors that `NewUnits` would update, with even the rarest tails kept apart."""

    @cached
    def single_precision(self) -> Bools:
        return np.zeros(len(self), dtype=bool)

    def given(self, nodes: NodeBlock, block: Block) -> Conditional:
        rows = self.rows.block(block)
        before = conditional.unmeasured(self.likelihood, nodes.values, rows)
        share, pair, _ = conditional.integrated_over_coefficients(before, nodes.values, rows.design)
        return Conditional(share * self._rarity_of_excess(nodes, block, rows), pair, None)

    def _by_variance(
        self, chosen: Bools, precision: type
    ) -> Iterator[tuple[NodeBlock, Block, Strata]]:
        # Nodes are alike if they are so for both the most and the least precise of the rows.
        shapes = self.rows.shape[:, [self.rows.noise.argmin(), self.rows.noise.argmax()]]
        for nodes, blocks in self._pieces(self.parts()):
            values = nodes.values
            offset = nodes.level - np.vecdot(nodes.weight, nodes.level)[:, None]
            shift, extra = (
                np.zeros((1, 1, 1)) if each is None else each.swapaxes(0, 1)
                for each in (values.shift, values.extra)
            )
            own = np.einsum("vs,gvn->sgn", shapes, values.variances)[:, None]
            variance = own + extra + RESOLUTION
            steps = np.rint(np.log(variance) / STRATUM_WIDTH)
            place = np.rint((offset + shift) / np.sqrt(variance.mean(axis=0)) / STRATUM_WIDTH)
            excess = values.variances[:, EXCESS:].any(axis=1)
            keys = np.array(np.broadcast_arrays(*steps, place, excess, nodes.branch))
            label = np.unique(keys.reshape(len(keys), -1), axis=1, return_inverse=True)[1]
            strata = Strata(nodes, label.reshape(place.shape))
            yield from ((nodes, block, strata) for block in blocks)
