"""Turns duarray's functions into ones that give 0-d arrays in place of scalars."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from duarray._array.array import current_device, duarray
from duarray._array.nests import find_arrays
from duarray._dispatch import modules, wrappers
from duarray._recording import operands, zero_d

# With their axes kept these stay deferred, where a scalar would have to wait for the device.
REDUCTIONS = frozenset("all any argmax argmin count_nonzero max mean min prod std sum var".split())


def _as_arrays(result: Any, args: Sequence[Any]) -> Any:
    if type(result) is duarray:
        if not result.ndim and not any(result is value for value in args):
            result._stays_array = True
    elif isinstance(result, numpy.generic):
        buffers = operands.buffers_of(find_arrays(args, []))
        return zero_d.lasting(result, operands.common_device(buffers, current_device.get()))
    elif isinstance(result, tuple):
        items = [_as_arrays(item, args) for item in result]
        return result._make(items) if hasattr(result, "_make") else tuple(items)
    return result


def giving_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _as_arrays(function(*args, **kwargs), args)


def _deferring(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        may_wait = type(x) is duarray and not x._is_at_hand
        if args or not may_wait or not x.ndim or kwargs.keys() & {"keepdims", "out"}:
            return reduce(x, *args, **kwargs)
        axis = kwargs.get("axis")
        if axis is not None and (len(axis) if type(axis) is tuple else 1) < x.ndim:
            return reduce(x, **kwargs)
        return reduce(x, **kwargs, keepdims=True).reshape(())

    return call


class _Ufunc:
    """Keeps a ufunc's methods and attributes, which libraries use where they find them."""

    def __init__(self, ufunc: Any) -> None:
        self._ufunc, self._call = ufunc, giving_arrays(ufunc)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._ufunc, name)
        return giving_arrays(value) if isinstance(value, wrappers.Function) else value

    def __reduce__(self) -> Any:
        return self.__qualname__


def populate(
    namespace: dict[str, Any], real: types.ModuleType, own: Mapping[str, Callable[..., Any]]
) -> None:
    """Make a module find the names of `real` on first use, with `own` in place of some."""

    def find(name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        value = found = own.get(name) or modules.attribute(real, name)
        if type(found) is wrappers.Ufunc:
            value = _Ufunc(found)
        elif name in own or type(found) is wrappers.Function:
            value = giving_arrays(_deferring(found) if name in REDUCTIONS else found)
            functools.update_wrapper(value, found, updated=())
        if value is not found:
            value.__module__, value.__qualname__ = namespace["__name__"], name
        return namespace.setdefault(name, value)

    names = sorted({*real.__all__, *own})
    namespace.update(__getattr__=find, __dir__=lambda: names, __all__=names)
