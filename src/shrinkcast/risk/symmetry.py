"""Rules whose marginal depends on z through one or two numbers.

With one target that number is the distance from it. Several targets may differ in one direction
only, as two points do, or a point and a line through it. Then m depends on the position `along`
that direction and the distance `across` it, and a risk is an integral over a plane.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper.flats import Target
from shrinkcast.paper.setting import FURTHEST, Setting
from shrinkcast.paper.stein import JamesStein
from shrinkcast.priors.exchangeable import Exchangeable
from shrinkcast.priors.mixture.calibration import log_calibration
from shrinkcast.priors.mixture.prior import Mixture
from shrinkcast.priors.normal import Normal
from shrinkcast.priors.spherical.base import SphericalPrior
from shrinkcast.priors.spherical.faith import Faith
from shrinkcast.priors.spherical.harmonic import Harmonic
from shrinkcast.priors.spherical.profiles import Fixed, Flat, Profile, profile_of
from shrinkcast.priors.spherical.scale_mixture import ScaleMixture
from shrinkcast.priors.uniform import Uniform

ROUNDING = 1e-11


class Term(NamedTuple):
    """One prior of the marginal Σ wᵢ mᵢ."""

    profile: Profile
    log_weight: float = 0.0
    centre: float | None = None
    """Where its target lies along the line; None if the target holds the whole line."""

    def offset(self, along: Floats) -> Floats:
        return 0 * along if self.centre is None else along - self.centre


@dataclass(frozen=True)
class Symmetry:
    """In units of se: a `spine` that holds every target, and the `line` in it where they differ."""

    terms: list[Term]
    spine: Target
    line: Floats | None = None

    def __post_init__(self) -> None:
        centres = [term.centre or 0 for term in self.terms]
        if np.abs(np.append(self.spine.offset, centres)).max() > 1e3 * FURTHEST:
            raise InputError("toward is too many standard errors from zero; move the origin")

    def place(self, z: Floats) -> tuple[float, float]:
        """`along`, and the square of `across`."""
        along = 0.0 if self.line is None else float((z - self.spine.offset) @ self.line)
        return along, float(np.sum(self.spine.residual(z) ** 2))

    def point(self, along: float, across: float) -> Floats:
        """One z at that place."""
        away = self.spine.across(
            np.eye(1, len(self.spine.basis), int(self.spine.free_share.argmax()))[0]
        )
        z = self.spine.offset + across * away / np.linalg.norm(away)
        return z if self.line is None else z + along * self.line

    def in_units_of(self, length: float) -> Symmetry:
        """The same, with the targets' places along the line measured in another unit."""
        terms = [term._replace(centre=term.centre and term.centre / length) for term in self.terms]
        return Symmetry(terms, self.spine, self.line)

    def log_marginal(self, along: Floats, across2: Floats, v: float) -> Floats:
        return reduce(np.logaddexp, self.log_terms(along, across2, v))

    def log_terms(self, along: Floats, across2: Floats, v: float) -> list[Floats]:
        return [
            term.log_weight + term.profile.log_marginal(term.offset(along) ** 2 + across2, v)
            for term in self.terms
        ]


def symmetry_of(rule: Any, setting: Setting) -> Symmetry | None:
    """None if the rule's risk must be simulated."""
    if not isinstance(rule, Mixture):
        found = _radial(rule, setting)
        return found and Symmetry([Term(found[1])], found[0])
    terms, targets = [], []
    for part in rule.parts:
        found = _radial(part.prior, setting)
        if found is None:
            return None
        target, profile = found
        if isinstance(part.prior, Faith) and part.prior.repels(target.free):
            return None
        log_weight = np.log(part.weight)
        if not isinstance(profile, Flat):
            mass = part.prior.log_mass
            height = 0 if mass < np.inf else profile.log_marginal(np.zeros(1), 1)[0]
            log_weight += log_calibration(profile.free, mass, height)
        terms.append(Term(profile, log_weight))
        targets.append(None if isinstance(profile, Flat) else target)
    return _aligned(terms, targets, setting)


def _radial(rule: Any, setting: Setting) -> tuple[Target, Profile] | None:
    if isinstance(rule, JamesStein):
        return rule.on(setting)
    if isinstance(rule, Uniform):
        return Target.of(0, setting), Flat(setting.size)
    if isinstance(rule, Exchangeable) and setting.equal:
        rule = Harmonic(rule.toward) if rule.guard else ScaleMixture(_half_cauchy, 1, rule.toward)
    if isinstance(rule, Normal) and setting.equal:
        return Target.of(rule.mean, setting), Fixed(setting.size, (rule.sd / setting.se[0]) ** 2)
    if isinstance(rule, SphericalPrior) and setting.proportional:
        target = Target.of(rule.toward, setting)
        return (
            (target, profile_of(rule, target.free)) if target.free else _radial(Uniform(), setting)
        )
    return None


def _half_cauchy(variance: Floats) -> Floats:
    return 1 / (np.sqrt(variance) * (1 + variance))


def _aligned(terms: list[Term], targets: list[Target | None], setting: Setting) -> Symmetry | None:
    """The symmetry of a mixture whose targets differ in at most one direction."""
    real = [target for target in targets if target is not None]
    if not real:
        return symmetry_of(Uniform(), setting)
    least = max(real, key=lambda target: target.free)
    if any(np.abs(target.across(least.basis.T)).max(initial=0) > ROUNDING for target in real):
        return None
    shifts = [target.offset - least.offset for target in real]
    directions = np.vstack([*shifts, *(target.basis.T for target in real)])
    sizes = np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1)
    extra = least.across(directions / sizes)
    lengths = np.linalg.norm(extra, axis=1)
    if lengths.max() <= ROUNDING:
        return Symmetry(terms, least)
    line = extra[lengths.argmax()] / lengths.max()
    if np.abs(extra - np.outer(extra @ line, line)).max() > ROUNDING or least.free < 2:
        return None
    placed = [
        term._replace(centre=float((target.offset - least.offset) @ line))
        if target is not None and target.free == least.free
        else term
        for term, target in zip(terms, targets, strict=True)
    ]
    return Symmetry(placed, Target(least.offset, np.column_stack([least.basis, line])), line)
