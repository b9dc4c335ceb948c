"""The objects of George, Liang and Xu (2003): marginals, risk estimates, checks and Section 7."""

from shrinkcast.paper.checks import check_superharmonic, check_theorem_3
from shrinkcast.paper.marginals import (
    Marginal,
    kl_estimate,
    marginal,
    shrinkage_factor,
    stein_estimate,
)
from shrinkcast.paper.pseudo import pseudo_logpdf, pseudo_mass
from shrinkcast.paper.stein import JamesStein, james_stein
from shrinkcast.priors.spherical.conditions import Check

__all__ = [
    "Check",
    "JamesStein",
    "Marginal",
    "check_superharmonic",
    "check_theorem_3",
    "james_stein",
    "kl_estimate",
    "marginal",
    "pseudo_logpdf",
    "pseudo_mass",
    "shrinkage_factor",
    "stein_estimate",
]
