"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from duarray._dispatch import wrappers
from duarray._dispatch.numpy_creation import compose_creating
from duarray._dispatch.numpy_source import by_numpy, compose
from duarray._dispatch.registry import ALWAYS, OnHost, implements
from duarray._functions.indexing import taking
from duarray._recording import operands
from duarray.backend import DeclinedError

_EXACT_POWERS_OF_TEN = 9
_MAX_DECIMALS = 400


def _power_of_ten(exponent: int) -> float:
    """NumPy multiplies its way up, which rounds otherwise than `10.0 ** exponent`."""
    power = float(10 ** min(exponent, _EXACT_POWERS_OF_TEN))
    for _ in range(_EXACT_POWERS_OF_TEN, exponent):
        power *= 10.0
    return power


def _rounded(a: Any, decimals: int) -> Any:
    rint = wrappers.ufunc(numpy.rint)
    if not decimals:
        return rint(a)
    scale = _power_of_ten(abs(decimals))
    return rint(a * scale) / scale if decimals > 0 else rint(a / scale) * scale


@implements("round", "around", "ndarray.round", replayed=ALWAYS)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = operands.array_operand(a), operator.index(decimals)
    device = operands.common_device(operands.buffers_of([a, out]))
    if not operands.is_deferred(a.size, device, [a], out) or abs(decimals) > _MAX_DECIMALS:
        raise OnHost
    # The dtype, the order in memory and whether integers are copied vary with NumPy's version.
    sample = numpy.zeros((2, 2, 2), a.dtype).transpose((2, 1, 0) if a.flags.fnc else (1, 0, 2))
    given = None if out is None else numpy.zeros(sample.shape, getattr(out, "dtype", object))
    expected = sample.round(decimals, given)
    if given is not None and given.dtype != a.dtype:
        raise DeclinedError("`out` has another dtype")
    if expected is sample:
        return taking.delivered(a, None)
    order = "C" if expected.flags.c_contiguous else "K"
    if a.dtype.kind == "c":
        result = a.copy(order)
        result.real, result.imag = _rounded(a.real, decimals), _rounded(a.imag, decimals)
    elif a.dtype.kind in "iu" and decimals >= 0:
        result = a.copy(order)
    else:
        result = operands.array_operand(_rounded(a, decimals)).astype(
            expected.dtype, order, copy=False
        )
    return taking.delivered(result, out)


compose("nan_to_num angle real_if_close isposinf isneginf sinc polyval isreal")
compose_creating("iscomplex")
implements("ndarray.clip", replayed=ALWAYS, takes_numbers=True)(by_numpy("_core._methods._clip"))
