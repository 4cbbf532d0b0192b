"""The functions that pick elements by position: `take`, `put` and their relatives."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array.array import duarray, view_of
from duarray._dispatch.numpy_source import by_numpy
from duarray._dispatch.registry import LIBRARY, OnHost, implements, may_grow
from duarray._functions.creation import filled
from duarray._functions.creation.filled import INDEX
from duarray._functions.creation.stores import copyto
from duarray._functions.indexing import bounds, gather, nonzero, scatter
from duarray._functions.indexing.index_keys import Index, Selection
from duarray._recording import elementwise, operands

_take_along_axis, _put_along_axis = by_numpy("take_along_axis"), by_numpy("put_along_axis")


def as_integers(value: Any, casting: Any) -> Any:
    """An array of integers, for a function that converts arrays to int64 under this rule."""
    if type(value) not in (duarray, numpy.ndarray):
        return operands.operand(numpy.asarray(value, INDEX))
    array = operands.operand(value)
    if not numpy.can_cast(array.dtype, INDEX, casting):
        raise OnHost  # NumPy has the error
    return array.astype(numpy.uint8) if array.dtype == bool else bounds.signed(array)


def confined(index: Any, extent: int, mode: Any) -> Any:
    """The index after the modes "wrap" and "clip"."""
    if mode not in ("raise", "wrap", "clip"):
        raise OnHost  # NumPy has the error, or another spelling
    if mode == "raise":
        return index
    index = index.astype(INDEX, copy=False)
    confined = index % extent if mode == "wrap" else index.clip(0, extent - 1)
    return operands.array_operand(confined)


def along_axis(a: Any, axis: Any) -> tuple[Any, int]:
    """The array and the axis for a function that flattens when `axis` is None."""
    if isinstance(axis, (bool, numpy.bool_)):
        raise OnHost  # NumPy has the error
    if axis is None or not a.ndim:
        a, axis = a.reshape(-1), axis or 0
    return a, normalize_axis_index(axis, a.ndim)


def delivered(result: Any, out: Any) -> Any:
    """The result as a function returns it: in `out` if there is one, and a scalar if 0-d."""
    if out is None:
        return result if result.ndim else result[()]
    if type(out) not in (duarray, numpy.ndarray) or out.shape != result.shape:
        raise OnHost  # NumPy has the error
    copyto(out, result, "unsafe")
    return out


def _check_out(dtype: Any, out: Any) -> None:
    """Which dtypes `out` may have depends on NumPy's version."""
    if isinstance(out, numpy.ndarray) and out.dtype != dtype:
        numpy.zeros(1, dtype).take([0], out=numpy.zeros(1, out.dtype))


@implements("take", "ndarray.take", when=may_grow)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, index = operands.array_operand(a), as_integers(indices, "same_kind")
    if not a.size:
        raise OnHost
    extent = a.size if axis is None or not a.ndim else a.shape[normalize_axis_index(axis, a.ndim)]
    gather.require_deferral(a, [index], index.size * a.size // extent)
    a, axis = along_axis(a, axis)
    _check_out(a.dtype, out)
    index = confined(index, extent, mode)
    return delivered(gather.along(a, index, axis, trusted=mode != "raise"), out)


@implements("ndarray.compress", how=LIBRARY)
def _compress(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    a, mask = operands.array_operand(a), operands.array_operand(condition)
    if mask.ndim != 1:
        raise OnHost  # NumPy has the error
    gather.require_deferral(a, [mask, mask], a.size)
    return take(a, nonzero.true_positions(mask, [a]), axis, out)


@implements("compress", how=LIBRARY)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    return _compress(a, condition, axis, out)


@implements("extract", how=LIBRARY)
def extract(condition: Any, arr: Any) -> Any:
    return _compress(arr, operands.array_operand(condition).reshape(-1))


@implements("take_along_axis")
def take_along_axis(arr: Any, indices: Any, *args: Any, **kwargs: Any) -> Any:
    if type(arr) not in (duarray, numpy.ndarray):
        raise OnHost
    arr = operands.operand(arr)
    if (*args, *kwargs.values()) == (None,) and getattr(indices, "ndim", 0) == 1:
        return _take_along_axis(arr.reshape(-1), indices, 0)
    return _take_along_axis(arr, indices, *args, **kwargs)


@implements("put_along_axis", how=LIBRARY)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if type(arr) not in (duarray, numpy.ndarray):
        raise OnHost
    arr = operands.operand(arr)
    if axis is None and getattr(indices, "ndim", 0) == 1 and arr.flags.c_contiguous:
        arr, axis = arr.reshape(-1), 0
    elif axis is None:
        raise OnHost  # NumPy writes to a copy, or has the error
    _put_along_axis(arr, indices, values, axis)


def cycled(values: Any, count: int, device: Any) -> Any:
    """The first `count` elements of the flattened values, which repeat as often as needed."""
    flat = values.reshape(-1)
    if flat.size == 1 or flat.size >= count:
        return flat[:count]
    return gather.along(flat, filled.positions((count,), (1,), device) % flat.size, 0, trusted=True)


def _store_flat(target: Any, index: Any, values: Any, *, trusted: bool, unique: bool) -> None:
    """Assign to positions that are counted in C order, with the values repeating."""
    if not trusted:
        bounds.check(index, 0, target.size)
    if not index.size:
        return
    if target.ndim == 1 or target.flags.c_contiguous:
        target, parts = target.reshape(-1), [index]
    else:
        parts = nonzero.coordinates(index.astype(INDEX) % target.size, target.shape)
    indices = [Index(part, axis, None) for axis, part in enumerate(parts)]
    values = cycled(values, index.size, target.device)
    scatter.store(Selection(target, indices, 0, unique), values)


def _destination(array: Any) -> Any:
    if type(array) not in (duarray, numpy.ndarray):
        raise OnHost  # NumPy has the error
    return operands.operand(array)


@implements("ndarray.put", how=LIBRARY)
def _put(a: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
    a = _destination(a)
    index, values = as_integers(indices, "safe").reshape(-1), scatter.as_values(values, a.dtype)
    scatter.require_device(a, [index, values], index.size)
    index = confined(index, a.size, mode)
    if values.size:
        _store_flat(a, index, values, trusted=mode != "raise", unique=False)


@implements("put", how=LIBRARY)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    _put(a, ind, v, mode)


def _masked_write(array: Any, mask: Any, values: Any) -> tuple[Any, Any, Any]:
    """The arguments of `putmask` and `place`."""
    array, mask = _destination(array), operands.array_operand(mask)
    values = scatter.as_values(values, array.dtype)
    if mask.size != array.size or not values.size or not numpy.can_cast(values.dtype, array.dtype):
        raise OnHost  # NumPy has the error, or nothing to do
    scatter.require_device(array, [mask, values], array.size)
    return array, mask.reshape(array.shape), values


@implements("putmask")
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    a, mask, values = _masked_write(a, mask, values)
    device = operands.common_device(operands.buffers_of([a, mask, values]))
    values = cycled(values, a.size, device).reshape(a.shape if values.size > 1 else ())
    elementwise.store_where(a, values, mask, device)


@implements("place", how=LIBRARY)
def place(arr: Any, mask: Any, vals: Any) -> None:
    arr, mask, values = _masked_write(arr, mask, vals)
    _store_flat(arr, nonzero.true_positions(mask, [arr]), values, trusted=True, unique=True)


@implements("fill_diagonal")
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    a = _destination(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise OnHost  # NumPy has the error
    values, count = scatter.as_values(val, a.dtype), min(a.shape)
    scatter.require_device(a, [values], a.size)
    if not values.size:
        return
    if wrap and a.shape[0] > a.shape[1]:
        step = count + 1
        index = filled.positions((-(-a.size // step),), (step,), a.device)
        _store_flat(a, index, values, trusted=True, unique=True)
    else:
        diagonal = view_of(a, a._layout.view((count,), (sum(a.strides),)))
        elementwise.assign(diagonal, cycled(values, count, a.device))
