"""From a call with `cov` or `cov_next` to its rows and their likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np

from shrinkcast.fit.covariance import covariance_of
from shrinkcast.fit.estimates import ReadEstimates, open_estimates
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import Source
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
    values, read = dict(values), {}
    for key, given in matrices.items():
        if given is not None:
            read[key] = covariance_of(key.replace("se", "cov"), given, data, values)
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
