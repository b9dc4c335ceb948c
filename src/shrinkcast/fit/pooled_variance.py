"""The `pooled_df` and `variance` of a call, and the likelihood that they ask for."""

from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.likelihoods.normal import NormalLikelihood

L = TypeVar("L", bound=NormalLikelihood)

AS_GOOD_AS_KNOWN = 1e12


def check_pooled_variance(pooled_df: Any, variance: Any, own_df: Any) -> None:
    if not isinstance(variance, str) or variance not in ("integrate", "plugin"):
        raise InputError(f'variance must be "integrate" or "plugin"; got {variance!r}')
    if pooled_df is None:
        if variance == "plugin":
            raise InputError('variance="plugin" needs pooled_df')
    elif own_df is not None:
        raise InputError(
            "give df if each standard error was estimated apart, or pooled_df if they share "
            "one estimate; not both"
        )
    elif not isinstance(pooled_df, Real) or not float(pooled_df) >= 1:
        raise InputError(
            f"pooled_df must be one number, at least 1; got {pooled_df!r}. "
            "For a column of degrees of freedom, use df."
        )


def with_pooled_variance(likelihood: L, pooled_df: float | None, variance: str) -> L:
    if pooled_df is None or pooled_df == np.inf:
        return likelihood
    if variance == "plugin":
        return replace(likelihood, errors="plugin")
    return likelihood.with_unknown_scale(min(float(pooled_df), AS_GOOD_AS_KNOWN))
