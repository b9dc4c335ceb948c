"""Multiple shrinkage: several priors and targets as one."""
