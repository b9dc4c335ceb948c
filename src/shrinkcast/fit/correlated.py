"""From a call with `cov` or `cov_next` to its rows and their likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.covariance import read_covariance
from shrinkcast.fit.estimates import ReadEstimates, open_estimates
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.limits import ERRORS
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import InMemorySource, Source
from shrinkcast.likelihoods.correlated.covariances import Covariances
from shrinkcast.likelihoods.correlated.likelihood import CorrelatedLikelihood, NumberedEstimates
from shrinkcast.model.prior import Prior


def open_correlated(
    prior: Prior,
    make_rows: ReadEstimates,
    data: Any,
    values: dict[str, Any],
    matrices: dict[str, Any],
    covariates: Any,
    unit: Any,
) -> tuple[Source, Reader[Any], CorrelatedLikelihood]:
    """`open_table`, where each of `matrices` that is given stands in for the se of that key."""
    table, _ = gather(data, {"estimate": values["estimate"]})
    if not isinstance(table, InMemorySource):
        raise InputError("with cov, data must be held in memory; collect or compute it first")
    indexed = values["estimate"] if data is None else data
    labels, size = indexed.index if hasattr(indexed, "iloc") else None, table.whole().size
    values, read = dict(values), {}
    for key, given in matrices.items():
        name = key.replace("se", "cov")
        if given is None:
            continue
        for other in ERRORS if key == "se" else [key]:
            if values[other] is not None:
                raise InputError(f"give {other} or {name}, not both")
        read[key] = read_covariance(name, given, labels)
        if len(read[key]) != size:
            raise InputError(f"{name} is for {len(read[key]):,} units, but there are {size:,}")
        values[key] = np.sqrt(read[key].diagonal())
    source, reader = open_estimates(
        ReadNumbered(**vars(make_rows)), make_rows.log, data, values, covariates, None, unit
    )
    rows = reader(source.whole())
    advice = "With correlated errors, leave out that row, and its row and column of the matrix."
    source.whole().refuse(reader.columns.values["estimate"], ~rows.measured, "is blank", advice)
    now = read["se"] if "se" in read else np.diag(rows.se**2)
    independent_next = "se_next" not in read and values["se_next"] is not None
    following = np.diag(rows.se_next**2) if independent_next else read.get("se_next", now)
    return source, reader, CorrelatedLikelihood.of(rows, Covariances(now, following), prior)


class ReadNumbered(ReadEstimates):
    def __call__(self, *arguments: Any, **keywords: Any) -> NumberedEstimates:
        return NumberedEstimates.of(super().__call__(*arguments, **keywords))
