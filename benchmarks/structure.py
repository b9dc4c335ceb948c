"""Score levels, periods and metrics on real held-out tasks, beside glmmTMB, GPBoost and mashr.

Prints Markdown. It needs the `bench` extra, and R with glmmTMB and mashr. Every result is kept in
a cache, so `--only shrinkcast flat` refreshes those columns and shows the peers' last results.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import hashlib
import json
import shutil
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import structure_peers as peers
from pages import Marked
from scipy.stats import norm
from structure_tasks import (
    KINDS,
    built_in_tasks,
    folder_tasks,
    kind,
    latest_rows,
    level_names,
    scored_rows,
)

import shrinkcast as sc

RESULTS = Marked("<!-- structure -->", "<!-- end of structure -->")
OURS = ["shrinkcast", "flat"]
PEERS = {"levels": ["glmmTMB", "GPBoost"], "panel": ["glmmTMB", "GPBoost"], "multi": ["mashr"]}
METHODS = [*OURS, "glmmTMB", "GPBoost", "mashr"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shrinkcast-structure"


class Result(NamedTuple):
    gain: float
    ratio: float
    seconds: float
    version: str


def structured_fit(task: pd.DataFrame) -> sc.Fit:
    """A fit of the task's rows, or for a panel, of the rows to forecast."""
    if "period" in task:
        fit = sc.shrink("x", "se", data=task[task.held_out == 0], unit="unit", period="period")
        wanted = scored_rows(task)[["unit", "period", "se_next"]]
        return fit.predict(data=wanted, unit="unit", period="period", se_next="se_next")
    if "metric" in task:
        return _shrink(task, unit="unit", metric="metric", error_correlation=0)
    return _shrink(task, levels=level_names(task))


def flat_fit(task: pd.DataFrame) -> sc.Fit:
    """The same with labels ignored, each metric apart, or only each unit's latest period."""
    if "period" in task:
        return _shrink(flat_panel(task))
    return _shrink(task, by="metric" if "metric" in task else None)


def flat_panel(task: pd.DataFrame) -> pd.DataFrame:
    """The rows to forecast, then the other units of the last period seen, which are not scored."""
    wanted, latest = scored_rows(task), latest_rows(task)
    others = latest[(latest.period == latest.period.max()) & ~latest.unit.isin(wanted.unit)]
    return pd.concat([wanted, others])


def _shrink(rows: pd.DataFrame, **structure) -> sc.Fit:
    se_next = rows.se_next.fillna(rows.se) if "se_next" in rows else None
    return sc.shrink("x", "se", se_next=se_next, data=rows, **structure)


def own_answer(task: pd.DataFrame, method: str) -> peers.Answer:
    started = time.process_time()
    fit = (structured_fit if method == "shrinkcast" else flat_fit)(task)
    fitted = time.process_time()
    rows = pd.DataFrame({"mean": fit.posterior.mean(), "sd": fit.posterior.std()})
    seconds = time.process_time() - started
    y = (scored_rows(task) if "period" in task else task).y.reset_index(drop=True)
    rows["log_density"] = fit.predictive.logpdf(y.reindex(rows.index).fillna(0).to_numpy())
    return peers.Answer(rows[: len(y)], seconds, fitted - started, sc.__version__)


def answer(task: pd.DataFrame, method: str, rscript: str) -> peers.Answer:
    if method in OURS:
        return own_answer(task, method)
    if method == "GPBoost":
        return peers.gpboost(task)
    return (peers.glmmtmb if method == "glmmTMB" else peers.mashr)(task, rscript)


def score(task: pd.DataFrame, found: peers.Answer) -> Result:
    scored = scored_rows(task)
    rows = found.rows if "period" in task else found.rows[task.y.notna().to_numpy()]
    x, se, y, se_next = scored[["x", "se", "y", "se_next"]].to_numpy().T
    mean, sd = rows[["mean", "sd"]].to_numpy().T
    log_density = np.asarray(rows.get("log_density", norm.logpdf(y, mean, np.hypot(sd, se_next))))
    if not np.isfinite(log_density).all():
        raise RuntimeError("some forecasts are not finite, so the fit has failed")
    gain = np.mean(log_density - norm.logpdf(y, x, np.hypot(se, se_next)))
    return Result(
        gain, np.sum((mean - y) ** 2) / np.sum((x - y) ** 2), found.seconds, found.version
    )


def result(task: pd.DataFrame, method: str, options: argparse.Namespace) -> Result | None:
    """A method's result: new if it is to be run, and otherwise its last on the same numbers."""
    numbers = task.select_dtypes("number").to_csv(index=False, float_format="%.8g")
    path = options.cache / f"{method}-{hashlib.sha256(numbers.encode()).hexdigest()[:16]}.json"
    if method in options.only:
        options.cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(score(task, answer(task, method, options.rscript))))
    return Result(*json.loads(path.read_text())) if path.exists() else None


def results(tasks: dict[str, pd.DataFrame], options: argparse.Namespace) -> pd.DataFrame:
    """A row for each task and method."""
    rows = []
    for name, task in tasks.items():
        for method in OURS + PEERS[kind(name)]:
            print(f"{name}: {method}", file=sys.stderr, flush=True)
            if found := result(task, method, options):
                rows.append((name, len(scored_rows(task)), method, *found))
    return pd.DataFrame(rows, columns=["task", "rows", "method", *Result._fields])


def markdown(table: pd.DataFrame, value: str, best: str, digits: int) -> str:
    """One measure's table, with a mean for each kind and each row's best in bold."""
    methods = [method for method in METHODS if method in set(table.method)]
    lines = [["task", "rows scored", *methods], ["---", *["---:"] * (1 + len(methods))]]
    for prefix, part in table.groupby(table.task.map(kind), sort=False):
        values = part.pivot_table(value, "task", "method", sort=False).reindex(columns=methods)
        sizes = part.groupby("task").rows.first()
        values.loc["mean"] = values.mean(skipna=False)
        for name, row in values.round(digits).iterrows():
            rivals = row.drop("flat", errors="ignore") if value == "seconds" else row
            cells = row.map(lambda cell: "" if np.isnan(cell) else f"{cell:z.{digits}f}")
            winners = rivals.index[rivals == rivals.agg(best)]
            cells[winners] = "**" + cells[winners] + "**"
            label = f"{KINDS[prefix]}: {name.removeprefix(f'{prefix}_').replace('_', ' ')}"
            start = [f"**{label}**", ""] if name == "mean" else [label, f"{sizes[name]:,}"]
            lines.append([*start, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section(table: pd.DataFrame) -> str:
    versions = table[table.method != "flat"].groupby("method", sort=False).version.first()
    parts = [
        "Log score gained over the naive forecast, a row. Higher is better.",
        markdown(table, "gain", "max", 3),
        "Squared error, as a share of the naive forecast's. Lower is better.",
        markdown(table, "ratio", "min", 3),
        "CPU seconds on one thread for the fit, means and sds. The flat fit does a smaller job.",
        markdown(table, "seconds", "min", 2),
        f"The versions are {', '.join(f'{name} {number}' for name, number in versions.items())}.",
    ]
    return "\n\n".join(parts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--folder", type=Path, help="score its levels_*, panel_* and multi_* CSV files instead")
    add("--only", nargs="*", choices=METHODS, default=METHODS, help="the methods to run again")
    add("--cache", type=Path, default=CACHE, metavar="FOLDER", help=f"the default is {CACHE}")
    add("--rscript", default="Rscript", help="the R that has glmmTMB and mashr")
    add("--scores", type=Path, metavar="CSV", help="also write the unrounded results here")
    add("--update", type=Path, metavar="PAGE", help="put the built-in tasks' tables in this page")
    options = parser.parse_args()
    if {"glmmTMB", "mashr"} & set(options.only) and not shutil.which(options.rscript):
        parser.error(f"there is no program {options.rscript}; --only can leave out the R peers")
    if options.update and options.folder:
        parser.error("--update is for the built-in tasks, so it cannot be used with --folder")
    RESULTS.require_in(options.update, parser)
    return options


def main() -> None:
    options = parse_options()
    tasks = dict(folder_tasks(options.folder) if options.folder else built_in_tasks())
    if not tasks:
        sys.exit(f"{options.folder} has no CSV file whose name starts with one of {list(KINDS)}")
    table = results(tasks, options)
    if table.empty:
        sys.exit(f"No method was run, and {options.cache} has no results for these tasks.")
    tables = section(table)
    print(tables)
    if options.scores:
        names = {"method": "peer", "gain": "log_score_gain", "ratio": "error_ratio"}
        table.rename(columns=names).to_csv(options.scores, index=False)
    if options.update:
        if len(table) < sum(len(OURS + PEERS[kind(name)]) for name in tasks):
            sys.exit("The page was not updated, because some methods have no result yet.")
        RESULTS.rewrite(options.update, tables)


if __name__ == "__main__":
    main()
