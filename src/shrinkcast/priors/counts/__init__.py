"""Hierarchical Beta–Binomial and Gamma–Poisson models."""
