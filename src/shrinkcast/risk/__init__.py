"""Frequentist risks: by quadrature where symmetry allows, and otherwise by simulation."""

from shrinkcast.risk.kl import kl_gain, naive_risk, plugin_risk
from shrinkcast.risk.quadratic import squared_error, squared_error_gain
from shrinkcast.risk.results import Risk, WorstCase
from shrinkcast.risk.worst import worst_case

__all__ = [
    "Risk",
    "WorstCase",
    "kl_gain",
    "naive_risk",
    "plugin_risk",
    "squared_error",
    "squared_error_gain",
    "worst_case",
]
