"""Functions that NumPy writes in Python, in terms of others.

These run NumPy's own code with its names bound to ours, so they check their arguments and promote
exactly as the installed NumPy does, and their steps fuse. A private helper that this does not
reach simply takes our arrays through `__array__`: slower, but right.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy

from duarray._namespace import mirror, registry, ufuncs
from duarray._namespace.registry import FUSES, LIBRARY, VIEW, Trigger, any_managed, may_grow
from duarray.backend import DeclinedError

COMPOSED: tuple[tuple[str, Trigger, str], ...] = (
    (
        VIEW,
        any_managed,
        "reshape ravel transpose matrix_transpose swapaxes squeeze diagonal real imag moveaxis "
        "rollaxis expand_dims atleast_1d atleast_2d atleast_3d flip fliplr flipud rot90 split "
        "array_split hsplit vsplit dsplit unstack lib.stride_tricks.sliding_window_view",
    ),
    (
        FUSES,
        any_managed,
        "sum prod min max amin amax any all mean var std ptp clip copy astype roll stack vstack "
        "hstack dstack column_stack append diff",
    ),
    (FUSES, may_grow, "outer"),
    (LIBRARY, any_managed, "cumsum"),
)
# The methods that NumPy forwards to Python functions in `numpy._core._methods`.
METHODS = {name: f"_{name}" for name in "sum prod any all mean var std clip".split()}
METHODS |= {"min": "_amin", "max": "_amax"}

REPLACEMENTS: dict[str, Any] = {}
"""Our own versions of NumPy's private helpers, by name, where those cannot take our arrays."""


class _Module:
    """One of NumPy's modules, as its rebound code sees it."""

    def __init__(self, module: types.ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        value = _translated(name, getattr(self.__module, name))
        setattr(self, name, value)
        return value


def _translated(name: str, value: Any) -> Any:
    if name in REPLACEMENTS:
        return REPLACEMENTS[name]
    if isinstance(value, types.ModuleType):
        return _Module(value) if value.__name__.partition(".")[0] == "numpy" else value
    if isinstance(value, numpy.ufunc):
        return ufuncs.ours(value)
    if isinstance(getattr(value, "__self__", None), numpy.ufunc):
        return getattr(ufuncs.ours(value.__self__), value.__name__)
    if callable(value) and not isinstance(value, type):
        if mirror.public_name(value):
            return mirror.ours(value)
        if isinstance(value, types.FunctionType) and value.__module__.startswith("numpy."):
            return rebound(value)
    return value


class _Globals(dict[str, Any]):
    def __init__(self, original: dict[str, Any]) -> None:
        super().__init__({key: original[key] for key in ("__name__", "__builtins__")})
        self._original = original

    def __missing__(self, name: str) -> Any:
        value = self[name] = _translated(name, self._original[name])
        return value


_globals: dict[str, _Globals] = {}


@functools.cache
def rebound(function: types.FunctionType) -> Callable[..., Any]:
    """The function's code, looking up NumPy's names among ours."""
    original = function.__globals__
    names = _globals.setdefault(original["__name__"], _Globals(original))
    copy = types.FunctionType(
        function.__code__, names, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _by_numpy(find: Callable[[], Any]) -> Callable[..., Any]:
    @functools.cache
    def function() -> Callable[..., Any] | None:
        try:
            code = inspect.unwrap(find())
        except AttributeError:
            return None
        return rebound(code) if isinstance(code, types.FunctionType) else None

    def call(*args: Any, **kwargs: Any) -> Any:
        found = function()
        if found is None:
            raise DeclinedError("this version of NumPy does not write it in Python")
        return found(*args, **kwargs)

    return call


def _attribute(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), numpy)


for _how, _when, _names in COMPOSED:
    for _name in _names.split():
        registry.implements(_name, how=_how, when=_when)(_by_numpy(functools.partial(_attribute, _name)))
for _name, _helper in METHODS.items():
    _find = functools.partial(_attribute, f"_core._methods.{_helper}")
    registry.implements(f"ndarray.{_name}")(_by_numpy(_find))
