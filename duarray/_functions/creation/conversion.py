"""Copies, casts, and `array` with its relatives."""

from __future__ import annotations

from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import duarray
from duarray._dispatch import wrappers
from duarray._dispatch.numpy_source import compose
from duarray._dispatch.registry import ALWAYS, VIEW, OnHost, implements
from duarray._functions.creation.filled import ORDERS, blank
from duarray._layout import is_numeric
from duarray._memory.devices import Device
from duarray._recording import elementwise, operands
from duarray.backend import DeclinedError


def copy_to(array: duarray, dtype: Any, order: Any, device: Device) -> duarray:
    """A copy of a numeric array, deferred unless it is small host work."""
    if not is_numeric(dtype):
        raise DeclinedError(f"kernels cannot hold {dtype}")
    if order not in ORDERS or not operands.is_deferred(array.size, device, [array]):
        raise OnHost
    elementwise.warn_if_complex(array.dtype, dtype)
    return elementwise.convert(array, dtype, order, device)


@implements("ndarray.copy", replayed=ALWAYS)
def copy(array: Any, order: Any = "C") -> Any:
    return copy_to(array, array.dtype, order, array.device)


@implements("ndarray.conj", "ndarray.conjugate")
def conjugate(array: Any) -> Any:
    return wrappers.ufunc(numpy.conjugate)(array) if array.dtype.kind == "c" else array


def _has_order(array: Any, order: Any) -> bool:
    flags = array.flags
    return bool(
        {"C": flags.c_contiguous, "F": flags.f_contiguous, "A": flags.forc}.get(order, True)
    )


@implements("ndarray.astype", replayed=ALWAYS)
def astype(
    array: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    dtype = numpy.dtype(dtype)
    if type(copy) is not bool or casting == "same_value" or order not in ORDERS:
        raise DeclinedError("its arguments are unusual")
    if not numpy.can_cast(array.dtype, dtype, casting):
        numpy.empty(0, array.dtype).astype(dtype, casting=casting)  # raises
    if not copy and dtype == array.dtype and is_numeric(dtype) and _has_order(array, order):
        return array
    return copy_to(array, dtype, order, array.device)


def _converted(source: Any, dtype: Any, order: Any, copy: Any, ndmin: int = 0) -> Any:
    """`array` and its relatives, for one of our arrays or a nest of lists of arrays."""
    if type(source) in (list, tuple):
        if copy is False or order not in (None, "K", "C"):
            raise OnHost
        source, copy = _stacked(source, dtype), None
    if type(source) is not duarray or source._is_at_hand or copy not in (True, False, None):
        raise OnHost
    dtype = source.dtype if dtype is None else numpy.dtype(dtype)
    order = order or "K"
    if order not in ORDERS:
        raise OnHost
    fits = (
        dtype == source.dtype and is_numeric(dtype) and (order == "A" or _has_order(source, order))
    )
    if not fits and copy is False:
        raise OnHost  # NumPy has the error
    result: Any = source if fits and not copy else copy_to(source, dtype, order, source.device)
    if ndmin > result.ndim:
        return result.reshape((1,) * (ndmin - result.ndim) + result.shape)
    return result


def _stacked(nest: Any, dtype: Any) -> Any:
    """Equal-shaped arrays in equally long lists as one array, without leaving their device."""
    shape, leaves = [], [nest]
    while all(type(item) in (list, tuple) for item in leaves) and len(set(map(len, leaves))) == 1:
        shape.append(len(leaves[0]))
        leaves = [item for sequence in leaves for item in sequence]
    if (
        not all(type(leaf) is duarray for leaf in leaves)
        or len({leaf.shape for leaf in leaves}) != 1
    ):
        raise OnHost
    leaves = list(map(operands.operand, leaves))
    dtype = (
        numpy.result_type(*{leaf.dtype for leaf in leaves}) if dtype is None else numpy.dtype(dtype)
    )
    device = operands.common_device(operands.buffers_of(leaves))
    if not is_numeric(dtype) or not operands.is_deferred(leaves[0].size, device, leaves):
        raise OnHost
    result: Any = blank(layouts.packed(dtype, (*shape, *leaves[0].shape)), device)
    for place, leaf in zip(numpy.ndindex(*shape), leaves, strict=True):
        result[(*place, ...)] = leaf
    return result


@implements("array")
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: int = 0,
) -> Any:
    return _converted(object, dtype, order, copy, ndmin)


@implements("asarray", "asanyarray", how=VIEW)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _converted(a, dtype, order, copy)


@implements("ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return _converted(a, dtype, "C", None, 1)


@implements("asfortranarray")
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return _converted(a, dtype, "F", None, 1)


@implements("from_dlpack", how=VIEW)
def from_dlpack(x: Any, /, *, copy: bool | None = None) -> Any:
    if type(x) is not duarray:
        raise OnHost
    return x.copy("K") if copy else x.view()


compose("astype")
compose("copy", replayed=ALWAYS)
