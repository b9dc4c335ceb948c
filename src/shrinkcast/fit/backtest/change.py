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

    `df` is that of a variance estimate that they all share.
    """
    if not squares.size:
        return []
    mean, count = squares.mean(), squares.size
    chance = chdtrc(count, count * mean) if np.isinf(df) else fdtrc(count, df, mean)
    if chance > FALSE_ALARMS or mean < LEAST_RATIO**2:
        return []
    return [
        f"Between the periods, units changed {np.sqrt(mean):.1f} times as much as {noise}. "
        "Either the true values moved, or the noise is understated, as when the same people "
        "are counted many times. Expect every method's intervals to be too narrow; no guarantee "
        f"covers this. {advice}"
    ]
