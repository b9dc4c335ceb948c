"""Decision theory that computes: Bayes, minimax and admissible rules, and sufficiency."""

from shrinkcast.decision.conjugate import (
    BetaPrior,
    ConstantRiskRule,
    DirichletPrior,
    NormalPrior,
    constant_risk_rule,
)
from shrinkcast.decision.continuous import ContinuousProblem
from shrinkcast.decision.finite import Problem
from shrinkcast.decision.named import binomial_estimation, binomial_prediction, bounded_normal_mean
from shrinkcast.decision.solutions import (
    Admissibility,
    ContinuousMinimax,
    DiscretePrior,
    Minimax,
    WorstCase,
)
from shrinkcast.decision.treatment import treatment_choice, trials_for_regret

__all__ = [
    "Admissibility",
    "BetaPrior",
    "ConstantRiskRule",
    "ContinuousMinimax",
    "ContinuousProblem",
    "DirichletPrior",
    "DiscretePrior",
    "Minimax",
    "NormalPrior",
    "Problem",
    "WorstCase",
    "binomial_estimation",
    "binomial_prediction",
    "bounded_normal_mean",
    "constant_risk_rule",
    "treatment_choice",
    "trials_for_regret",
]
