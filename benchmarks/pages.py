"""The part of a page of the manual that a benchmark rewrites."""

import argparse
import re
from pathlib import Path
from typing import NamedTuple


class Marked(NamedTuple):
    """What stands between these two lines."""

    start: str
    end: str

    def require_in(self, page: Path | None, parser: argparse.ArgumentParser) -> None:
        if page and not (page.is_file() and self.end in page.read_text("utf-8")):
            parser.error(f"{page} needs the lines {self.start} and {self.end}")

    def rewrite(self, page: Path, text: str) -> None:
        old, new = f"(?s){self.start}.*{self.end}", f"{self.start}\n\n{text}\n\n{self.end}"
        page.write_text(re.sub(old, lambda _: new, page.read_text("utf-8")), "utf-8")
