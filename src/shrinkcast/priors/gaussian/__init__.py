"""The machinery of priors that are normal given two variances."""
