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

    job = prepare("shrink", file, options)
    with reworded(job.table):
        fit = job.run()
        result = fit.table(options.level)
        with progress("Checking the fit"):
            summary = job.summary(fit)
        if options.report:
            fit.report(options.report, level=options.level)
            summary.append(f"Wrote {options.report}.")
    if options.output == "-" and sys.stdout.isatty():
        from shrinkcast.cli.display import show_fit

        show_fit(job, result.lazy(), fit.result_names, options.level)
        tell("", *summary, stream=sys.stdout)
    elif options.output == "-":
        tell(*summary)
        write_table(result, like=job.table)
    else:
        with progress("Writing"):
            write_table(result, options.output, like=job.table)
        tell(*summary, f"Wrote {options.output}.")
