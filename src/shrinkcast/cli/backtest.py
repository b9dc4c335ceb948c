"""`shrinkcast backtest`."""

import sys
from functools import partial
from typing import Annotated

from shrinkcast.cli.options import FILE, LATER, Options, option, spelled
from shrinkcast.cli.startup import importing
from shrinkcast.cli.text import tell
from shrinkcast.progress import progress


def backtest(
    file: Annotated[str, FILE],
    /,
    *,
    later: Annotated[
        str | None,
        option(
            LATER,
            "COL",
            "The later estimates, successes or events. With --value: 1 or true on the later rows.",
        ),
    ] = None,
    later_is: Annotated[
        str | None, option(LATER, "TEXT", "With --value: what --later has on the later rows.")
    ] = None,
    options: Options = Options(),  # noqa: B008
) -> None:
    """Check the forecasts on two periods of your own data.

    Fits the first period and scores the later one, beside the naive forecast and a plug-in.
    A terminal shows the scores, and a pipe gets them as CSV. Give the later period's
    --se-next, --trials-next or --exposure-next, unless its column has that name or it is
    as in the first. With --unit and --period and no --later, the last period is held out.

    ```
    shrinkcast backtest tests.csv --later retest --se-next retest_se
    shrinkcast backtest ads.csv --successes k --later k2 --trials-next n2
    shrinkcast backtest pupils.csv --value score --later year --later-is 2025
    shrinkcast backtest shops.csv --unit shop --period month
    ```
    """
    with importing():
        from shrinkcast.cli.job import OBSERVATIONS, prepare
        from shrinkcast.cli.wording import reworded
        from shrinkcast.errors import InputError
        from shrinkcast.files.writing import write_table

    if any(given is not None for given in (options.above, options.below, options.fdr)):
        raise InputError("--above, --below and --fdr pick rows, and a backtest gives only scores")
    with progress("Backtesting"):
        job = prepare("backtest", file, options, later=later, later_is=later_is)
        with reworded(job.table):
            result = job.run(level=options.level)
            summary = job.summary(result)
            if later and job.form is not OBSERVATIONS and job.keywords[job.form.size_next] is None:
                summary.append(
                    f"Note: With no {spelled(job.form.size_next)}, the later period was taken "
                    f"to have the same {job.form.measured[1]} as the first."
                )
            summary += job.save(result.table(), partial(result.report, title=options.title))
    if sys.stdout.isatty():
        tell(*summary, stream=sys.stdout)
        return
    tell(*summary)
    if options.output == "-":
        write_table(result.table(), like=job.table)
