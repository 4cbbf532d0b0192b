"""A call of one of NumPy's functions or methods that the core has left to Python."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._array import host_access
from duarray._array.array import current_device, duarray, wrap
from duarray._devices import exchange, transfers
from duarray._dispatch import registry, sizing
from duarray._memory.devices import Device
from duarray._native.core import Function, Replayed

# These return their argument if it needs no change. For a real array, they return ours over it.
CONVERSIONS = frozenset(["array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"])
TAKE_LIKE = CONVERSIONS | frozenset(
    "arange empty eye frombuffer fromfile fromfunction fromiter fromstring full genfromtxt "
    "identity loadtxt ones require tri zeros".split()
)
_NEVER_FOREIGN = frozenset([duarray, numpy.ndarray, list, tuple, float, int])


def call_function(function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = function._path
    if "device" in options:
        if (named := options.pop("device")) is None:
            return function(*args, **options)
        device = Device(named)
        return transfers.landed(transfers.within(device, function, *args, **options), device)
    if name in TAKE_LIKE and type(options.get("like")) is duarray:
        return transfers.within(options.pop("like").device, function, *args, **options)
    if name.endswith("_like") and args and type(args[0]) is duarray:
        return transfers.within(args[0].device, _dispatch, function, args, options)
    if name not in CONVERSIONS and name != "from_dlpack":
        return _dispatch(function, args, options)
    if args and type(args[0]) not in _NEVER_FOREIGN:
        args = (exchange.borrowed(args[0]), *args[1:])
    result = _dispatch(function, args, options)
    return wrap(result, current_device.get()) if type(result) is numpy.ndarray else result


def call_method(method: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if method._rule is sizing.VALUES and args and type(args[0]) is duarray:
        return method._real(host_access.values(args[0]), *args[1:], **options)
    return _dispatch(method, args, options)


def _dispatch(function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    found = registry.lookup(function._path)
    if found is not None and type(found.function) is Replayed:
        function._replayed = found.function
    return registry.dispatch(function._real, function._path, args, options)
