"""Writing a file so that nothing is lost: not the input, and not an earlier output."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shrinkcast.errors import InputError


def check_writable(
    destination: str | os.PathLike[str], source: str | os.PathLike[str] | None = None
) -> None:
    """Refuse a path that cannot be written, or that is the `source` under any name."""
    path = Path(os.path.realpath(destination))
    with _reporting_failure(destination):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {destination}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {destination}: it is a folder or a device, not a file")
        if not all(os.access(part, os.W_OK) for part in (path.parent, path) if part.exists()):
            raise InputError(f"cannot write {destination}: it or its folder is read-only")
    if source is not None and _is_source(path, source):
        raise InputError(f"{destination} is the input file; choose another name for the output")


def _is_source(path: Path, source: str | os.PathLike[str]) -> bool:
    try:
        # Standard input may have been redirected from the file.
        return os.path.samestat(path.stat(), os.fstat(0) if source == "-" else Path(source).stat())
    except OSError:
        return False


@contextmanager
def atomic_write(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `destination` if the block succeeds.

    A file that is replaced keeps its permissions, and a link to it stays a link.
    """
    check_writable(destination)
    path = Path(os.path.realpath(destination))
    temporary = path.with_name(f".shrinkcast-{os.urandom(8).hex()}.tmp")
    with _reporting_failure(destination):
        temporary.touch(exist_ok=False)
        try:
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(path.stat().st_mode))
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def _reporting_failure(destination: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {destination}: {error.strerror or error}") from None
