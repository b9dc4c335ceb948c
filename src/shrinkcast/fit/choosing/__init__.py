"""From a fit to a decision: which rows to pick, and what a test is worth."""
