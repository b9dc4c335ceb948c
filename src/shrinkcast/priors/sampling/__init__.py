"""Priors with a bulk, a slab and a far tail, whose hyperparameters are integrated by sampling."""
