"""`shrinkcast shrink`."""

import sys
from typing import Annotated

from shrinkcast.cli.options import FILE, Options
from shrinkcast.cli.startup import importing
from shrinkcast.cli.text import tell
from shrinkcast.progress import progress


def shrink(file: Annotated[str, FILE], /, *, options: Options = Options()) -> None:  # noqa: B008
    """Shrink a table of noisy estimates, and forecast the next ones.

    A terminal shows the result as a table. A pipe gets CSV: every row and column of FILE, with the
    results added. COL is a column's name, and N a number for all rows.

    ```
    shrinkcast shrink tests.csv --estimate lift --se lift_se --report a.html
    shrinkcast shrink ads.xlsx --successes clicks --trials views -o out.xlsx
    shrinkcast shrink towns.csv --events cases --exposure people --by year
    shrinkcast shrink pupils.csv --value score --unit school > schools.csv
    ```
    """
    with importing():
        from shrinkcast.cli.job import prepare
        from shrinkcast.cli.wording import reworded
        from shrinkcast.files.writing import write_table

    with progress("Shrinking"):
        job = prepare("shrink", file, options)
        with reworded(job.table):
            fit = job.run()
            result = fit.table(options.level)
            summary = job.summary(fit)
            summary += job.save(result, lambda path: fit.report(path, level=options.level))
    if options.output != "-":
        tell(*summary)
    elif sys.stdout.isatty():
        from shrinkcast.cli.display import show_fit

        show_fit(job, fit, result.lazy())
        tell("", *summary, stream=sys.stdout)
    else:
        tell(*summary)
        write_table(result, like=job.table)
