"""The priors of a mixture as they stand to one table, and their nodes as one set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import FLAT_VARIANCE, Hyperparameters, Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.mixture.calibration import log_calibration
from shrinkcast.priors.normal import Normal

POINT_MASS = Normal(0, np.finfo(float).tiny)
MOST_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Member:
    """A prior of a mixture, and the groups in which it shrinks. In the others it is flat."""

    index: int
    prior: Prior
    design: Design
    """With this prior's centre alone."""
    shrunk: Bools

    @classmethod
    def of(cls, index: int, prior: Prior, joined: Design) -> Member:
        design = joined.of_member(index)
        return cls(index, prior, design, prior.shrinks(design))

    def own_rows(self, joined: Design, rows: StandardisedRows) -> StandardisedRows:
        return joined.rows_of_member(self.index, rows).where(self.shrunk[rows.groups.code])

    def flat_nodes(self, groups: Bools) -> Nodes:
        """One node for each of these groups, so wide that it leaves every estimate where it is."""
        code, design = np.flatnonzero(groups), self.design
        variances = np.zeros((len(design.guard.typical), code.size))
        variances[:2] = FLAT_VARIANCE
        values = Hyperparameters(variances, np.zeros((design.centre.width, code.size)))
        return Nodes.of(Groups(code, groups.size), np.ones(code.size), values, intercept=False)


class Calibration(NamedTuple):
    """Constants of each member in each group. They do not depend on the estimates' noise."""

    log_factor: Floats
    """What makes the members' marginals comparable: see `log_calibration`."""
    mean_origin: Floats
    """Where the member's origin lies for an average row, on the scale of the joined rows."""


def calibration_of(
    members: list[Member], likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
) -> Calibration:
    log_factor = np.zeros((len(members), design.count.size))
    for member in (member for member in members if member.shrunk.any()):
        on_target = table.map(partial(member.own_rows, design)).map(lambda r: replace(r, x=0 * r.x))
        mass = member.prior.log_mass
        reference = POINT_MASS if mass < np.inf else member.prior
        height = reference.integrate(likelihood, on_target, member.design)[1]
        factor = log_calibration(member.design.residual_df, mass, height)
        log_factor[member.index] = member.shrunk * factor
    columns = [design.joined_columns(member.index)[0] for member in members]
    sums = table.reduce(lambda rows: np.array([rows.groups.sum(rows.design[c]) for c in columns]))
    return Calibration(log_factor, sums / np.maximum(design.count, 1))


def joined_nodes(parts: Sequence[tuple[int, Nodes]], design: Design) -> Nodes:
    """The nodes of the numbered members, against the joined design."""
    kinds = max(nodes.values.kinds for _, nodes in parts)
    uncertain = any(nodes.values.covariance is not None for _, nodes in parts)
    width = design.joined_width
    entries = sum(nodes.weight.size for _, nodes in parts) * width ** (1 + uncertain)
    if entries > MOST_ENTRIES:
        raise InputError(
            f"this Mixture needs {entries:,} numbers, and the limit is {MOST_ENTRIES:,}; "
            "use fewer priors, covariates or groups"
        )

    def widened(index: int, nodes: Nodes) -> Nodes:
        """A node of one member gives no weight to the columns of the others."""
        (origin, columns), count, own = (
            design.joined_columns(index),
            nodes.weight.size,
            nodes.values,
        )
        coefficients = np.zeros((width, count))
        coefficients[origin], coefficients[columns] = 1, own.coefficients
        covariance = np.zeros((width * width, count)) if uncertain else None
        if covariance is not None and own.covariance is not None:
            covariance[(width * columns[:, None] + columns).ravel()] = own.covariance
        if own.kinds < kinds:
            zeros = np.zeros((kinds, count))
            own = own._replace(share=zeros + np.eye(kinds, 1), shift=zeros, extra=zeros)
        return replace(nodes, values=own._replace(coefficients=coefficients, covariance=covariance))

    return Nodes.join([widened(*part) for part in parts])
