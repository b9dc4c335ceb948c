"""`shrinkcast shrink`."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from shrinkcast.cli.options import FILE, OUTPUT, Options, Save, option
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
    save: Save = None,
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
    shrinkcast shrink tests.csv --above 0 --fdr 0.05 --save prior.json
    ```
    """
    with importing():
        from shrinkcast.cli.job import prepare
        from shrinkcast.cli.wording import reworded

    with progress("Shrinking"):
        job = prepare("shrink", file, options, effects, save)
        with reworded(job.table):
            fit = job.run()
            others = {}
            if effects:
                from shrinkcast.cli.effects import stacked_effects

                others[effects] = stacked_effects(fit, options.level)
            result, summary = finish(job, fit, others=others, save=save)
    deliver(job, fit, result, summary)


def finish(
    job: "Job",
    fit: "Fit",
    earlier_notes: Sequence[str] = (),
    others: Mapping[str, Any] = {},
    save: str | None = None,
) -> tuple[Any, list[str]]:
    """Make the table and the summary, and write the files that were asked for."""
    options, picking = job.options, job.picking
    result, summary = fit.table(options.level, **picking), job.summary(fit, earlier_notes)
    if picking:
        from shrinkcast.cli.picks import picks_in_words

        summary.append(picks_in_words(fit, **picking))
    if save:
        fit.save(save)
        summary.append(f"Wrote {save}.")
    write_report = partial(fit.report, level=options.level, title=options.title, **picking)
    return result, summary + job.save(result, write_report, others)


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
