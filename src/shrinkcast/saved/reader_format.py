"""How a `Reader` is stored: what was measured, in which columns, and the codings of labels."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from shrinkcast.fit.arms import LiftReader, ReadArms
from shrinkcast.fit.case_mix import CaseMix
from shrinkcast.fit.censored_counts import Censoring
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.columns import Column
from shrinkcast.fit.correlated import ReadNumbered
from shrinkcast.fit.counts import ReadCounts
from shrinkcast.fit.estimates import EstimateReader, ReadEstimates
from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.labelling import Labelling
from shrinkcast.fit.means_reader import MeansReader, Noise, ReadMeans
from shrinkcast.fit.own_df import ReadModerated
from shrinkcast.fit.periods import Clock
from shrinkcast.fit.reader import Reader
from shrinkcast.saved.codecs import (
    BOOLS,
    FLOATS,
    LABEL,
    PLACES,
    PLAIN,
    Codec,
    each,
    one_of,
    optional,
    record,
)
from shrinkcast.saved.model_format import FAMILY, STRUCTURE, VARIANCE_PRIOR

MEASURED = ("estimate", "successes", "events", "value")
"""Any other constant, such as one se for all the rows, is kept as a default for new rows."""


def _write_column(column: Column) -> dict[str, Any]:
    data, values = {"role": column.role, "name": column.name}, column.values
    if values is None:
        return data
    if values.ndim or column.role in MEASURED:
        return data | {"given_as_values": True}
    return data | {"constant": LABEL.write(values[()])}


def _read_column(data: dict[str, Any]) -> Column:
    values = np.empty(0) if data.get("given_as_values") else None
    if "constant" in data:
        constant = LABEL.read(data["constant"])
        values = np.array(constant, None if isinstance(constant, int | float) else object)
    return Column(data["role"], data["name"], values)


def _write_period(label: Any) -> Any:
    """Periods are compared by their local times, and a pandas Period by that of its start."""
    label = getattr(label, "start_time", label)
    return LABEL.write(label.replace(tzinfo=None) if isinstance(label, datetime) else label)


def _read_columns(data: Any) -> Columns:
    columns = ALL_COLUMNS.read(data)
    return replace(columns, metric=columns.metric and columns.by[-1])


COLUMN = Codec(_write_column, _read_column)
BY_ROLE = each(COLUMN, lambda columns: {column.role: column for column in columns})
ALL_COLUMNS = record(
    Columns,
    values=Codec(lambda columns: BY_ROLE.write(columns.values()), BY_ROLE.read),
    covariates=each(COLUMN),
    by=each(COLUMN),
    unit=optional(COLUMN),
    levels=each(COLUMN),
    period=optional(COLUMN),
    metric=optional(COLUMN),
)
COLUMNS = Codec(ALL_COLUMNS.write, _read_columns)

CATEGORIES = each(optional(PLACES))
CODING = Codec(
    lambda coding: CATEGORIES.write(coding.categories),
    lambda data: Coding.of_categories(CATEGORIES.read(data)),
)
GROUPING = Codec(
    lambda grouping: {"columns": grouping.width, "labels": PLACES.write(grouping.places)},
    lambda data: Grouping.of_places(data["columns"], PLACES.read(data["labels"])),
)
CLOCK = record(
    Clock,
    dated=PLAIN,
    monthly=PLAIN,
    month_end=PLAIN,
    latest=Codec(_write_period, LABEL.read),
    step=PLAIN,
    weekdays=PLAIN,
)
LABELLING = record(
    Labelling,
    {"notes": []},
    units=optional(PLACES),
    levels=each(PLACES),
    clock=optional(CLOCK),
    structure=optional(STRUCTURE),
)

CASE_MIX = record(
    CaseMix,
    {"confounded": 0},
    columns=each(COLUMN),
    coding=("categories", CODING),
    slopes=FLOATS,
    centre=FLOATS,
    root=("root_of_covariance", FLOATS),
    inflation=FLOATS,
)
NOISE = record(
    Noise,
    grouping=("groups", GROUPING),
    variances=("variance_prior", VARIANCE_PRIOR),
    logged=("in_two_parts", BOOLS),
    case_mix=optional(CASE_MIX),
)
NUMBER = Codec(FLOATS.write, float)
ESTIMATES = record(ReadEstimates, log=PLAIN, pooled_df=optional(NUMBER))
MEASUREMENTS = one_of(
    estimates=((ReadEstimates, ReadNumbered), ESTIMATES),
    moderated_estimates=(
        ReadModerated,
        record(
            ReadModerated,
            read=("estimates", ESTIMATES),
            power=("power_of_df", FLOATS),
            prior=("variance_prior", VARIANCE_PRIOR),
        ),
    ),
    counts=(
        ReadCounts,
        record(
            ReadCounts,
            family=FAMILY,
            keywords=each(PLAIN, tuple),
            censoring=record(
                Censoring, suppressed=optional(each(NUMBER, tuple)), least_positive=NUMBER
            ),
            exact_only=PLAIN,
        ),
    ),
    arms=(ReadArms, record(ReadArms)),
    means=(ReadMeans, record(ReadMeans, {"unlisted": None})),
)

EVERY_READER: dict[str, Any] = {
    "make_rows": ("measurements", MEASUREMENTS),
    "keywords": each(PLAIN, tuple),
    "columns": COLUMNS,
    "coding": ("categories", CODING),
    "grouping": ("groups", GROUPING),
    "labelling": ("labels", optional(LABELLING)),
}
OBSERVATIONS: dict[str, Any] = {"raw": ("columns_of_observations", COLUMNS), "noise": NOISE}
READER = one_of(
    estimates=(EstimateReader, record(EstimateReader, **EVERY_READER, log=PLAIN)),
    counts=(Reader, record(Reader, **EVERY_READER)),
    lifts=(
        LiftReader,
        record(
            LiftReader,
            {"notes_on_tests": []},
            **EVERY_READER,
            raw=("columns_of_arms", COLUMNS),
            control=LABEL,
        ),
    ),
    observations=(
        MeansReader,
        record(MeansReader, {"notes_on_values": []}, **EVERY_READER, **OBSERVATIONS),
    ),
)
