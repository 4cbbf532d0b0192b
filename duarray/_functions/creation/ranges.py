"""Evenly spaced values, and grids of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray._array.array import current_device
from duarray._dispatch import modules, wrappers
from duarray._dispatch.numpy_creation import compose_creating
from duarray._dispatch.numpy_source import by_numpy, compose
from duarray._dispatch.registry import OnHost, Trigger, any_large_or_away, implements, may_grow
from duarray._functions.creation.filled import INDEX, as_shape, is_large, positions
from duarray._layout import DType, is_numeric
from duarray._memory.devices import Device
from duarray._recording import operands

_REAL_NUMBERS = frozenset([int, float, *(numpy.dtype(char).type for char in "bBhHiIlLqQefd")])
_DEFAULT_COUNT = 50


@implements("arange", when=lambda args, kwargs: bool(args) or "stop" in kwargs)
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    ends = start, stop, 1 if step is None else step
    if not _REAL_NUMBERS.issuperset(map(type, ends)) or not ends[2]:
        raise OnHost
    start, stop, step = ends
    try:
        length, following = float((stop - start) / step), start + step
    except OverflowError:
        raise OnHost from None  # NumPy has another error for it
    device = current_device.get()
    if not 1 < length < math.inf or not is_large(math.ceil(length), device):
        raise OnHost
    if dtype is None:
        dtype = numpy.result_type(INDEX, *[numpy.asarray(end).dtype for end in ends])
    if not is_numeric(dtype := numpy.dtype(dtype)) or dtype.kind == "b":
        raise OnHost
    head = [end.item() if isinstance(end, numpy.generic) else end for end in (start, following)]
    first, second = numpy.array(head, dtype).real
    return _continued(first, second, math.ceil(length), device).astype(dtype, copy=False)


def _continued(first: Any, second: Any, count: int, device: Device) -> Any:
    """NumPy goes on from the first two elements in their own precision, or float32 for float16."""
    if first.dtype.char == "e":
        first, second = numpy.float32(first), numpy.float32(second)
    with numpy.errstate(all="ignore"):
        delta = second - first
        values = positions((count,), (1,), device).astype(first.dtype, copy=False)
        if (first, delta) != (0, 1):
            values = first + values * delta
        for place, value in enumerate((first, second)):
            if (first + place * delta).tobytes() != value.tobytes():
                values[place] = value
    return values


def _has_many(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """For the functions whose third argument is `num`."""
    count = args[2] if len(args) > 2 else kwargs.get("num", _DEFAULT_COUNT)
    is_count = isinstance(count, (int, numpy.integer))
    return (is_count and is_large(int(count), current_device.get())) or any_large_or_away(
        args, kwargs
    )


def _inexact_dtype(ends: Sequence[Any]) -> DType:
    weak = [end if type(end) in operands.PYTHON_NUMBERS else end.dtype for end in ends]
    return numpy.result_type(*weak, 0.0)


@implements("linspace", when=_has_many)
def linspace(
    start: Any,
    stop: Any,
    num: Any = _DEFAULT_COUNT,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    ends, count = [operands.operand(start), operands.operand(stop)], operator.index(num)
    shape = operands.broadcast_shapes(*map(operands.shape_of, ends))
    exact, buffers = _inexact_dtype(ends), operands.buffers_of(ends)
    dtype = exact if dtype is None else numpy.dtype(dtype)
    is_huge = any(type(end) is int and not -(2**63) <= end < 2**64 for end in ends)
    if count < 1 or is_huge or not is_numeric(dtype):  # NumPy takes a huge end as an object
        raise OnHost
    device = operands.common_device(buffers) if buffers else current_device.get()
    start, stop = ends
    delta, intervals = (
        wrappers.ufunc(numpy.subtract)(stop, start, dtype=exact),
        count - bool(endpoint),
    )
    column = (count, *[1] * len(shape))
    values = positions(column, (1, *[0] * len(shape)), device).astype(exact)
    step = delta / intervals if intervals else math.nan
    if not intervals:
        values = values * delta
    elif (step == 0).any():  # type: ignore[union-attr]
        values = values / intervals * delta  # the step may have underflowed
    else:
        values = values * step
    values += start
    if endpoint and count > 1:
        values[-1, ...] = stop
    if axis != 0:
        values = modules.ours(numpy.moveaxis)(values, 0, axis)
    if dtype.kind in "iu":
        values = wrappers.ufunc(numpy.floor)(values)
    values = values.astype(dtype, copy=False)
    return (values, step) if retstep else values


def _shape_is_large(place: int, name: str) -> Trigger:
    def when(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        try:
            shape = as_shape(args[place] if len(args) > place else kwargs.get(name))
        except OnHost:
            return False
        return is_large(math.prod(shape), current_device.get())

    return when


def _grid_is_large(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    size = 1.0
    for item in args[0] if type(args[0]) is tuple else args:
        if type(item) is not slice or item.step == 0:
            return False
        start, stop, step = item.start or 0, item.stop, item.step or 1
        if not _REAL_NUMBERS.issuperset([type(start), type(stop), type(abs(step))]):
            return False
        size *= abs(step) if isinstance(step, complex) else (float(stop) - start) / step
    return math.isfinite(size) and is_large(math.ceil(size), current_device.get())


_grid = by_numpy("lib._index_tricks_impl.nd_grid.__getitem__")
implements("mgrid", when=_grid_is_large)(lambda key: _grid(numpy.mgrid, key))
implements("ogrid", when=_grid_is_large)(lambda key: _grid(numpy.ogrid, key))

compose_creating("logspace geomspace", when=_has_many)
compose("indices", when=_shape_is_large(0, "dimensions"))
compose("fromfunction", when=_shape_is_large(1, "shape"))
compose("meshgrid", when=may_grow)
