"""`shrinkcast forecast`."""

from typing import Annotated

from shrinkcast.cli.options import FILE, LATER, Options, Save, option
from shrinkcast.cli.shrink import deliver, finish
from shrinkcast.cli.startup import importing
from shrinkcast.progress import progress


def forecast(
    file: Annotated[str, FILE],
    /,
    *,
    steps: Annotated[int, option(LATER, "N", "How many periods after the last one.")] = 1,
    options: Options = Options(),  # noqa: B008
    save: Save = None,
) -> None:
    """Forecast each unit in a coming period, from a row for each unit and period.

    It needs --unit and --period. The result has a row for each unit and metric. Each is taken to
    be measured as precisely as it last was, unless you give --se-next, --trials-next,
    --exposure-next or --n-next.

    ```
    shrinkcast forecast shops.csv --unit shop --period month --report a.html
    shrinkcast forecast mlb.csv --successes hits --unit name --period year
    ```
    """
    with importing():
        from shrinkcast.cli.job import prepare
        from shrinkcast.cli.wording import reworded
        from shrinkcast.errors import InputError

    if options.unit is None or options.period is None:
        raise InputError("forecast needs --unit and --period, the columns that say who and when")
    if steps < 1:
        raise InputError(f"--steps must be at least 1; got {steps}")
    with progress("Forecasting"):
        job = prepare("shrink", file, options, save=save)
        # A column of the observations is known only to the fit, which carries it to the forecast.
        of_observations = isinstance(job.keywords.get("n_next"), str)
        size = None if of_observations else job.keywords.pop(job.form.size_next, None)
        with reworded(job.table):
            fit = job.run()
            coming = fit.forecast(size, steps)
            result, summary = finish(job, coming, fit.notes, save=save)
    deliver(job, coming, result, summary)
