"""Score the default prior on real two-period tasks, beside a REML plug-in and ashr.

Prints Markdown. It needs the `bench` extra and, for ashr's columns, R with that package.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from accuracy_tasks import COLUMNS, built_in_tasks, folder_tasks
from pages import Marked

import shrinkcast as sc

ASHR = {"normal": "ashr normal", "halfuniform": "ashr half-uniform"}
RESULTS = Marked("<!-- results -->", "<!-- end of results -->")


class Result(NamedTuple):
    gain: float
    ratio: float


def own_results(task: pd.DataFrame) -> dict[str, Result]:
    scores = sc.backtest(*COLUMNS, data=task).scores
    log, error = scores["log_score"], scores["squared_error"]
    return {
        "shrinkcast": Result(log.minus_naive, error.shrinkcast / error.naive),
        "REML": Result(log.plug_in - log.naive, error.plug_in / error.naive),
    }


def run_ashr(rscript: str, tasks: list[pd.DataFrame]) -> tuple[list[pd.DataFrame], str]:
    """ashr's forecasts for each task, and its version."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.csv" for number in range(len(tasks))]
        for task, path in zip(tasks, paths, strict=True):
            task.to_csv(path, index=False)
        script = Path(__file__).with_name("accuracy_ashr.R")
        run = subprocess.run([rscript, script, *paths], capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"ashr failed; --no-ashr leaves it out.\n{run.stderr}")
        return [pd.read_csv(f"{path}.ashr") for path in paths], run.stdout


def ashr_results(task: pd.DataFrame, forecasts: pd.DataFrame) -> dict[str, Result]:
    scored = task.y.notna().to_numpy()
    x, se, y, se_next = task[COLUMNS].fillna({"se_next": task.se})[scored].to_numpy().T
    variance = se**2 + se_next**2
    naive = -(np.log(2 * np.pi * variance) + (y - x) ** 2 / variance) / 2
    return {
        name: Result(
            np.mean(forecasts[f"{family}_log_density"].to_numpy()[scored] - naive),
            np.sum((forecasts[f"{family}_mean"].to_numpy()[scored] - y) ** 2)
            / np.sum((x - y) ** 2),
        )
        for family, name in ASHR.items()
    }


def markdown(values: pd.DataFrame, units: pd.Series, apart: list[str], best: str) -> str:
    """One score's table, with each row's best in bold and the mean under the tasks in it."""
    is_apart = values.index.isin(apart)
    mean = values[~is_apart].mean().to_frame("**mean**").T
    rows = pd.concat([values[~is_apart], mean, values[is_apart]]).round(3)
    lines = [["task", "units", *values], ["---", *["---:"] * (1 + values.shape[1])]]
    for name, row in rows.iterrows():
        cells = (f"**{cell:z.3f}**" if cell == row.agg(best) else f"{cell:z.3f}" for cell in row)
        size = f"{units[name]:,}" if name in units else ""
        lines.append([f"{name} (not in the mean)" if name in apart else str(name), size, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section(tasks: dict[str, pd.DataFrame], rscript: str | None, apart: list[str]) -> str:
    results = [own_results(task) for task in tasks.values()]
    versions = f"shrinkcast {sc.__version__}; ashr was not run."
    if rscript:
        forecasts, version = run_ashr(rscript, list(tasks.values()))
        for result, task, forecast in zip(results, tasks.values(), forecasts, strict=True):
            result |= ashr_results(task, forecast)
        versions = f"shrinkcast {sc.__version__} and ashr {version}."
    table = pd.DataFrame(results, index=list(tasks))
    units = pd.Series({name: task.y.count() for name, task in tasks.items()})
    parts = [
        "Log score gained over the naive forecast, a unit. Higher is better.",
        markdown(table.map(lambda result: result.gain), units, apart, "max"),
        "Squared error, as a share of the naive forecast's. Lower is better.",
        markdown(table.map(lambda result: result.ratio), units, apart, "min"),
        versions,
    ]
    return "\n\n".join(parts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", type=Path, metavar="FOLDER", help="more tasks: CSV with x, se, y and se_next")
    add("--apart", nargs="+", default=[], metavar="TASK", help="tasks to leave out of the mean")
    add("--rscript", default=shutil.which("Rscript"), help="the default is the one on PATH")
    add("--no-ashr", dest="rscript", action="store_const", const=None, help="do not run ashr")
    add("--update", type=Path, metavar="PAGE", help="put the built-in tasks' tables in this page")
    options = parser.parse_args()
    if options.rscript and not shutil.which(options.rscript):
        parser.error(f"there is no program {options.rscript}")
    RESULTS.require_in(options.update, parser)
    return options


def main() -> None:
    options = parse_options()
    further = dict(folder_tasks(options.tasks)) if options.tasks else {}
    if options.tasks and not further:
        sys.exit(f"{options.tasks} has no CSV file with the columns {', '.join(COLUMNS)}")
    tables = section(dict(built_in_tasks()), options.rscript, options.apart)
    print(f"## Built-in tasks\n\n{tables}", flush=True)
    if options.update:
        RESULTS.rewrite(options.update, tables)
    if further:
        print(f"\n## Further tasks\n\n{section(further, options.rscript, options.apart)}")


if __name__ == "__main__":
    main()
