"""Estimates whose errors have a full covariance matrix."""
