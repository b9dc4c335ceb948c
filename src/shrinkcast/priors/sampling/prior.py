"""The steps from a table to the nodes of a sampled prior."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.blas import one_blas_thread
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.importance import integrate
from shrinkcast.numerics.modes import Modes
from shrinkcast.numerics.threads import in_threads
from shrinkcast.priors.sampling.hyperprior import Hyperprior
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.posterior import HyperparameterPosterior
from shrinkcast.priors.sampling.search import Located, locate
from shrinkcast.priors.sampling.selection import TAIL_BRANCH, effective_sizes, nodes_from
from shrinkcast.priors.sampling.table import Table

TAIL_RATIO, TAIL_NODES = 30.0, 18
TAIL_WEIGHT = 0.01
"""About that of the widest node in a sample."""
ROWS_WITHOUT_THREADS = 50
"""BLAS starts none for a table this short, and finding it would take as long as the fit."""


class SampledPrior(Prior):
    """A mixture of three kinds of component. A subclass gives the prior of its hyperparameters."""

    sampled = merges = True

    @abstractmethod
    def hyperprior(
        self, design: Design, table: Table, groups: Ints, pilot: RobustPilot
    ) -> Hyperprior:
        """That of a batch of `groups`, whose short `table` may guide the coordinates and starts."""

    def integrate(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> tuple[Nodes, Floats]:
        parts, log_marginal = [], np.zeros(design.count.size)
        batches = locate(likelihood, table, design, partial(self.hyperprior, design))
        with one_blas_thread if design.count.sum() > ROWS_WITHOUT_THREADS else nullcontext():
            for sampled in in_threads(lambda found: list(_sampled(found, design)), batches):
                for groups, nodes, log_integral in sampled:
                    parts.append(nodes)
                    log_marginal[groups] = log_integral
        return Nodes.join(parts), log_marginal

    def for_new_measurements(self, nodes: Nodes, fewer: Nodes, design: Design) -> Nodes:
        """The sample, and nodes whose far tails are ever wider and rarer.

        A sample never reaches the far end of the hyperprior, which is where a new outlier would
        move the posterior. Without these nodes such a row would be dragged in.
        """
        # The guard's flat prior is for the fitted rows alone. Any tails are needed in full here.
        factor = self.for_unseen_rows(nodes, design) if design.guard.present else None
        nodes = nodes if factor is None else nodes.reweighted(factor)
        code, extra = nodes.groups.code, nodes.values.extra
        assert extra is not None
        order = np.lexsort((nodes.weight, code))
        heaviest = order[np.append(np.diff(code[order]) > 0, True)]
        tail = nodes.take(heaviest.repeat(TAIL_NODES))
        ratio = np.tile(TAIL_RATIO ** np.arange(1, TAIL_NODES + 1), heaviest.size)
        assert tail.values.extra is not None and tail.values.shift is not None
        tail.values.extra[-1] = ratio * nodes.groups.max(1 + extra[-1])[tail.groups.code]
        tail.values.shift[-1] = 0
        # The width has a t prior on 4 degrees of freedom, and the share falls as 1/width.
        weight = TAIL_WEIGHT * nodes.groups.sum(nodes.weight)[tail.groups.code] * ratio**-2.5
        return Nodes.join(
            [nodes, replace(tail, weight=weight, branch=0 * tail.branch + TAIL_BRANCH)]
        )


def _sampled(found: Located, design: Design) -> Iterator[tuple[Ints, Nodes, Floats]]:
    """The groups of a batch, a few at a time, with their nodes and their log marginals."""
    posterior = found.posterior
    sizes, missed = effective_sizes(posterior, design), found.missed + 0 * posterior.groups
    for size in np.unique(sizes).tolist():
        some = np.flatnonzero(sizes == size)
        point, *rest = (array[some] for array in found.modes)
        for sample in integrate(
            partial(_among, posterior, some),
            Modes(point.astype(posterior.precision), *rest),
            size,
            posterior.hyperprior.skews,
        ):
            own = some[sample.problems]
            nodes = nodes_from(sample._replace(problems=own), size, found, design)
            yield posterior.groups[own], nodes, missed[own] + sample.log_integral


def _among(
    posterior: HyperparameterPosterior, some: Ints, problems: Ints, points: Floats
) -> Floats:
    return posterior.log_density(some[problems], points)
