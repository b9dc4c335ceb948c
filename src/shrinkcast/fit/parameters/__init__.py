"""What a fit learned about the population: its mean, its spread, and the covariates' slopes."""
