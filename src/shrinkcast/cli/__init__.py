"""The `shrinkcast` command."""

import atexit
import io
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

from shrinkcast._version import __version__
from shrinkcast.cli.startup import defer_unused_numpy, importing
from shrinkcast.cli.text import tell

FAILED, BAD_INPUT, INTERRUPTED, CLOSED_PIPE, TERMINATED = 1, 2, 130, 141, 143

HELP = """Better estimates and forecasts from a table of noisy ones.

```
shrinkcast shrink tests.csv --estimate lift --se lift_se --unit test
shrinkcast shrink ads.xlsx --successes clicks --trials views -o out.xlsx
shrinkcast predict prior.json new_tests.csv
shrinkcast forecast shops.csv --unit shop --period month
shrinkcast backtest tests.csv --later retest --se-next retest_se
shrinkcast shrink --help
```
"""


class Terminated(KeyboardInterrupt):
    """SIGTERM, as an exception, so that temporary files are removed as they are for Ctrl-C."""


def _terminate(*_: object) -> None:
    raise Terminated


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status. Without `arguments`, it is the whole process."""
    if arguments is not None:
        return _status_of(arguments)
    # Python would take its modules apart at exit, which is slow, and aborts if a query that failed
    # is still running. This is registered first so that every other handler runs before it.
    status = FAILED
    atexit.register(lambda: os._exit(status))
    status = _status_of(sys.argv[1:])
    return status


def _status_of(arguments: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    earlier = signal.signal(signal.SIGTERM, _terminate)
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except Terminated:
        tell("shrinkcast: terminated before it finished")
        os._exit(TERMINATED)  # A query may still be running, and Python would wait for it.
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return status


def _run(arguments: Sequence[str]) -> int:
    with importing():
        defer_unused_numpy()
        from cyclopts import CycloptsError

        from shrinkcast.cli.options import LEVEL_OR_LEVELS
        from shrinkcast.errors import AccuracyError, InputError

        app = _app()
    try:
        app(arguments)
    except CycloptsError as error:
        of_level = re.search(r"--level\b", str(error))
        tell(f"shrinkcast: {error}", LEVEL_OR_LEVELS if of_level else "See --help for the options.")
        return BAD_INPUT
    except InputError as error:
        tell(f"shrinkcast: {error}")
        return BAD_INPUT
    except AccuracyError as error:
        tell(f"shrinkcast: no result, because it would not be accurate: {error}")
        return FAILED
    return 0


def _app() -> Any:
    """Each command's module is light: it imports what it needs when it is run."""
    from cyclopts import App

    from shrinkcast.cli.backtest import backtest
    from shrinkcast.cli.decide import decide
    from shrinkcast.cli.figures import figures
    from shrinkcast.cli.forecast import forecast
    from shrinkcast.cli.predict import predict
    from shrinkcast.cli.shrink import shrink

    app = App(
        name="shrinkcast",
        help=HELP,
        version=__version__,
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    commands: list[Callable[..., None]] = [shrink, predict, forecast, backtest, decide, figures]
    for place, command in enumerate(commands):
        app.command(command, sort_key=place)
    return app
