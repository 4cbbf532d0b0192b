"""Objects that stand for NumPy's functions, classes and indexers, and take our arrays."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import current_device, device_of, duarray, wrap
from duarray._devices import exchange, transfers
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._memory.devices import Device

# These return their argument if it needs no change. For a real array, they return ours over it.
CONVERSIONS = frozenset(["array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"])
TAKE_LIKE = CONVERSIONS | frozenset(
    "arange empty eye frombuffer fromfile fromfunction fromiter fromstring full genfromtxt "
    "identity loadtxt ones require tri zeros".split()
)
_NEVER_FOREIGN = frozenset([duarray, numpy.ndarray, list, tuple, float, int])
DISPATCHER = type(numpy.sum)


class Function(staticmethod):  # type: ignore[type-arg]
    """Equal to the NumPy function that it wraps, so that tables for `__array_function__` work.

    A `staticmethod` is called without a Python frame and, like a builtin, does not become a method
    when it is kept on a class.
    """

    _real: Callable[..., Any]

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        binds = instance is not None and type(self._real) in (types.FunctionType, DISPATCHER)
        return types.MethodType(self, instance) if binds else self

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[no-any-return]


def function(real: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Our version of `real`, whose path under `numpy` is `name`."""
    dispatch, is_like = registry.dispatch, name.endswith("_like")
    converts = name in CONVERSIONS or name == "from_dlpack"

    @functools.wraps(real)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            if "device" in kwargs:
                return _on_device(kwargs.pop("device"), call, args, kwargs)
            if name in TAKE_LIKE and type(kwargs.get("like")) is duarray:
                return transfers.within(device_of(kwargs.pop("like")), call, *args, **kwargs)
        if is_like and args and type(args[0]) is duarray:
            if (device := device_of(args[0])) is not current_device.get():
                return transfers.within(device, dispatch, real, name, args, kwargs)
        if not converts:
            return dispatch(real, name, args, kwargs)
        if args and type(args[0]) not in _NEVER_FOREIGN:
            args = (exchange.borrowed(args[0]), *args[1:])
        result = dispatch(real, name, args, kwargs)
        return wrap(result, current_device.get()) if type(result) is numpy.ndarray else result

    module, _, short_name = f"duarray.{name}".rpartition(".")
    call.__module__, call.__name__, call.__qualname__ = module, short_name, short_name
    wrapper = Function(call)
    wrapper._real = real
    return wrapper


def _on_device(named: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if named is None:
        return call(*args, **kwargs)
    device = Device(named)
    return transfers.landed(transfers.within(device, call, *args, **kwargs), device)


class Indexer:
    """`r_`, `mgrid` and their like."""

    __module__ = "duarray"

    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name, self.__doc__ = real, name, real.__doc__

    def __getitem__(self, key: Any) -> Any:
        return registry.dispatch(self._real.__getitem__, self._name, (key,), {})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __reduce__(self) -> str:
        return self._name


class _Constructor(type):
    _real: type

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return run_on_host(cls._real, cls.__name__, args, kwargs, registry.NO_IMPLEMENTATION)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._real, name)


def constructor(real: type) -> type:
    """For a class of NumPy's that writes only to real arrays. Its instances are NumPy's own."""
    members = {"_real": real, "__module__": "duarray", "__doc__": real.__doc__}
    return _Constructor(real.__name__, (), members)
