"""Makes each of SciPy's public modules and functions available under `duarray.scipy`.

Some of its modules take as long to import as a GPU takes to start. So one is imported only when
something of its own is needed.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import sys
import types
from typing import Any

import numpy

from duarray._dispatch import modules, registry, sizing, wrappers
from duarray._dispatch.fallback import run_on_host
from duarray._native.core import Rule, make_callable
from duarray._patches import is_stand_in
from duarray._scipy.table import FUNCTIONS

CHAPTERS = {
    "scipy.fft": ("fft",),
    "scipy.interpolate": ("interpolate",),
    "scipy.linalg": ("linalg",),
    "scipy.ndimage": ("filters", "resampling"),
    "scipy.signal": ("signal",),
    "scipy.sparse": ("sparse",),
    "scipy.spatial.distance": ("distance",),
    "scipy.special": ("special",),
}
_RULES = {
    grows: Rule("outer" if grows else "resized", for_devices=True, counts_itself=True)
    for grows in (True, False)
}


class _Unloaded:
    """One of SciPy's functions, whose module may not have been imported."""

    def __init__(self, path: str) -> None:
        self._path = path

    @functools.cached_property
    def function(self) -> Any:
        module, _, name = self._path.rpartition(".")
        return getattr(importlib.import_module(module), name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


class Function(wrappers.Function):
    """Its `_real` is SciPy's function, or an `_Unloaded` that stands for it."""

    def _general(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        row = FUNCTIONS.get(self._path)
        if row is None:
            return run_on_host(self._real, self._path, args, options, wrappers.NO_IMPLEMENTATION)
        return registry.attempt(row.function, self._real, self._path, args, options)

    @property
    def __wrapped__(self) -> Any:
        return self._real.function if type(self._real) is _Unloaded else self._real

    __doc__ = property(lambda self: self.__wrapped__.__doc__)  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


make_callable(Function)


def _function(real: Any, path: str, rule: Rule) -> Function:
    function, (module, _, name) = Function(real, path, rule), path.rpartition(".")
    vars(function).update(__module__=f"duarray.{module}", __qualname__=name, __name__=name)
    return function


def _mirrored(value: Any, path: str) -> Any:
    if isinstance(value, types.ModuleType):
        return importlib.import_module(f"duarray.{path}") if value.__name__ == path else value
    if isinstance(value, numpy.ufunc):
        return wrappers.ufunc(value, f"duarray.{path.rpartition('.')[0]}")
    if not inspect.isroutine(value):
        return value
    parent, _, name = path.rsplit(".", 2) if path.count(".") > 1 else ("", "", "")
    if parent in CHAPTERS and vars(sys.modules[parent]).get(name) is value:
        return getattr(importlib.import_module(f"duarray.{parent}"), name)  # by an old path
    if modules.public_name(value):  # one of NumPy's, as `fftshift` may be
        return modules.ours(value)
    return _function(value, path, sizing.FALLBACK)


def _is_submodule(path: str) -> bool:
    """Without importing it, or anything below the top of SciPy."""
    if path in sys.modules or any(f"{chapter}.".startswith(f"{path}.") for chapter in CHAPTERS):
        return True
    return path.count(".") == 1 and importlib.util.find_spec(path) is not None


def populate(namespace: dict[str, Any], module: str) -> None:
    """Make the module with this namespace find the names of SciPy's when they are asked for."""
    for chapter in CHAPTERS.get(module, ()):
        importlib.import_module(f"duarray._scipy.{chapter}")

    def find(name: str) -> Any:
        path = f"{module}.{name}"
        if name in ("__path__", "__file__", "__cached__"):
            raise AttributeError(name)
        if path in FUNCTIONS:
            value = _function(_Unloaded(path), path, _RULES[FUNCTIONS[path].may_grow])
            return namespace.setdefault(name, value)
        if not name.startswith("_") and _is_submodule(path):
            return importlib.import_module(f"duarray.{path}")
        real = importlib.import_module(module)
        value = getattr(real, name)
        if name.startswith("_") or is_stand_in(real, name, value):
            return value
        # A name that SciPy makes afresh at each use is deprecated, and must warn each time.
        value = _mirrored(value, path)
        return namespace.setdefault(name, value) if name in vars(real) else value

    namespace.update(__getattr__=find, __dir__=lambda: dir(importlib.import_module(module)))
