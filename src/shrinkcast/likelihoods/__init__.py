"""One `Likelihood` for each kind of data."""
