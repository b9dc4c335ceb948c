"""`shrinkcast predict`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from shrinkcast.cli.options import FILE, Options, RowOptions
from shrinkcast.cli.shrink import deliver, finish
from shrinkcast.cli.startup import importing
from shrinkcast.progress import progress


def predict(
    prior: Annotated[str, Parameter(help="A file that --save wrote.")],
    file: Annotated[str, FILE],
    /,
    *,
    options: RowOptions = RowOptions(),  # noqa: B008
) -> None:
    """Apply a saved prior to new rows.

    FILE has the columns that the prior was fitted to, unless you name others. A row with no value
    gets a forecast. The results are those of the shrink command.

    ```
    shrinkcast shrink archive.csv --estimate lift --save prior.json
    shrinkcast predict prior.json this_week.csv --above 0
    ```
    """
    with importing():
        from shrinkcast.cli.saved_job import prepare_with_prior
        from shrinkcast.cli.wording import reworded

    with progress("Predicting"):
        job = prepare_with_prior(prior, file, Options(**asdict(options)))
        with reworded(job.table):
            fit = job.run()
            result, summary = finish(job, fit)
    deliver(job, fit, result, summary)
