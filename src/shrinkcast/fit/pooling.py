"""The `pooled_df` and `variance` of a call, and the model that they ask for."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Estimates, Model, NormalModel, Prior
from shrinkcast.priors.correlated.covariances import Covariances
from shrinkcast.priors.correlated.model import CorrelatedModel
from shrinkcast.priors.unknown_variance.claims import plug_in_claim
from shrinkcast.priors.unknown_variance.model import PooledModel

AS_GOOD_AS_KNOWN = 1e12


@dataclass(frozen=True)
class Pooling:
    """By default the standard errors are known."""

    integrated_df: float | None = None
    plugged_in: bool = False

    @classmethod
    def of(cls, pooled_df: Any, variance: Any, own_df: Any) -> Pooling:
        if not isinstance(variance, str) or variance not in ("integrate", "plugin"):
            raise InputError(f'variance must be "integrate" or "plugin"; got {variance!r}')
        if pooled_df is None:
            if variance == "plugin":
                raise InputError('variance="plugin" needs pooled_df')
            return cls()
        if own_df is not None:
            raise InputError(
                "give df if each standard error was estimated apart, or pooled_df if they share "
                "one estimate; not both"
            )
        if not isinstance(pooled_df, Real) or not float(pooled_df) >= 1:
            raise InputError(
                f"pooled_df must be one number, at least 1; got {pooled_df!r}. "
                "For a column of degrees of freedom, use df."
            )
        if float(pooled_df) == np.inf:
            return cls()
        if variance == "plugin":
            return cls(plugged_in=True)
        return cls(min(float(pooled_df), AS_GOOD_AS_KNOWN))

    def learn(self, prior: Prior, table: Chunks[Estimates]) -> Model[Estimates]:
        known = prior.learn(table)
        if self.plugged_in:
            known.claim, known.plain_errors = plug_in_claim(known), False
        if self.integrated_df is None:
            return known
        return PooledModel.of(known, self.integrated_df, table)

    def learn_correlated(self, prior: Prior, rows: Estimates, errors: Covariances) -> NormalModel:
        model = CorrelatedModel(prior, rows, errors, self.integrated_df)
        if self.plugged_in:
            model.claim = plug_in_claim(model.known)
        return model
