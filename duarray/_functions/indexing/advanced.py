"""Indexing with integer arrays and boolean masks, and `ufunc.at`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray._array.array import MIN_SIZE, duarray, managed, stand_in
from duarray._dispatch import device_library
from duarray._dispatch.registry import LIBRARY, OnHost, implements, may_grow
from duarray._functions.indexing import bounds, gather, scatter
from duarray._functions.indexing.index_keys import MAX_DIMENSIONS, Index, Key, Selection
from duarray._layout import Shape, is_numeric
from duarray._native.core import Replayed
from duarray._recording import elementwise, operands
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS


@Replayed
def _rows_at(array: Any, index: Any) -> Any:
    return gather.gather(Selection(array, [Index(index, 0, None)], 0))


def _quick_get(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`x[index]` for one large array of integers, which needs no key taken apart."""
    array, index = args
    if not (type(index) is duarray and array._is_numeric and index._is_numeric):
        return None
    own, picks = array._layout, index._layout
    if picks.dtype.char not in "bBhHiIlq" or picks.size < max(MIN_SIZE, 2) or not own.size:
        return None
    if not 0 < len(own.shape) <= MAX_DIMENSIONS - len(picks.shape):
        return None
    try:
        gather.require_deferral(array, [index], picks.size * own.size // own.shape[0])
    except OnHost:
        return None
    bounds.check(index, 0, own.shape[0])
    return _rows_at(array, index)


@implements("ndarray.__getitem__", when=may_grow, quick=_quick_get)
def get(array: Any, given: Any) -> Any:
    array = operands.operand(array)
    key = Key(array, given)
    view = array[key.basic] if not key.arrays else stand_in(array)[key.basic]
    if not key.arrays:
        return view.copy("K") if key.copies and type(view) is duarray else view
    gather.require_deferral(array, key.arrays, key.work(view))
    return gather.gather(key.selection(key.view_of(managed(*operands.as_view(array)))))


@implements("ndarray.__setitem__", how=LIBRARY)
def put(array: Any, given: Any, value: Any) -> None:
    array = operands.operand(array)
    key = Key(array, given)
    if not key.arrays:
        array[key.basic] = value
        return
    elementwise.check_writeable(array, "assignment destination")
    work = key.work(stand_in(array)[key.basic])
    values, mask = scatter.as_values(value, array.dtype), key.lone_mask
    covers_all = mask is not None and len(key.basic) == mask.array.ndim == array.ndim
    if covers_all and values.ndim > 1:
        raise OnHost  # NumPy has the error
    if mask is not None and values.shape in ((), (1,)):
        _fill(array[key.basic], mask, values.reshape(()))
        return
    scatter.require_device(array, [*key.arrays, values], work)
    selection = key.selection(key.view_of(array))
    scatter.store(selection, _fitted(values, selection.shape))


def _fill(view: Any, mask: Index, value: Any) -> None:
    """`view[mask] = value` as a predicate, which fuses."""
    arrays = [mask.array, value]
    if mask.array.size < view.size:
        # NumPy would touch only the picked rows.
        device_library.offload_device(view.size, arrays, view)
    device = operands.common_device(operands.buffers_of([view, *arrays]))
    if not operands.is_deferred(view.size, device, arrays, view):
        raise OnHost
    spread = mask.array[(..., *[None] * (view.ndim - mask.axis - mask.array.ndim))]
    elementwise.store_where(view, value.astype(view.dtype, copy=False), spread, device)


def _broadcasts(own: Shape, shape: Shape) -> bool:
    ends = zip(own[::-1], shape[::-1], strict=False)
    return len(own) <= len(shape) and all(mine in (1, wanted) for mine, wanted in ends)


def _fitted(values: Any, shape: Shape) -> Any:
    """The values without the leading axes that assignment allows them."""
    own = values.shape[-len(shape) :]
    if math.prod(own) != values.size or not _broadcasts(own, shape):
        given, wanted = (str(each).replace(" ", "") for each in (values.shape, shape))
        raise ValueError(
            f"shape mismatch: value array of shape {given} could not be broadcast to indexing "
            f"result of shape {wanted}"
        )
    return values if own == values.shape else values.reshape(own)


@implements("ufunc.at", how=LIBRARY)
def at(ufunc: numpy.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    is_array = type(a) in (duarray, numpy.ndarray)
    if not is_array or ufunc.nout != 1 or ufunc.nin != (1 if b is None else 2):
        raise OnHost  # NumPy has the error
    array = operands.operand(a)
    key = Key(array, indices)
    values = operands.array_operand(False if b is None else b)
    view = stand_in(array)[key.basic]
    scatter.require_device(
        array, [*key.arrays, values], key.work(view) if key.arrays else view.size
    )
    kinds = (array.dtype, values.dtype)[: ufunc.nin]
    loop, op = ufunc.resolve_dtypes((*kinds, None), casting="unsafe"), ROWS[ufunc][0]
    if not all(map(is_numeric, loop)) or op.spelling(loop[0]) is None:
        raise DeclinedError(f"there is no kernel for {loop[0]}")
    if loop[-1].kind == "c" != array.dtype.kind:
        raise DeclinedError("it discards imaginary parts")
    if ufunc is numpy.power and loop[1].kind == "i" and (values < 0).any():
        raise OnHost  # NumPy has the error
    if ufunc is numpy.add and array.dtype.kind in "iu" and loop[0].kind in "iu":
        loop = (array.dtype,) * 3  # the sum wraps alike, and a device can then use atomics
    target: Any = key.view_of(array)
    if key.arrays:
        selection = key.selection(target)
    else:
        selection = Selection(target[None], [Index(operands.array_operand(0), 0, None)], 0)
    if not _broadcasts(values.shape, selection.shape):
        raise ValueError("array is not broadcastable to correct shape")
    scatter.accumulate(selection, op, loop, values)
