"""Starting quickly. On a small file, nearly all of the command's time goes on imports."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util
from types import ModuleType

# SciPy fetches every public name of NumPy, which would import these.
UNUSED_PARTS_OF_NUMPY = ("char", "ctypeslib", "f2py", "fft", "polynomial", "strings", "testing")
SCIPY_WRAPPERS = "scipy.special._support_alternative_backends"
"""For NumPy arrays it does nothing but rewrite about a hundred docstrings, which is slow."""


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector, now and at exit, from searching modules for garbage that they lack."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def skip_scipy_wrappers() -> None:
    """Leave SciPy's special functions as they are. If it has no such module, this does nothing."""
    sys.modules.setdefault(SCIPY_WRAPPERS, ModuleType(SCIPY_WRAPPERS))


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
