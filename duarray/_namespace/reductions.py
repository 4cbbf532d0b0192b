"""Reductions by a ufunc, and the positions of extremes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from duarray._memory import layout as layouts
from duarray._memory.layout import DType, is_numeric
from duarray._namespace import elementwise, operands, reading
from duarray._namespace.array import duarray, managed
from duarray._namespace.composed import compose
from duarray._namespace.registry import OnHost, implements
from duarray._planner.signature import REDUCE, Work
from duarray._tape import record, tape
from duarray.backend import DeclinedError, Op
from duarray.backend._ops import ARGMAX, ARGMIN, ROWS, WHERE

NO_VALUE: Any = numpy._NoValue  # type: ignore[attr-defined]
INDEX = numpy.dtype(numpy.intp)


def _record(op: Op, array: duarray, axes: tuple[int, ...], loop: DType, result: DType) -> duarray:
    """The reduction with its axes kept."""
    if not axes:
        kept: Any = array[None, ...]  # type: ignore[index]
        return _record(op, kept, (0,), loop, result)[0, ...]  # type: ignore[index, no-any-return]
    buffer, source = operands.as_view(array)
    shape = tuple([1 if axis in axes else n for axis, n in enumerate(source.shape)])
    by_source = layouts.iteration_order(len(shape), [source]) if op.ufunc else None
    out = layouts.packed(result, shape, by_source)
    work = Work(REDUCE, op, source.shape, (source,), (loop,), result, tuple(sorted(axes)))
    signature = record.signature_for(
        work, out, True, operands.common_device(operands.buffers_of([array]))
    )
    return managed(record.append(signature, [buffer]), out)


def fold(ufunc: numpy.ufunc, array: duarray) -> duarray:
    """A deferred reduction of a whole array that is not empty, in its own dtype."""
    return _record(ROWS[ufunc][0], array, tuple(range(array.ndim)), array.dtype, array.dtype)


def finish(
    kept: duarray, axes: Sequence[int], keepdims: Any, out: Any, sources: Sequence[Any]
) -> Any:
    """Turn a reduction with its axes kept into what the caller gets."""
    layout = kept._layout
    if not keepdims:
        others = [axis for axis in range(len(layout.shape)) if axis not in axes]
        layout = layout.transposed(others)
    result = managed(kept._buffer, layout)
    if out is ...:
        return result
    if out is not None:
        elementwise.assign(operands.operand(out), result)
        return out
    if layout.shape:
        return result
    tape.compute([result._buffer], fleeting=operands.buffers_of(sources))
    return reading.element(result)


def _check_out(out: Any, array: Any, axes: Sequence[int], keepdims: Any) -> None:
    if out is None or out is ...:
        return
    extents = enumerate(array.shape)
    shape = tuple([1 if a in axes else n for a, n in extents if keepdims or a not in axes])
    if type(out) not in (duarray, numpy.ndarray) or out.shape != shape or not out.flags.writeable:
        raise DeclinedError("`out` does not fit")


@functools.lru_cache(1024)
def _result_dtype(ufunc: numpy.ufunc, char: str, requested: DType | None) -> DType:
    result: DType = ufunc.reduce(numpy.zeros((1, 1), char), 0, requested).dtype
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
    masks = [] if where is True else [operands.array_operand(where)]
    device = operands.common_device(operands.buffers_of([array, *masks, out]))
    if not operands.is_deferred(array.size, device, [array, *masks]):
        raise OnHost
    if op.identity is None or initial is None:
        raise DeclinedError("its order of operations matters")
    axes = _axes(axis, array.ndim)
    result = _result_dtype(ufunc, array.dtype.char, dtype if dtype is None else numpy.dtype(dtype))
    _check_out(out, array, axes, keepdims)
    if dtype is None and getattr(out, "dtype", result) != result:
        result = ufunc.resolve_dtypes(
            (out.dtype, array.dtype, None), casting="unsafe", reduction=True
        )[0]
    ordered = result.kind == "c" and ufunc not in (numpy.add, numpy.multiply)
    if not is_numeric(result) or op.spelling(result) is None or ordered:
        raise DeclinedError(f"there is no kernel for {result}")
    elementwise.warn_if_complex(array.dtype, result)
    start = None if initial is NO_VALUE else numpy.array(initial, result)[()]
    values = array
    if masks:
        if ufunc.identity is None and start is None:
            raise ValueError(
                f"reduction operation '{ufunc.__name__}' does not have an identity, so to use a "
                "where mask one has to specify 'initial'"
            )
        fits = operands.broadcast_shapes(array.shape, masks[0].shape) == array.shape
        if masks[0].dtype != bool or not fits:
            raise OnHost  # NumPy has the error
        neutral = (
            start if ufunc.identity is None else numpy.array(ufunc.identity).astype(result)[()]
        )
        loop = (elementwise.BOOL, result, result)
        values = elementwise.compute(
            WHERE, [masks[0], array, neutral], loop, result, array.shape, device
        )
    kept = _record(op, values, axes, result, result)
    del values
    if start is not None:
        kept = elementwise.compute(op, [start, kept], (result, result), result, kept.shape, device)
    return finish(kept, axes, keepdims, out, [array])


def _position_of(op: Op, array: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    array = operands.array_operand(array)
    if not operands.is_deferred(array.size, array.device, [array]) or type(axis) is tuple:
        raise OnHost
    axes = _axes(axis, array.ndim)
    _check_out(out, array, axes, keepdims)
    if out is not None and out.dtype != INDEX:
        raise DeclinedError("`out` is not of the index type")
    if len(axes) == 1:
        return finish(_record(op, array, axes, array.dtype, INDEX), axes, keepdims, out, [array])
    kept: Any = _record(op, array.reshape(-1), (0,), array.dtype, INDEX)
    return finish(kept.reshape((1,) * array.ndim), axes, keepdims, out, [array])


@implements("argmin", "ndarray.argmin")
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = NO_VALUE) -> Any:
    return _position_of(ARGMIN, a, axis, out, keepdims is not NO_VALUE and keepdims)


@implements("argmax", "ndarray.argmax")
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = NO_VALUE) -> Any:
    return _position_of(ARGMAX, a, axis, out, keepdims is not NO_VALUE and keepdims)


compose("sum prod min max amin amax any all mean var std ptp")
