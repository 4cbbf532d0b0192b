"""Reductions by a ufunc, and the positions of extremes."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import duarray, managed
from duarray._dispatch.offloading import np, owning
from duarray._dispatch.registry import OnHost, implements
from duarray._functions.reduction import running_totals
from duarray._layout import DType, Layout, is_numeric
from duarray._native.core import Buffer, Replayed, is_host_only, order_of_terms
from duarray._recording import elementwise, operands
from duarray._signature import REDUCE, Work
from duarray._tape import record
from duarray.backend import DeclinedError, Op
from duarray.backend._ops import ACROSS, ALONG, ARGMAX, ARGMIN, CAST, OUR_OWN, ROWS, WHERE, in_order

NO_VALUE: Any = inspect.signature(numpy.sum).parameters["keepdims"].default
INDEX = numpy.dtype(numpy.intp)

# For complex numbers: how to find the extreme, and what stands in for a NaN that must lose.
_COMPLEX_EXTREMES: dict[numpy.ufunc, tuple[Op, complex | None]] = {
    numpy.minimum: (ARGMIN, None),
    numpy.maximum: (ARGMAX, None),
    numpy.fmin: (ARGMIN, complex(numpy.inf, numpy.inf)),
    numpy.fmax: (ARGMAX, complex(-numpy.inf, -numpy.inf)),
}


def _record(op: Op, array: duarray, axes: tuple[int, ...], loop: DType, result: DType) -> duarray:
    """The reduction with its axes kept."""
    if not axes:
        kept: Any = array[None, ...]  # type: ignore[index]
        kept = _record(op, kept, (0,), loop, result)
        return managed(kept._buffer, _without(kept._layout, (0,)))
    buffer, source = operands.as_view(array)
    shape = tuple([1 if axis in axes else n for axis, n in enumerate(source.shape)])
    by_source = layouts.iteration_order(len(shape), [source]) if op.ufunc else None
    out = layouts.packed(result, shape, by_source)
    work = Work(REDUCE, op, source.shape, (source,), (loop,), result, tuple(sorted(axes)))
    return managed(record.append(work, out, array.device, [buffer]), out)


def fold(ufunc: numpy.ufunc, array: duarray, axes: tuple[int, ...] | None = None) -> duarray:
    """A deferred reduction of an array that is not empty, in its own dtype and in our own order."""
    kept: duarray = _fold(array, ufunc, tuple(range(array.ndim)) if axes is None else axes)
    return kept


@Replayed
def _fold(array: duarray, ufunc: numpy.ufunc, axes: tuple[int, ...]) -> duarray:
    op = ROWS[ufunc][0]
    if ufunc is numpy.add and array.dtype.kind in "fc":
        op = in_order(op, OUR_OWN)
    return _record(op, array, axes, array.dtype, array.dtype)


def finish(
    kept: duarray, axes: Sequence[int], keepdims: Any, out: Any, sources: Sequence[Any]
) -> Any:
    """Turn a reduction with its axes kept into what the caller gets."""
    layout = kept._layout if keepdims else _without(kept._layout, axes)
    result = managed(kept._buffer, layout)
    if out is ...:
        return result
    if out is not None:
        elementwise.assign(operands.operand(out), result)
        return out
    return result if layout.shape else scalar(result, operands.buffers_of(sources))


def _without(layout: Layout, axes: Sequence[int]) -> Layout:
    return layout.transposed([axis for axis in range(len(layout.shape)) if axis not in axes])


def scalar(result: duarray, sources: Sequence[Buffer]) -> Any:
    return host_access.values(result, sources)[()]


def _check_result(out: Any, array: Any, axes: Sequence[int], keepdims: Any) -> None:
    if not isinstance(keepdims, (int, numpy.integer)):
        raise OnHost  # NumPy has the error
    if out is None or out is ...:
        return
    extents = enumerate(array.shape)
    shape = tuple([1 if a in axes else n for a, n in extents if keepdims or a not in axes])
    if type(out) not in (duarray, numpy.ndarray) or not is_numeric(out.dtype):
        raise DeclinedError("`out` is of another type")
    if out.shape != shape or not out.flags.writeable:
        raise OnHost  # NumPy has the error


@functools.lru_cache(1024)
def _result_dtype(ufunc: numpy.ufunc, char: str, requested: str | None, out: str | None) -> DType:
    """The dtype that NumPy reduces in. Dtypes go by letter, since `long` equals `longlong`."""
    if requested is None and out is not None:
        dtypes = numpy.dtype(out), numpy.dtype(char), None
        return ufunc.resolve_dtypes(dtypes, casting="unsafe", reduction=True)[0]
    result: DType = ufunc.reduce(numpy.zeros((1, 1), char), 0, requested).dtype
    return result


def loop_dtype(ufunc: numpy.ufunc, array: duarray, dtype: Any, out: Any) -> DType:
    if dtype is not None and not is_numeric(dtype := _as_dtype(dtype)):
        raise DeclinedError(f"there is no kernel for {dtype}")
    letters = [getattr(each, "char", None) for each in (dtype, getattr(out, "dtype", None))]
    result = _result_dtype(ufunc, array.dtype.char, *letters)
    if not is_numeric(result) or ROWS[ufunc][0].spelling(result) is None:
        raise DeclinedError(f"there is no kernel for {result}")
    return result


def _as_dtype(dtype: Any) -> DType:
    is_class = isinstance(dtype, type) and issubclass(dtype, numpy.dtype)
    result: DType = numpy.dtype(dtype.type if is_class else dtype)
    return result


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    items = axis if type(axis) is tuple else (axis,)
    if any(
        isinstance(item, (bool, numpy.bool_)) or not hasattr(item, "__index__") for item in items
    ):
        raise OnHost  # NumPy has the error
    return () if not ndim and axis in (0, -1) else normalize_axis_tuple(axis, ndim)


@implements("ufunc.reduce")
def reduce(
    ufunc: numpy.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    array, op = operands.array_operand(array), ROWS[ufunc][0]
    out = out[0] if type(out) is tuple and len(out) == 1 else out
    masks = [] if where is True else [_mask(where, array)]
    device = operands.common_device(operands.buffers_of([array, *masks, out]))
    if not operands.is_deferred(array.size, device, [array, *masks]):
        raise OnHost
    axes = _axes(axis, array.ndim)
    _check_result(out, array, axes, keepdims)
    result = loop_dtype(ufunc, array, dtype, out)
    elementwise.warn_if_complex(array.dtype, result)
    start = None if initial is NO_VALUE or initial is None else _start(ufunc, initial, result)
    if op.identity is None:
        if not array.ndim:
            raise OnHost  # there is nothing to combine
        if len(axes) > 1:
            ufunc.reduce(numpy.ones((1, 1), result), None)  # raises, unless any order will do
        if masks or len(axes) != 1:
            raise DeclinedError("its order of operations matters")
        return finish(_in_order(ufunc, array, axes[0], result, start), axes, keepdims, out, [])
    if ufunc in (numpy.add, numpy.multiply) and result.kind in "fc":
        is_plain = not masks and start is None and (out is None or out is ...)
        order = _numpys_order(ufunc, array, axes, result) if is_plain else None
        if order is None and is_host_only(device):
            raise OnHost  # a kernel would round otherwise
        op = in_order(op, order or OUR_OWN)
    values = array
    if masks:
        has_identity = ufunc.identity is not None and initial is not None
        if start is None and not has_identity:
            raise OnHost  # NumPy has the error
        neutral = (
            start if ufunc.identity is None else numpy.array(ufunc.identity).astype(result)[()]
        )
        loop = (elementwise.BOOL, result, result)
        values = elementwise.compute(
            WHERE, [masks[0], array, neutral], loop, result, array.shape, device
        )
    if ufunc is numpy.multiply and result.kind in "fc" and array.size and not is_host_only(device):
        length = math.prod([array.shape[axis] for axis in axes])
        needs_scan = start is not None or not running_totals.is_serial_enough(array.size, length)
        if result.char == "e" and (needs_scan or order != ALONG):
            raise DeclinedError("NumPy rounds a float16 product at other steps")
        if needs_scan:
            kept = _product_by_scan(values, axes, result, start)
            return finish(kept, axes, keepdims, out, [])
    if result.kind == "c" and ufunc in _COMPLEX_EXTREMES:
        kept = _complex_extreme(ufunc, values.astype(result, copy=False), axes)
    else:
        kept = _record(op, values, axes, result, result)
    del values
    if start is not None:
        kept = elementwise.compute(op, [start, kept], (result, result), result, kept.shape, device)
    return finish(kept, axes, keepdims, out, [array])


def _numpys_order(
    ufunc: numpy.ufunc, array: duarray, axes: tuple[int, ...], result: DType
) -> str | None:
    """How NumPy takes the terms, if a kernel can. It casts and adds them in pieces."""
    order = order_of_terms(array, axes)
    is_exact = (
        ufunc is numpy.add
        and array.dtype.kind in "biu"
        and array.dtype.itemsize <= 2
        and result.char == "d"
    )
    return order if array.dtype == result or is_exact or order == ACROSS else None


def _mask(where: Any, array: duarray) -> Any:
    mask = operands.array_operand(where)
    if not isinstance(where, numpy.ndarray):
        mask = mask.astype(bool, copy=False)
    if mask.dtype != bool or operands.broadcast_shapes(array.shape, mask.shape) != array.shape:
        raise OnHost  # NumPy has the error
    return mask


def _start(ufunc: numpy.ufunc, initial: Any, dtype: DType) -> Any:
    """`initial` as NumPy converts it."""
    if type(initial) is duarray:
        initial = host_access.values(initial)
    return ufunc.reduce(numpy.empty(0, dtype), dtype=dtype.type, initial=initial)


def _product_by_scan(array: Any, axes: tuple[int, ...], dtype: DType, start: Any) -> Any:
    """A device's kernel would give each product one thread, and take `start` last."""
    order = layouts.iteration_order(array.ndim, [operands.as_view(array).layout])
    others = [axis for axis in range(array.ndim) if axis not in axes]
    lanes = array.transpose([*others, *[axis for axis in order if axis in axes]])
    lanes = lanes.reshape(*lanes.shape[: len(others)], -1)
    kept = _in_order(numpy.multiply, lanes, len(others), dtype, start)
    return owning(kept.reshape([1 if a in axes else n for a, n in enumerate(array.shape)]))


def _in_order(ufunc: numpy.ufunc, array: Any, axis: int, dtype: DType, start: Any) -> Any:
    """For an op such as `subtract`, which must take the elements one after another."""
    before = (slice(None),) * axis
    if start is not None:
        first = np.full_like(array[(*before, slice(1))], start, dtype)
        array = np.concatenate([first, array], axis, dtype=dtype, casting="unsafe")
    last = running_totals.scan(ufunc, array, axis, dtype)[(*before, slice(-1, None))]
    return elementwise.convert(last, dtype, "K", last.device)


def _complex_extreme(ufunc: numpy.ufunc, array: Any, axes: tuple[int, ...]) -> Any:
    """By its position, since the first NaN in memory wins and NaNs can differ in one part."""
    op, loser = _COMPLEX_EXTREMES[ufunc]
    order = layouts.iteration_order(array.ndim, [operands.as_view(array).layout])
    others = [axis for axis in order if axis not in axes]
    lanes = array.transpose(others + [axis for axis in order if axis in axes])
    lanes = lanes.reshape(*lanes.shape[: len(others)], -1)
    compared = lanes if loser is None else np.where(np.isnan(lanes), loser, lanes)
    found = np.take_along_axis(lanes, _record(op, compared, (len(others),), array.dtype, INDEX), -1)
    shape = tuple([1 if axis in axes else n for axis, n in enumerate(array.shape)])
    found = found[..., 0].transpose(sorted(range(len(others)), key=others.__getitem__))
    layout = layouts.packed(array.dtype, shape, order)
    loop = (array.dtype,)
    return elementwise.compute(
        CAST, [found.reshape(shape)], loop, array.dtype, shape, array.device, layout
    )


def position(
    op: Op,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: Any = NO_VALUE,
) -> Any:
    """`argmin` or `argmax`."""
    array, keepdims = operands.array_operand(a), keepdims is not NO_VALUE and bool(keepdims)
    if not operands.is_deferred(array.size, array.device, [array]) or type(axis) is tuple:
        raise OnHost
    axes = _axes(axis, array.ndim)
    _check_result(out, array, axes, keepdims)
    if out is not None and out is not ... and not numpy.can_cast(out.dtype, INDEX):
        raise OnHost  # NumPy has the error
    if len(axes) == 1:
        kept: Any = _record(op, array, axes, array.dtype, INDEX)
    else:
        kept = _record(op, array.reshape(-1), (0,), array.dtype, INDEX).reshape((1,) * array.ndim)
    return finish(kept, axes, keepdims, out, [array])
