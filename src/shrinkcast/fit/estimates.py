"""Check a chunk's estimates, and their standard errors or limits."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.labelling import Asked
from shrinkcast.fit.limits import ERRORS, USUAL_CONFIDENCE, half_width, kind_of_error, quantile
from shrinkcast.fit.reader import FLAT, MakeRows, Reader, open_table
from shrinkcast.fit.sources import Source
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

if TYPE_CHECKING:
    from shrinkcast.likelihoods.correlated.new_rows import CorrelatedRows

KEYWORDS = ("estimate", "se", "se_next", "df", "low", "high", "margin", "confidence")
ZERO_SE = (
    "That is usually a proportion with no successes, for which shrink_rates "
    "(--successes and --trials) is right, or a coded blank, which should be left blank."
)
NOT_A_RATIO = (
    "With log=True, give the ratios themselves and not their logs. A ratio of zero has no log, so "
    "leave it blank, or give the counts to shrink_lifts."
)


@dataclass(frozen=True)
class ReadEstimates:
    """Makes `Estimates` from a chunk. Ratios become their logs."""

    log: bool = False
    pooled_df: float | None = None
    """That of the t quantile in the limits."""

    def __call__(
        self,
        chunk: Chunk,
        columns: dict[str, Column],
        groups: Groups,
        covariates: Floats,
        first_row: int,
    ) -> Estimates:
        """A row is blank unless it has both an estimate and a finite standard error."""
        estimate = self.values(chunk, columns["estimate"])
        if "se" in columns:
            se = _standard_errors(chunk, columns["se"], ZERO_SE)
        elif "margin" in columns:
            margin = _standard_errors(chunk, columns["margin"], ZERO_SE)
            se = margin / quantile(chunk, columns, self.pooled_df)
        else:
            se = half_width(chunk, columns, self.log) / quantile(chunk, columns, self.pooled_df)
        se_next = se
        if "se_next" in columns:
            advice = "For the true values, use the posterior; a blank se_next means se."
            se_next = _standard_errors(chunk, columns["se_next"], advice)
            se_next = np.where(np.isnan(se_next), se, se_next)
        if np.isnan(se).any():
            estimate = np.where(np.isnan(se), np.nan, estimate)
        return Estimates(groups, covariates, first_row, estimate, se, se_next)

    def values(self, chunk: Chunk, column: Column) -> Floats:
        """A column of estimates, on the scale of the model."""
        values = chunk.numbers(column)
        advice = "Leave the cell blank if there is no estimate."
        chunk.refuse(column, np.isinf(values), "is infinite", advice)
        if self.log:
            chunk.refuse(column, values <= 0, "is not positive", NOT_A_RATIO)
        return np.log(values) if self.log else values


read_estimates = ReadEstimates()


@dataclass(frozen=True, eq=False)
class EstimateReader(Reader[Estimates]):
    """New rows may give their errors in another way than the fit's rows did."""

    log: bool = False

    def for_new_rows(
        self, fitted: Source, /, *measured: Any, **given: Any
    ) -> tuple[Source, Reader[Estimates]]:
        given |= zip(KEYWORDS[:2], measured, strict=False)
        if (cov := given.pop("cov", None)) is not None:
            from shrinkcast.fit.covariance import covariance_of

            cov = covariance_of("cov", cov, given.get("data"), given)
            given |= {"se": np.sqrt(cov.diagonal()), "df": None}
        kind, data, own = kind_of_error(given, self.log), given.get("data"), self.columns.values
        if kind is None and data is not None:
            defaults = self._defaults(gather(data, {})[0].names, None)
            given |= {keyword: defaults.get(keyword) for keyword in ERRORS}
            kind = kind_of_error(given, self.log)
        given = dict.fromkeys(ERRORS) | given
        if kind in (None, "se"):
            given["confidence"] = None
        elif given.get("confidence") is None and "confidence" in own:
            level = own["confidence"]
            if level.values is not None and level.values.ndim:
                raise InputError("the fit's rows each had a confidence, so predict needs one too")
            given["confidence"] = level.name if level.values is None else level.values
        reader = replace(self, keywords=_led_by(kind or "se"))
        if cov is not None:
            reader = CovarianceReader(**_fields_of(reader), cov=cov)
        extra = [None] * len(measured) if len(measured) > 2 else []
        return Reader.for_new_rows(reader, fitted, *extra, **given)


@dataclass(frozen=True, eq=False, kw_only=True)
class CovarianceReader(EstimateReader):
    """Reads new rows whose errors have this covariance."""

    cov: Floats

    def correlated(self, rows: Estimates) -> CorrelatedRows:
        from shrinkcast.likelihoods.correlated.new_rows import CorrelatedRows

        columns = {field.name: getattr(rows, field.name) for field in fields(Estimates)}
        same_again = "se_next" not in self.columns.values
        return CorrelatedRows(**columns, covariance=self.cov, same_again=same_again)


def _fields_of(reader: Reader[Estimates]) -> dict[str, Any]:
    return {field.name: getattr(reader, field.name) for field in fields(reader)}


def estimate_values(log: Any, **given: Any) -> dict[str, Any]:
    """The numeric arguments of a call, with the two that say what was measured first."""
    if not isinstance(log, bool | np.bool_):
        raise InputError(f"log must be True or False; got {log!r}")
    if isinstance(given["confidence"], float) and given["confidence"] == USUAL_CONFIDENCE:
        given["confidence"] = None
    return {keyword: given[keyword] for keyword in _led_by(kind_of_error(given, bool(log)) or "se")}


def open_estimates(
    make_rows: MakeRows[Estimates],
    log: bool,
    data: Any,
    values: dict[str, Any],
    covariates: Any,
    by: Any,
    unit: Any,
    asked: Asked = FLAT,
) -> tuple[Source, Reader[Estimates]]:
    """`open_table`, for the result of `estimate_values`."""
    if values["estimate"] is not None and all(values[keyword] is None for keyword in ERRORS):
        raise InputError(
            "se is needed: give its values, or a column of data=. For confidence limits, give low "
            "and high instead, or margin."
        )
    source, reader = open_table(make_rows, data, values, covariates, by, unit, asked)
    return source, EstimateReader(**_fields_of(replace(reader, keywords=KEYWORDS)), log=log)


@cache
def _led_by(error: str) -> tuple[str, ...]:
    """The keywords, with the one that gives the error in the place of se."""
    return tuple({"se": error, error: "se"}.get(keyword, keyword) for keyword in KEYWORDS)


def _standard_errors(chunk: Chunk, column: Column, advice_on_zero: str) -> Floats:
    se = chunk.numbers(column)
    if se.min() > 0 and se.max() < np.inf:
        return se
    chunk.refuse(column, se < 0, "is negative", "A standard error must be positive.")
    chunk.refuse(column, se == 0, "is zero", advice_on_zero)
    return np.where(np.isinf(se), np.nan, se)
