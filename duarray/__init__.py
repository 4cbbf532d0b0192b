"""NumPy's namespace and NumPy's results, with large work fused and run on the GPU.

Write `import duarray as np`. The engine is loaded when the first name is used, and each of NumPy's
names when it is.
"""

import importlib as _importlib
import sys as _sys
from importlib.machinery import PathFinder as _PathFinder

import numpy as _numpy

from duarray import _backends, _submodules
from duarray._interop import watching as _watching
from duarray._settings import settings as _chosen

__all__ = list(_numpy.__all__)


def __getattr__(name: str) -> object:
    if name.startswith("_") and name != "_OWN_NAMES":
        return getattr(_numpy, name)
    if name == "backend":  # all that a backend imports, before it can start
        return _importlib.import_module("duarray.backend")
    _importlib.import_module("duarray._namespace")  # which replaces this function and the next
    return getattr(_sys.modules[__name__], name)


def __dir__() -> list[str]:
    _importlib.import_module("duarray._namespace")
    return dir(_sys.modules[__name__])


if not _PathFinder.find_spec("core", [f"{__path__[0]}/_native"]):
    raise ImportError(
        f"duarray's core in {__path__[0]} is not built for this Python. In the folder above it, "
        "run `pip install -e .` or `python setup.py build_ext --inplace`."
    )
_sys.meta_path.append(_submodules.Finder())
_watching.watch()
_has_choice = _chosen.device != "auto" or _chosen.backend
# A backend cannot start within its own import. The engine then loads when a name is first used.
if not (_has_choice and _backends.is_being_imported(_chosen.backend, _chosen.device)):
    if _has_choice:
        _importlib.import_module("duarray._namespace")  # a device that is missing fails the import
    _watching.catch_up()
