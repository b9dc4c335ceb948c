"""The paper's spherically symmetric priors, and the conditions under which they are minimax."""
