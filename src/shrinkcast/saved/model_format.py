"""How a `FittedPrior` is stored: its likelihood, design, nodes and shared effects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.errors import InputError
from shrinkcast.fit.skewed.sizes import SizeNoise
from shrinkcast.fit.skewed.two_part import TwoPartLikelihood
from shrinkcast.fit.variances import VariancePrior
from shrinkcast.likelihoods.correlated.likelihood import CorrelatedLikelihood
from shrinkcast.likelihoods.counts import CountLikelihood
from shrinkcast.likelihoods.lifts import LiftLikelihood
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.likelihoods.selected import SelectedLikelihood
from shrinkcast.likelihoods.stabilised import StabilisedLikelihood
from shrinkcast.model.centre import Centre
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.guard import Guard
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Regressors
from shrinkcast.model.structure.labels import Structure
from shrinkcast.model.structure.learned import Chained, Learned, LearnedPart
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.scales import UnknownScale
from shrinkcast.saved.codecs import (
    BOOLS,
    FLOATS,
    INTS,
    PLAIN,
    TRANSPOSED,
    Codec,
    each,
    in_rows,
    mapping,
    one_of,
    optional,
    read_table,
    record,
    write_table,
)

NO_ROWS = unproved("A saved prior has no rows for a guarantee to be about.")


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredPrior(Prior):
    """All that new rows need of a prior. So any prior can be saved, even one that holds code."""

    title: str
    merges: bool
    blank_moments: Ints
    added_df: Floats
    weights: Floats
    measuring: Nodes | None

    @classmethod
    def of(cls, model: FittedPrior) -> StoredPrior:
        prior, design = model.prior, model.design
        return cls(
            title=prior.name,
            merges=prior.merges,
            blank_moments=prior.finite_moments(design),
            added_df=prior.scale_df(design.residual_df),
            weights=model.target_weights,
            measuring=None,
        )

    def integrate(self, likelihood: Any, table: Any, design: Design) -> tuple[Nodes, Floats]:
        raise InputError("a saved prior cannot be fitted again")

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return NO_ROWS

    @property
    def name(self) -> str:
        return self.title

    def finite_moments(self, design: Design) -> Ints:
        return self.blank_moments

    def scale_df(self, residual_df: Any) -> Floats:
        return self.added_df

    def target_weights(self, nodes: Nodes | None, shrunk: Bools) -> Floats:
        return self.weights

    def for_new_measurements(self, nodes: Nodes, fewer: Nodes, design: Design) -> Nodes:
        assert self.measuring is not None
        return self.measuring


def _write_model(model: FittedPrior) -> dict[str, Any]:
    model.refuse_if_unable_to_predict()
    # In a group that is too small to fit, the least-squares centre may be one row's estimate.
    centres = [replace(c, pilot=c.pilot * model.shrunk[:, None]) for c in model.design.centres]
    return {
        "prior": PRIOR.write(StoredPrior.of(model)),
        "likelihood": LIKELIHOOD.write(model.likelihood),
        "fitted": BOOLS.write(model.shrunk),
        "design": DESIGN.write(replace(model.design, centres=tuple(centres))),
        "nodes": model.nodes and _write_nodes(model.nodes_for_new_units, model.nodes_for_unseen),
        "shared_effects": optional(LEARNED).write(model.learned_effects),
    }


def _read_model(data: dict[str, Any]) -> FittedPrior:
    shrunk, measuring, unseen = BOOLS.read(data["fitted"]), None, None
    if data["nodes"] is not None:
        measuring, unseen = _read_nodes(data["nodes"], shrunk.size)
    prior = replace(PRIOR.read(data["prior"]), measuring=measuring)
    parts = prior, LIKELIHOOD.read(data["likelihood"]), DESIGN.read(data["design"]), shrunk, unseen
    effects = optional(LEARNED).read(data["shared_effects"])
    return FittedPrior(*parts, np.zeros(shrunk.size), NO_ROWS, None, saved_effects=effects)


NODE_COLUMNS = {
    "variances": "variances",
    "coefficients": "coefficients",
    "share": "shares",
    "shift": "shifts",
    "extra": "added_variances",
    "noise_factor": "noise_factor",
    "covariance": "coefficient_covariance",
}


def _write_nodes(measuring: Nodes, unseen: Nodes) -> dict[str, Any]:
    """A node that only an unseen unit needs has no weight for a measured one."""
    place = {own: at for at, own in enumerate(_identities(measuring))}
    places = np.array([place.get(own, -1) for own in _identities(unseen)])
    (extra,) = np.nonzero(places < 0)
    places[extra] = measuring.weight.size + np.arange(extra.size)
    measuring = Nodes.join([measuring, replace(unseen, weight=0 * unseen.weight).take(extra)])
    weight = np.bincount(places, unseen.weight, measuring.weight.size).astype(float)
    columns = {
        "group": INTS.write(measuring.groups.code),
        "weight": FLOATS.write(measuring.weight),
        "branch": INTS.write(measuring.branch),
    }
    for name, key in NODE_COLUMNS.items():
        columns[key] = optional(TRANSPOSED).write(getattr(measuring.values, name))
    same = np.array_equal(weight, measuring.weight)
    columns["unseen_weight"] = None if same else FLOATS.write(weight)
    # The height is nearly always the first coefficient, or else 0.
    usual = Nodes.of(
        measuring.groups, weight, measuring.values, len(measuring.values.coefficients) > 0
    ).level
    columns["height"] = (
        None if np.array_equal(measuring.level, usual) else FLOATS.write(measuring.level)
    )
    return write_table(columns)


def _identities(nodes: Nodes) -> list[bytes]:
    arrays = [nodes.groups.code, nodes.branch, *(own for own in nodes.values if own is not None)]
    return [node.tobytes() for node in np.vstack(arrays).T]


def _read_nodes(data: dict[str, Any], groups: int) -> tuple[Nodes, Nodes]:
    table = read_table(data)
    values = {name: optional(TRANSPOSED).read(table.get(key)) for name, key in NODE_COLUMNS.items()}
    owners, weight = Groups(INTS.read(table["group"]), groups), FLOATS.read(table["weight"])
    nodes = Nodes.of(owners, weight, Hyperparameters(**values), len(values["coefficients"]) > 0)
    level = FLOATS.read(table.get("height", nodes.level))
    nodes = replace(nodes, branch=INTS.read(table["branch"]), level=level)
    unseen = FLOATS.read(table.get("unseen_weight", weight))
    measuring = nodes.take(np.flatnonzero(weight))
    return measuring, replace(nodes, weight=unseen).take(np.flatnonzero(unseen))


MODEL = Codec(_write_model, _read_model)
PRIOR = record(
    StoredPrior,
    {"measuring": None},
    title=("name", PLAIN),
    merges=("sampled", PLAIN),
    blank_moments=("finite_moments", INTS),
    added_df=FLOATS,
    weights=("target_weights", FLOATS),
)

FAMILIES = {"binomial": BINOMIAL, "poisson": POISSON}
FAMILY = Codec(
    {family: name for name, family in FAMILIES.items()}.__getitem__, FAMILIES.__getitem__
)
VARIANCE_PRIOR = record(VariancePrior, sd=FLOATS, df=FLOATS, total_df=FLOATS)
SIZE_NOISE = record(
    SizeNoise,
    sd=("sd_of_log", FLOATS),
    highest=("cap_on_log", FLOATS),
    variances=("variance_prior", VARIANCE_PRIOR),
    bias=("bias_by_count", FLOATS),
    variance=("variance_by_count", FLOATS),
    relative_variance=FLOATS,
    doubt=("relative_variance_of_bias", FLOATS),
)
NORMAL: dict[str, Any] = {
    "errors": PLAIN,
    "unknown_scale": optional(record(UnknownScale, df=FLOATS, squares=FLOATS)),
    "ratios": PLAIN,
}
TWO_PART = record(
    TwoPartLikelihood,
    **NORMAL,
    logged=("in_two_parts", BOOLS),
    noise=("amounts", SIZE_NOISE),
    has_zeros=BOOLS,
    shares=("share_positive", optional(MODEL)),
)
LIKELIHOOD = one_of(
    # The errors of new rows are independent of a fitted table's, so its covariance is not needed.
    normal=((NormalLikelihood, CorrelatedLikelihood), record(NormalLikelihood, **NORMAL)),
    selected=(SelectedLikelihood, record(SelectedLikelihood, **NORMAL, threshold=PLAIN)),
    counts=(CountLikelihood, record(CountLikelihood, family=FAMILY, censored=PLAIN)),
    stabilised=(
        StabilisedLikelihood,
        record(StabilisedLikelihood, **NORMAL, top=("greatest_rate", FLOATS)),
    ),
    lifts=(
        LiftLikelihood,
        record(
            LiftLikelihood,
            **NORMAL,
            correlation=("correlation_in_test", PLAIN),
            centre_variance=FLOATS,
        ),
    ),
    two_part=(TwoPartLikelihood, TWO_PART),
)

GUARD = record(
    Guard,
    {"along_reduction": False, "averages": None},
    kind=PLAIN,
    noise_range=TRANSPOSED,
    ratio_range=TRANSPOSED,
    largest_reduction=FLOATS,
    typical=("typical_loadings", TRANSPOSED),
)
REGRESSORS = record(
    Regressors, middle=TRANSPOSED, half_range=TRANSPOSED, trend=PLAIN, median_log_size=FLOATS
)
CENTRE = record(
    Centre,
    {"aliasing": None, "residual_square": None},
    target=("toward", PLAIN),
    whitening=FLOATS,
    rank=INTS,
    pilot=("origin", FLOATS),
    column_sd=FLOATS,
)
DESIGN = record(
    Design,
    rows=INTS,
    count=("measured_rows", INTS),
    scale=("median_se", FLOATS),
    median_size=optional(FLOATS),
    guard=GUARD,
    regressors=REGRESSORS,
    centres=each(CENTRE, tuple),
)

CHAINED = in_rows(
    record(
        Chained,
        key=FLOATS,
        parent=INTS,
        mean=FLOATS,
        covariance=FLOATS,
        on_outer=FLOATS,
        on_common=FLOATS,
    )
)
PART = record(
    LearnedPart,
    number=("part", PLAIN),
    levels=each(PLAIN, tuple),
    level_variance=FLOATS,
    crossed=mapping(PLAIN, FLOATS, ("level", "keys")),
    nested=mapping(PLAIN, CHAINED, ("level", "effects")),
    common_mean=FLOATS,
    common_root=FLOATS,
    lasting=("lasting_covariance", FLOATS),
    drift=("drift_covariance", FLOATS),
    time_constant=FLOATS,
    periods=FLOATS,
    step_variance=FLOATS,
    states=optional(CHAINED),
    latest=("periods_of_states", FLOATS),
)
STRUCTURE = record(
    Structure,
    level_names=("levels", each(PLAIN, tuple)),
    part=("part_of_group", INTS),
    metric=("metric_of_group", INTS),
    error_correlation=optional(FLOATS),
)
LEARNED = record(Learned, structure=STRUCTURE, parts=each(PART, tuple), vast=("blank_noise", PLAIN))
