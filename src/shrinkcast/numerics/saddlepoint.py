"""Which of two betas, or of two gammas, is the greater: a 2 × 2 table of their shapes."""

from collections.abc import Sequence

import numpy as np

from shrinkcast.numerics.arrays import Floats


def saddlepoint(
    shift: Floats, gaining: Sequence[Floats], losing: Sequence[Floats], information: Floats
) -> tuple[Floats, Floats, Floats]:
    """Barndorff-Nielsen's r*, a generous measure of its error, and a floor under the density.

    Under independence the `gaining` cells would be greater by `shift`, and the `losing` ones less.
    Endless cells are left out. Wald's statistic is shift · √information.

    The error was found by comparison with exact tails, and is infinite where the formula breaks
    down. The density is that of the difference between the two on the link scale, at zero. It is a
    floor because Stirling's error for each cell is less than 1/(12 cell).
    """
    exponent, scarcity = np.zeros((2, *shift.shape), shift.dtype)
    for cells, change in ((gaining, shift), (losing, -shift)):
        for cell in cells:
            inverse = 1 / cell
            scarcity += inverse
            term = change * inverse
            exponent += np.multiply(np.log1p(term, out=term), cell, out=term)
    deviance, sd = -2 * exponent, 1 / np.sqrt(information)
    ratio = np.sqrt(deviance)
    ratio /= np.abs(shift)
    root = shift * ratio
    ratio *= sd
    z = root - np.log(ratio, out=ratio) / root
    rounding = 8 * np.finfo(shift.dtype).eps * (sd + 1) * (1 + 1 / deviance)
    error = 0.02 * scarcity * np.sqrt(scarcity) + 1e-8 + rounding
    exponent -= scarcity / 12
    density = np.exp(exponent.clip(-600, 0)) * sd / (2 * np.pi) ** 0.5
    broken = ~np.isfinite(z)
    unsound = broken | ~(error < 0.5)
    z[unsound], error[unsound], density[broken] = 0, np.inf, 0
    return z, error, density
