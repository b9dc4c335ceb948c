"""Trapezoid rules that find their own place, for many integrals in one or two dimensions.

Each axis is mapped by t = centre + width · sinh(τ), which is even near the mode and reaches
far into exponential tails. For an analytic integrand the trapezoid rule's error is its
Fourier transform at one cycle per node. That is not visible on the grid, but the transform
at under half that frequency is, and it decays at least exponentially, which gives an estimate of
the error. A grid is accepted when that estimate and the mass on its edges are both small.

In the plane, the squares of one colour of a chessboard make a rule too. Its error is the transform
at half a cycle on both axes at once, which is usually tiny. It is visible on the grid, and
where it is within the tolerance only those nodes are kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Bools, Floats, Ints

MOST_ROUNDS = 60
MOST_NODES = 400_000
PROBE_FREQUENCY = 0.85 * np.pi

Integrand = Callable[..., tuple[Floats, Floats]]
"""(problems, *axes) → log integrand (problems, *grid), values to keep (problems, nodes, m).

The axes broadcast against each other: (problems, n₁, 1) and (problems, 1, n₂).
"""


class Span(NamedTuple):
    """Where one axis lies, with an entry for each problem. A rough guess will do."""

    centre: Floats
    sd: Floats
    low: Floats
    high: Floats


class Rule(NamedTuple):
    """The nodes of all problems, end to end, without those of negligible weight."""

    problem: Ints
    weight: Floats
    """Sums to 1 within a problem."""
    values: Floats
    log_integral: Floats


def integrate(
    integrand: Integrand, spans: Sequence[Span], sizes: Sequence[int], tolerance: float
) -> Rule:
    """Integrate exp(log integrand) over the line or the plane, starting from `sizes` nodes.

    >>> normal = lambda problems, t: (-((t - 3) ** 2) / 2, t[..., None])
    >>> guess = Span(*np.array([[0.0], [1], [-5], [5]]))
    >>> rule = integrate(normal, [guess], [41], 1e-10)
    >>> float(np.exp(2 * rule.log_integral[0]) / np.pi).__round__(9)
    2.0
    >>> float(rule.weight @ rule.values[:, 0]).__round__(9)
    3.0
    """
    problems = np.arange(np.size(spans[0].centre))
    log_integral = np.empty(problems.size)
    found = []
    for attempt in range(MOST_ROUNDS):
        axes, steps = zip(*map(_axis, spans, sizes), strict=True)
        log_f, values = integrand(problems, *_crossed(axes))
        mass, log_integral[problems] = _normalise(log_f, reduce(np.multiply, _crossed(steps)))
        lines = [mass[:, :, None]] if mass.ndim == 2 else [mass, mass.mT]
        errors = [_errors(line) for line in lines]
        rough = [error[0] > tolerance ** (PROBE_FREQUENCY / (2 * np.pi)) for error in errors]
        again = reduce(np.logical_or, rough + [error[1] > tolerance for error in errors])

        weight = mass.reshape(len(mass), -1)
        if len(sizes) == 2:
            colours = _chessboard(*sizes)
            weight = weight + weight * (colours * (np.abs(weight @ colours) < tolerance)[:, None])
        (kept,) = (weight > np.where(again, np.inf, tolerance / 300)[:, None]).ravel().nonzero()
        problem, node = np.divmod(kept, weight.shape[1])
        found.append((problems[problem], weight.take(kept), values[problem, node]))
        if not again.any():
            owner, weight, values = map(np.concatenate, zip(*found, strict=True))
            return Rule(owner, weight / np.bincount(owner, weight)[owner], values, log_integral)

        margins = [line.sum(axis=2) for line in lines]
        problems = problems[again]
        spans = [
            _reframe(axis[again], step[again], margin[again], tolerance)
            for axis, step, margin in zip(axes, steps, margins, strict=True)
        ]
        sizes = [
            _next_size(size, is_rough, margin, attempt)
            for size, is_rough, margin in zip(sizes, rough, margins, strict=True)
        ]
        if np.prod(sizes) > MOST_NODES:
            break
    raise AccuracyError(f"an integral over hyperparameters did not converge to {tolerance:g}")


def _crossed(axes: Sequence[Floats]) -> list[Floats]:
    return list(axes) if len(axes) == 1 else [axes[0][:, :, None], axes[1][:, None, :]]


@cache
def _chessboard(rows: int, columns: int) -> Floats:
    return (-1.0) ** np.add.outer(np.arange(rows), np.arange(columns)).ravel()


def _axis(span: Span, size: int) -> tuple[Floats, Floats]:
    """Nodes and the lengths that they stand for."""
    columns = np.array(span).reshape(4, -1, 1)
    centre, width = columns[0], np.minimum(2 * columns[1], 3)
    begin, end = np.arcsinh((columns[2:] - centre) / width)
    even = begin + (step := (end - begin) / (size - 1)) * np.arange(size)
    return centre + width * np.sinh(even), np.cosh(even) * (width * step)


def _normalise(log_f: Floats, area: Floats) -> tuple[Floats, Floats]:
    grid = tuple(range(1, log_f.ndim))
    top = log_f.max(axis=grid, keepdims=True)
    if not np.isfinite(top).all():
        raise AccuracyError("an integral over hyperparameters met a value that is not finite")
    mass = np.exp(np.maximum(log_f - top, -200)) * area
    total = mass.sum(axis=grid, keepdims=True)
    return mass / total, (top + np.log(total)).ravel()


@cache
def _probes(size: int) -> Floats:
    angle = PROBE_FREQUENCY * (place := np.arange(size))
    return np.array([np.cos(angle), np.sin(angle), place % (size - 1) == 0])


def _errors(lines: Floats) -> Floats:
    """The transform along axis 1, in modulus so that a slanted ridge cannot hide, and the mass at
    the ends of that axis."""
    probed = _probes(lines.shape[1]) @ lines
    probed[:, 1] = np.hypot(probed[:, 0], probed[:, 1])
    return probed[:, 1:].sum(axis=2).T


def _reframe(axis: Floats, step: Floats, margin: Floats, tolerance: float) -> Span:
    """Centre the axis on the mass, and trim or extend its ends."""
    centre = (margin * axis).sum(axis=1)
    variance = (margin * ((axis - centre[:, None]) ** 2 + (step / 4) ** 2)).sum(axis=1)
    length = axis[:, -1:] - axis[:, :1]
    extended = np.hstack([axis[:, :1] - length, axis, axis[:, -1:] + length])
    matters = margin > tolerance / 20
    problem = np.arange(len(axis))
    low = extended[problem, matters.argmax(axis=1)]
    high = extended[problem, -1 - matters[:, ::-1].argmax(axis=1)]
    return Span(centre, np.sqrt(variance), low, high)


def _next_size(size: int, rough: Bools, margin: Floats, attempt: int) -> int:
    """Add nodes, unless the mass sits on so few that zooming in will be enough."""
    zoomed_in = (margin.max(axis=1) < 0.3) | (attempt > 12)
    return int(1.3 * size) if (rough & zoomed_in).any() else size
