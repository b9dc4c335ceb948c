"""Starting quickly. On a small file, nearly all of the command's time goes on imports."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util

# SciPy fetches every public name of NumPy, which would import these.
UNUSED_PARTS_OF_NUMPY = ("char", "ctypeslib", "f2py", "fft", "polynomial", "strings", "testing")


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector, now and at exit, from searching modules for garbage that they lack."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def defer_unused_numpy() -> None:
    """Import NumPy, but leave its unused parts to load if they are ever used."""
    import numpy

    for name in UNUSED_PARTS_OF_NUMPY:
        if f"numpy.{name}" in sys.modules:
            continue
        spec = util.find_spec(f"numpy.{name}")
        if spec and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)
