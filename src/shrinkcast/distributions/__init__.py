"""Distributions with one value a unit, and their summaries."""
