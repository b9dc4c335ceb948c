"""Priors fitted to estimates whose errors are correlated."""
