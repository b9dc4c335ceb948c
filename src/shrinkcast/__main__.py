"""`python -m shrinkcast` is the `shrinkcast` command."""

import sys

from shrinkcast.cli import main

if __name__ == "__main__":
    sys.exit(main())
