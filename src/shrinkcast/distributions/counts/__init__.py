"""Distributions of rates, and of the counts that they give rise to."""
