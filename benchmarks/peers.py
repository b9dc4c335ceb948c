"""The same jobs done by other tools, each by its quickest route."""

import logging
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ASHR = """
suppressMessages(library(ashr))
table <- read.csv(commandArgs(TRUE)[1])
fit <- function() {
  invisible(gc())
  start <- Sys.time()  # system.time counts whole milliseconds
  ash(table$x, table$se, mixcompdist = "normal")
  as.numeric(Sys.time() - start, units = "secs")
}
cat(min(replicate(if (nrow(table) <= 1000) 15 else 2, fit())))
"""
WHOLE_SCRIPTS = {
    "ashr": "library(ashr); table <- read.csv(commandArgs(TRUE)[1]);"
    "write.csv(ash(table$estimate, table$se, mixcompdist = 'normal')$result)",
    "metafor": "library(metafor); table <- read.csv(commandArgs(TRUE)[1]);"
    "write.csv(as.data.frame(blup(rma(table$estimate, sei = table$se))))",
}


def pymare(x, se):
    """REML with the shrinkage formula added. Columns of two-dimensional arrays are groups."""
    from pymare.estimators import VarianceBasedLikelihoodEstimator

    x, v = x.reshape(len(x), -1), se.reshape(len(x), -1) ** 2
    found = VarianceBasedLikelihoodEstimator(method="reml").fit(x, v, np.ones((len(x), 1))).params_
    pull = v / (v + found["tau2"])
    return x - pull * (x - found["fe_params"]), np.sqrt(pull * found["tau2"])


def ashr_seconds(rscript, x, se):
    """The time inside R for ashr's quickest fit, which gives no intervals."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        np.savetxt(path, np.c_[x, se], delimiter=",", header="x,se", comments="")
        return float(subprocess.check_output([rscript, "-e", ASHR, path], text=True))


def svy_sae(frame):
    """A Fay–Herriot fit, with each area's mean squared error. It requires a covariate."""
    from svy_sae.models import AreaLevel

    columns = {"y": "x", "x": "odd", "variance": "variance", "area": "area"}
    return AreaLevel(frame).fh(**columns, method="reml")


def nutpie_seconds(x, se):
    """Sampling alone, with nutpie's defaults on four chains, of the usual normal hierarchy."""
    import nutpie
    import pymc as pm

    logging.disable(logging.INFO)
    with pm.Model() as model:
        centre, spread = pm.Normal("centre", 0, 100), pm.HalfCauchy("spread", 1)
        pm.Normal("x", centre + spread * pm.Normal("z", shape=x.size), se, observed=x)
    compiled = nutpie.compile_pymc_model(model)
    start = time.perf_counter()
    nutpie.sample(compiled, chains=4, cores=1, seed=0, progress_bar=False)
    return time.perf_counter() - start
