"""Functions that NumPy writes in Python, in terms of others.

These run NumPy's own code with its names bound to ours, so they check their arguments and promote
exactly as the installed NumPy does, and their steps fuse. A private helper that this does not
reach simply takes our arrays through `__array__`: slower, but right.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import PLAIN_DEVICE, current_device, wrap
from duarray._array.nests import find_arrays
from duarray._devices import transfers
from duarray._dispatch import modules, registry, wrappers
from duarray._dispatch.registry import FUSES, VIEW, Trigger, any_large_or_away
from duarray._memory.devices import Device
from duarray._patches import is_stand_in
from duarray.backend import DeclinedError

REPLACEMENTS: dict[str, Any] = {}
"""Our own versions of NumPy's private helpers, which cannot take our arrays.

Each is keyed by one of the helper's paths under `numpy`.
"""


class _Module:
    """One of NumPy's modules, as its rebound code sees it."""

    def __init__(self, module: types.ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__module, name)
        if not is_stand_in(self.__module, name, value):
            value = _translated(name, value)
            setattr(self, name, value)
        return value


def _translated(name: str, value: Any) -> Any:
    for path, replacement in REPLACEMENTS.items():
        if path.endswith(f".{name}"):
            with contextlib.suppress(DeclinedError):
                if private(path) is value:
                    return replacement
    if isinstance(value, types.ModuleType):
        return _Module(value) if value.__name__.partition(".")[0] == "numpy" else value
    if isinstance(value, numpy.ufunc):
        return wrappers.ufunc(value)
    if isinstance(getattr(value, "__self__", None), numpy.ufunc):
        return getattr(wrappers.ufunc(value.__self__), value.__name__)
    if callable(value) and not isinstance(value, type):
        if modules.public_name(value):
            return modules.ours(value)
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


def private(path: str) -> Any:
    """NumPy's private object at `path`. Without it the work is declined, and NumPy does it."""
    try:
        return operator.attrgetter(path)(numpy)
    except AttributeError:
        raise DeclinedError(f"this version of NumPy has no {path}") from None


def by_numpy(path: str) -> Callable[..., Any]:
    """NumPy's Python function at `path`, rebound when it is first called."""

    @functools.cache
    def function() -> Callable[..., Any] | None:
        code = inspect.unwrap(private(path))
        return rebound(code) if isinstance(code, types.FunctionType) else None

    def call(*args: Any, **kwargs: Any) -> Any:
        found = function()
        if found is None:
            raise DeclinedError("this version of NumPy does not write it in Python")
        if current_device.get() is PLAIN_DEVICE:
            result = found(*args, **kwargs)
        else:  # the arrays that the code makes for itself must be able to meet its operands
            result = transfers.within(_home((*args, *kwargs.values())), found, *args, **kwargs)
        if type(result) is numpy.ndarray:  # made from a scalar, as for `keepdims`
            return _as_ours(result, (*args, *kwargs.values()))
        return result

    return call


def _home(given: tuple[Any, ...]) -> Device:
    devices = [array.device for array in find_arrays(given, [])] or [current_device.get()]
    return next((device for device in devices if device is not PLAIN_DEVICE), PLAIN_DEVICE)


def _as_ours(result: Any, given: tuple[Any, ...]) -> Any:
    devices = [array.device for array in find_arrays(given, [])]
    is_given = any(result is value for value in given)
    return result if is_given else wrap(result, devices[0] if devices else current_device.get())


def compose(
    names: str, *, how: str = FUSES, when: Trigger = any_large_or_away, replayed: int = 0
) -> None:
    """Implement each of these functions by NumPy's own code."""
    for name in names.split():
        function = by_numpy(name)
        if how == VIEW:  # the only arrays that these make hold shapes, and belong on the host
            function = functools.partial(transfers.within, PLAIN_DEVICE, function)
        registry.implements(name, how=how, when=when, replayed=replayed)(function)
