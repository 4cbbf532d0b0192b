"""A call of a ufunc, or of one of its methods, that the core has left to Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from duarray._array.array import NUMBERS, duarray
from duarray._array.nests import find_arrays
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.wrappers import NO_IMPLEMENTATION
from duarray._recording import operands, ufunc_calls
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS, Op

_FAMILIAR = NUMBERS | {duarray, numpy.ndarray}
_CONDITIONS: dict[numpy.ufunc, Callable[[], bool]] = {}


def add_rows(ops: Sequence[Op], condition: Callable[[], bool]) -> None:
    """For another library's ufuncs, which fuse whenever the condition holds."""
    for op in ops:
        assert op.ufunc is not None
        ROWS[op.ufunc], _CONDITIONS[op.ufunc] = (op,), condition


def is_foreign(value: Any) -> bool:
    """Whether the value is another library's container, which may want to hold our arrays."""
    kind = type(value)
    overrides = getattr(kind, "__array_ufunc__", None) is not None
    return overrides and kind is not duarray and not issubclass(kind, numpy.ndarray)


def call_ufunc(real: numpy.ufunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`real(*args, **kwargs)` by the general path."""
    if not _FAMILIAR.issuperset(map(type, args)) and any(map(is_foreign, args)):
        return real(*args, **kwargs)
    if real not in ROWS or (real in _CONDITIONS and not _CONDITIONS[real]()):
        return registry.dispatch(real, real.__name__, args, kwargs)
    if duarray not in map(type, args) and not find_arrays((*args, *kwargs.values()), []):
        return run_on_host(real, real.__name__, args, kwargs)
    inputs, outputs, options = args[: real.nin], tuple(args[real.nin :]), kwargs
    reason = "its arguments are unusual"
    if outputs:
        options = {"out": outputs + (None,) * (real.nout - len(outputs)), **kwargs}
    regular = len(inputs) == real.nin and not (outputs and "out" in kwargs)
    if regular and ufunc_calls.OPTIONS.issuperset(options):
        try:
            return ufunc_calls.apply(real, inputs, options)
        except DeclinedError as declined:
            reason = str(declined)
    return run_on_host(real, real.__name__, args, kwargs, reason)


@registry.implements("ufunc.outer", when=registry.may_grow)
def outer(real: numpy.ufunc, first: Any, second: Any, /, **options: Any) -> Any:
    if real.nin != 2:
        real.outer(0, 0)  # raises NumPy's error
    first, second = operands.array_operand(first), operands.array_operand(second)
    return call_ufunc(real, (first.reshape(first.shape + (1,) * second.ndim), second), options)


def call_ufunc_method(
    real: numpy.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    function, name = getattr(real, method), f"{real.__name__}.{method}"
    found = registry.lookup(f"ufunc.{method}")
    if found is None or real not in ROWS:
        return run_on_host(function, name, args, kwargs, NO_IMPLEMENTATION)
    if not found.when(args, kwargs):
        return run_on_host(function, name, args, kwargs)
    return registry.attempt(functools.partial(found.function, real), function, name, args, kwargs)


def array_ufunc(
    real: numpy.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    if any(map(is_foreign, (*inputs, *options.get("out", ()), options.get("where")))):
        return NotImplemented
    if method == "__call__":
        return call_ufunc(real, inputs, options)
    return call_ufunc_method(real, method, inputs, options)
