"""`shrink` and its siblings: columns in, a `Fit` out."""
