"""The path from a table to its answers: rows, design, likelihood, prior, nodes, fitted prior."""
