"""Interpolation and convolution."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._dispatch import device_library
from duarray._dispatch.numpy_source import REPLACEMENTS, compose
from duarray._dispatch.offloading import np, offloads, owning, packed
from duarray._dispatch.registry import LIBRARY, OnHost, implements, may_grow
from duarray._dispatch.sizing import SORT_COST
from duarray._recording import operands
from duarray._tape import library

PRODUCTS_PER_CHEAP_OP = 4  # NumPy takes each output as a vectorized dot product


def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(operands.array_operand, (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or "c" in (x.dtype.kind, xp.dtype.kind):
        raise OnHost  # NumPy has the error
    flat, xp = packed(x.reshape(-1), float), packed(xp, float)
    work = flat.size * xp.size.bit_length() * 4

    def along(values: Any) -> Any:
        return device_library.call("interp", [flat, xp, packed(values, float)], work)

    result = along(fp.real)
    if fp.dtype.kind == "c":
        result = result.astype(complex)
        result.imag[...] = along(fp.imag)
        if xp.size > 1:
            result = np.where(np.isnan(flat), flat, result)
    number = complex if fp.dtype.kind == "c" else float
    if left is not None:
        result = np.where(flat < xp[:1], number(left), result)
    if right is not None:
        result = np.where(flat > xp[-1:], number(right), result)
    return owning(result.reshape(x.shape)) if x.ndim else result[0]


def _convolved(a: Any, v: Any, mode: Any, *, correlates: bool) -> Any:
    a, v = operands.array_operand(a), operands.array_operand(v)
    if not correlates:
        a, v = np.atleast_1d(a, v)
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise OnHost  # NumPy has the error
    device = operands.common_device(operands.buffers_of([a, v]))
    short, long = sorted([a.size, v.size])
    # NumPy checks the mode, and shows by the length of its answer which one it is.
    shown = len(numpy.correlate(numpy.zeros(2), numpy.zeros(2), mode))
    middle = short // 2 if correlates and v.size > a.size else (short - 1) // 2
    spans = (short - 1, long - short + 1), (middle, long), (0, long + short - 1)
    start, size = spans[shown - 1]
    work = size * short // PRODUCTS_PER_CHEAP_OP + size
    if not operands.is_deferred(work, device, [a, v]) or not library.may_offload(device, work):
        raise OnHost
    dtype = numpy.promote_types(a.dtype, v.dtype)
    pair = [packed(a, dtype), packed(v[::-1].conj() if correlates else v, dtype)]
    signal, taps = pair if a.size >= v.size else pair[::-1]
    return device_library.call("convolve_part", [signal, taps, start, size], work)


@implements("convolve", how=LIBRARY, when=may_grow)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _convolved(a, v, mode, correlates=False)


@implements("correlate", how=LIBRARY, when=may_grow)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _convolved(a, v, mode, correlates=True)


REPLACEMENTS["lib._function_base_impl.compiled_interp"] = REPLACEMENTS[
    "lib._function_base_impl.compiled_interp_complex"
] = _interpolate
compose("interp", how=LIBRARY, when=offloads(SORT_COST))
