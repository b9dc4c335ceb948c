"""Tasks with structure done by glmmTMB, GPBoost and mashr, with known sampling variances.

Each function returns the posterior of the true values: of every row, or in a panel, of the rows
that `scored_rows` gives. Times are CPU seconds, without starting R or reading the table.
"""

import logging
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from structure_tasks import level_names, scored_rows


class Answer(NamedTuple):
    rows: pd.DataFrame
    """`mean` and `sd`, and `log_density` at y where the forecast is not normal."""
    seconds: float
    fit_seconds: float
    version: str


def glmmtmb(task: pd.DataFrame, rscript: str, fit_alone: bool = False) -> Answer:
    if "period" not in task:
        return _in_r("levels_alone" if fit_alone else "levels", task.assign(weight=1), rscript)
    wanted = task.index.isin(scored_rows(task).index)
    seen = task.held_out == 0
    rows = task.assign(x=task.x.where(seen, 0), weight=seen.astype(int), wanted=wanted.astype(int))
    return _in_r("periods", rows[seen | wanted], rscript)


def mashr(task: pd.DataFrame, rscript: str) -> Answer:
    return _in_r("metrics", task, rscript)


def _in_r(model: str, task: pd.DataFrame, rscript: str) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/task.csv"
        task.to_csv(path, index=False)
        script = Path(__file__).with_suffix(".R")
        run = subprocess.run([rscript, script, model, path], capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"R failed on the {model} model:\n{run.stderr}")
        version, fit_seconds, seconds = run.stdout.split()[-3:]
        return Answer(pd.read_csv(f"{path}.out"), float(seconds), float(fit_seconds), version)


def gpboost(task: pd.DataFrame, solver: str = "cholesky") -> Answer:
    """With levels, the solver can also be "iterative", whose sds are simulated."""
    from gpboost import register_logger

    logger = logging.getLogger("gpboost")
    logger.setLevel(logging.ERROR)
    register_logger(logger)
    return _gpboost_periods(task) if "period" in task else _gpboost_levels(task, solver)


def _codes(table: pd.DataFrame) -> np.ndarray:
    return np.column_stack([pd.factorize(table[name])[0] for name in table])


def _fit_gpboost(rows: pd.DataFrame, design: np.ndarray, start: list[float], **terms):
    """The error variance is fixed at 1 and divided by the weights, so it is each row's se²."""
    import gpboost

    model = gpboost.GPModel(weights=rows.se.to_numpy() ** -2, num_parallel_threads=1, **terms)
    options = {
        "init_cov_pars": np.array([1.0, *start]),
        "estimate_cov_par_index": [0] + [1] * len(start),
    }
    return model.fit(rows.x.to_numpy(), design, params=options)


def _gpboost_levels(task: pd.DataFrame, solver: str) -> Answer:
    from gpboost import __version__

    started = time.process_time()
    groups = np.c_[_codes(task[level_names(task)]), np.arange(len(task))]
    design, terms = np.ones((len(task), 1)), groups.shape[1]
    start = [task.x.var() / (terms + 1)] * terms
    model = _fit_gpboost(task, design, start, group_data=groups, matrix_inversion_method=solver)
    fitted = time.process_time()
    found = model.predict(
        group_data_pred=groups, X_pred=design, predict_var=True, predict_response=False
    )
    rows = pd.DataFrame({"mean": found["mu"], "sd": np.sqrt(found["var"])})
    return Answer(rows, time.process_time() - started, fitted - started, __version__)


def _gpboost_periods(task: pd.DataFrame) -> Answer:
    """Units are independent clusters, so the level that they share is a fixed effect a period.

    The last of those is carried forward, with the variance of one step of a random walk.
    """
    from gpboost import __version__

    started = time.process_time()
    task = task.assign(unit=pd.factorize(task.unit)[0], row=np.arange(len(task)))
    seen, wanted = task[task.held_out == 0], scored_rows(task)
    design = pd.get_dummies(seen.period).to_numpy(float)
    model = _fit_gpboost(
        seen,
        design,
        [seen.x.var() / 4] * 3 + [2.0],
        group_data=seen[["unit", "row"]].to_numpy(),
        gp_coords=seen[["period"]].to_numpy(float),
        cov_function="exponential",
        cluster_ids=seen.unit.to_numpy(),
    )
    fitted = time.process_time()
    found = model.predict(
        group_data_pred=wanted[["unit", "row"]].to_numpy(),
        gp_coords_pred=wanted[["period"]].to_numpy(float),
        cluster_ids_pred=wanted.unit.to_numpy(),
        X_pred=np.eye(design.shape[1])[[-1] * len(wanted)],
        predict_var=True,
        predict_response=False,
    )
    step = np.mean(np.diff(np.atleast_2d(model.get_coef())[0]) ** 2)
    rows = pd.DataFrame({"mean": found["mu"], "sd": np.sqrt(found["var"] + step)})
    return Answer(rows, time.process_time() - started, fitted - started, __version__)
