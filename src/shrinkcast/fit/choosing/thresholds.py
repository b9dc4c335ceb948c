"""Check the threshold that a choice is made against."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.numerics.arrays import Floats


class Threshold(NamedTuple):
    values: Floats
    """One number or several, in the user's units."""
    side: float
    """1 if the wanted values are above it, and −1 if they are below."""

    @classmethod
    def of(cls, likelihood: Likelihood, above: Any, below: Any) -> Threshold:
        """With neither, it is above no effect, which rates and counts do not have."""
        if above is not None and below is not None:
            raise InputError("give above or below, and not both")
        name, given = ("above", above) if below is None else ("below", below)
        if given is None and not likelihood.signed:
            raise InputError("give above or below: a rate has no natural threshold")
        try:
            values = np.array(float(likelihood.ratios) if given is None else given, dtype=float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.ndim > 1 or isinstance(given, bool) or not np.isfinite(values).all():
            raise InputError(f"{name} must be a finite number; got {given!r:.60}")
        if likelihood.ratios and (values <= 0).any():
            raise InputError(f"{name} must be a positive ratio, where 1 is no effect")
        top = getattr(likelihood, "top", likelihood.greatest(None))
        if top is not None and ((values < 0) | (values > top)).any():
            limits = "from 0 to 1, and not a percentage" if top == 1 else "that is not negative"
            raise InputError(f"{name} must be a rate {limits}")
        return cls(values, 1.0 if below is None else -1.0)
