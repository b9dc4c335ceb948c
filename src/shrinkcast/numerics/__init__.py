"""Quadrature, compression and special functions. Nothing here knows about priors."""
