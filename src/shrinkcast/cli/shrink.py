"""`shrinkcast shrink`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from shrinkcast.cli.options import FILE, OUTPUT, Options, option
from shrinkcast.cli.startup import importing
from shrinkcast.cli.text import tell
from shrinkcast.progress import progress

if TYPE_CHECKING:
    from shrinkcast.cli.job import Job
    from shrinkcast.fit.result import Fit


def shrink(
    file: Annotated[str, FILE],
    /,
    *,
    options: Options = Options(),  # noqa: B008
    effects: Annotated[
        str | None, option(OUTPUT, "FILE", "Write the effects of --levels as a table.")
    ] = None,
) -> None:
    """Shrink a table of noisy estimates, and forecast the next ones.

    A terminal shows the result as a table. A pipe gets CSV: every row and column of FILE, with the
    results added. COL is a column's name, and N a number for all rows.

    ```
    shrinkcast shrink tests.csv --estimate lift --se lift_se --report a.html
    shrinkcast shrink ads.xlsx --successes clicks --trials views -o out.xlsx
    shrinkcast shrink towns.csv --events cases --exposure people --by year
    shrinkcast shrink pupils.csv --value score --unit school > schools.csv
    shrinkcast shrink schools.csv --levels district --effects districts.csv
    ```
    """
    with importing():
        from shrinkcast.cli.effects import stacked_effects
        from shrinkcast.cli.job import prepare
        from shrinkcast.cli.wording import reworded

    with progress("Shrinking"):
        job = prepare("shrink", file, options, effects)
        with reworded(job.table):
            fit = job.run()
            result = fit.table(options.level)
            summary = job.summary(fit)
            others = {effects: stacked_effects(fit, options.level)} if effects else {}
            summary += job.save(result, lambda path: fit.report(path, level=options.level), others)
    deliver(job, fit, result, summary)


def deliver(job: "Job", fit: "Fit", result: Any, summary: list[str]) -> None:
    """Print the summary, and the table unless it went to a file."""
    from shrinkcast.files.writing import write_table

    if job.options.output != "-":
        tell(*summary)
    elif sys.stdout.isatty():
        from shrinkcast.cli.display import show_fit

        show_fit(job, fit, result.lazy())
        tell("", *summary, stream=sys.stdout)
    else:
        tell(*summary)
        write_table(result, like=job.table)
