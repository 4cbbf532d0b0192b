"""Python's operators, for the operands that the core has left to Python."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from duarray._array.array import NUMBERS, duarray
from duarray._dispatch import registry, ufuncs
from duarray._dispatch.fallback import run_on_host
from duarray._native.core import power_call
from duarray._recording import ufunc_calls, zero_d
from duarray.backend import DeclinedError


def _by_numpy(name: str, self: duarray, other: Any, reason: str) -> Any:
    method = getattr(numpy.ndarray, name)
    if isinstance(other, numpy.ndarray):
        # The whole operator gives a subclass's reflected method its turn first, as for `matrix`.
        method = divmod if name == "__divmod__" else getattr(operator, name, method)
    return run_on_host(method, f"ndarray.{name}", (self, other), {}, reason)


def operate(stem: str, ufunc: numpy.ufunc, a: Any, b: Any, in_place: bool) -> Any:
    """`a + b`, for the stem "add". At least one of the two is our array."""
    self, other = (a, b) if type(a) is duarray else (b, a)
    if ufuncs.is_foreign(other):
        return ufunc(a, b, out=(a,)) if in_place else ufunc(a, b)
    if not in_place and getattr(type(other), "__array_ufunc__", ufunc) is None:
        return NotImplemented  # it has opted out of ufuncs, so no data need move
    try:
        if ufunc is numpy.matmul:
            return _matmul(a, b)
        if ufunc is numpy.power and type(b) in NUMBERS and a.dtype.kind in "biufc":
            return zero_d.kept(_power(a, b, in_place), (a, b))
        return zero_d.kept(ufunc_calls.apply(ufunc, (a, b), _output(a, in_place)), (a, b))
    except DeclinedError as declined:
        reason = str(declined)
    prefix = "i" if in_place else "" if self is a else "r"
    return _by_numpy(f"__{prefix}{stem}__", self, other, reason)


def _output(array: duarray, in_place: bool) -> dict[str, Any]:
    return {"out": (array,)} if in_place else {}


def _power(base: duarray, exponent: Any, in_place: bool) -> Any:
    if exponent in (2, 0.5, -1, 1, 0):
        ufunc, dtype = power_call(base.dtype, exponent, in_place)
        if ufunc.nin == 1 and exponent != 0:
            source = base if in_place or dtype == base.dtype else base.astype(dtype)
            return ufuncs.call_ufunc(ufunc, (source,), _output(base, in_place))
        exponent = exponent if ufunc.nin == 2 else 0
    return ufunc_calls.apply(numpy.power, (base, exponent), _output(base, in_place))


def _matmul(a: Any, b: Any) -> Any:
    a, b = (numpy.asarray(each) if type(each) in (list, tuple) else each for each in (a, b))
    if not {type(a), type(b)} <= {duarray, numpy.ndarray}:
        raise DeclinedError("the operand is unusual")
    return ufuncs.call_ufunc(numpy.matmul, (a, b), {})


def operate_on_one(ufunc: numpy.ufunc, array: duarray) -> Any:
    return zero_d.kept(ufuncs.call_ufunc(ufunc, (array,), {}), (array,))


def matmul_in_place(self: duarray, other: Any) -> Any:
    return registry.dispatch(numpy.ndarray.__imatmul__, "ndarray.__imatmul__", (self, other), {})
