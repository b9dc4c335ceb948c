"""Whether units changed between the periods by more than their noise explains.

The change x − y does not depend on the true value, so this tests the noise model alone.
"""

import numpy as np
from scipy.special import chdtrc, fdtrc

from shrinkcast.numerics.arrays import Floats

FALSE_ALARMS = 0.005
LEAST_RATIO = 1.2
"""At this ratio a naive 95% interval covers 90%."""


def change_notes(squares: Floats, noise: str, advice: str, df: float = np.inf) -> list[str]:
    """A note if squared standardised changes, each about χ²₁, are clearly too large.

    `df` is the degrees of freedom behind their standard errors, in all.
    """
    mean = squares.mean() if squares.size else 0.0
    if mean < LEAST_RATIO**2 or _chance(squares, df) > FALSE_ALARMS:
        return []
    return [
        f"Between the periods, units changed {np.sqrt(mean):.1f} times as much as {noise}. "
        "Either the true values moved, or the noise is understated, as when the same people "
        "are counted many times. Expect every method's intervals to be too narrow; no guarantee "
        f"covers this. {advice}"
    ]


def _chance(squares: Floats, df: float) -> float:
    """The probability of so large a mean, if the noise is as stated."""
    if np.isinf(df):
        return chdtrc(squares.size, squares.sum())
    # Estimated standard errors lengthen the tails, so the squares count for fewer.
    worth = squares.size / max(1, np.var(squares / squares.mean()) / 2)
    return fdtrc(worth, df, squares.mean())
