"""New arrays, copies and conversions. Large ones are recorded, not built on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from duarray._memory import layout as layouts
from duarray._memory.devices import Device
from duarray._memory.layout import Layout, Shape, is_numeric
from duarray._namespace import elementwise, operands
from duarray._namespace.array import (
    MIN_SIZE,
    current_device,
    device_of,
    duarray,
    managed,
    wrap,
)
from duarray._namespace.composed import compose
from duarray._namespace.fallback import run_on_host
from duarray._namespace.registry import VIEW, OnHost, always, implements, may_grow
from duarray._planner.signature import EMPTY, POSITION, Work
from duarray._tape import record
from duarray.backend import DeclinedError
from duarray.backend._ops import WHERE

INDEX = numpy.dtype(numpy.int64)
_ORDERS = ("C", "F", "A", "K")


def blank(layout: Layout, device: Device) -> duarray:
    """An array with no contents yet. It is on the tape, so that stores into it can fuse."""
    work = Work(EMPTY, None, layout.shape, (), (), layout.dtype)
    return managed(record.append(record.signature_for(work, layout, True, device), ()), layout)


def positions(shape: Shape, strides: Shape, device: Device) -> Any:
    """The int64 array whose elements are position . strides."""
    layout, work = layouts.packed(INDEX, shape), Work(POSITION, None, shape, (), (), INDEX, strides)
    return managed(record.append(record.signature_for(work, layout, True, device), ()), layout)


def _is_large(size: int, device: Device) -> bool:
    return 0 < size < 2**59 and (size >= MIN_SIZE or device.accelerator is not None)


def _as_shape(shape: Any) -> Shape:
    if type(shape) is int:
        return (shape,)
    try:
        extents = tuple(shape) if numpy.iterable(shape) else (shape,)
        if len(extents) > 64 or any(isinstance(n, (bool, numpy.bool_)) for n in extents):
            raise OnHost
        return tuple(map(operator.index, extents))
    except TypeError:
        raise OnHost from None  # NumPy has the error


def _new(shape: Any, dtype: Any, axes: Callable[[int], Sequence[int]], fill: Any) -> duarray:
    extents, device = _as_shape(shape), current_device.get()
    if min(extents, default=0) < 0 or not _is_large(math.prod(extents), device):
        raise OnHost
    if not is_numeric(dtype := numpy.dtype(dtype)):
        raise OnHost
    array = blank(layouts.packed(dtype, extents, axes(len(extents))), device)
    if type(fill) is int and fill in (0, 1):
        elementwise.assign(array, fill)
    elif fill is not None:
        copyto(array, fill[0], "unsafe")
    return array


def _in_order(order: Any) -> Callable[[int], Sequence[int]]:
    if order not in ("C", "F"):
        raise OnHost
    return lambda ndim: range(ndim)[:: 1 if order == "C" else -1]


def _like(prototype: Any, dtype: Any, order: Any, shape: Any, fill: Any) -> duarray:
    if type(prototype) not in (duarray, numpy.ndarray) or order not in _ORDERS:
        raise OnHost
    own = layouts.make(numpy.dtype("u1"), prototype.shape, prototype.strides, 0, 0)
    flags = prototype.flags
    fortran = order == "F" or (order != "C" and flags.f_contiguous and not flags.c_contiguous)

    def axes(ndim: int) -> Sequence[int]:
        if order == "K" and ndim != prototype.ndim:
            return range(ndim)
        if order == "K" and not flags.forc:
            return sorted(range(ndim), key=lambda axis: -abs(own.strides[axis]))
        return range(ndim)[:: -1 if fortran else 1]

    shape = prototype.shape if shape is None else shape
    dtype = prototype.dtype if dtype is None else dtype
    try:
        return _new(shape, dtype, axes, fill)
    except OnHost:
        if type(prototype) is not duarray or prototype._plain is not None:
            raise
    # Only the prototype's description matters, so its data is left where it is.
    extents = _as_shape(shape)
    slowest_first = list(axes(len(extents)))
    real = numpy.empty([extents[axis] for axis in slowest_first], dtype)
    if len(extents) > 1:
        real = numpy.empty_like(real.transpose(numpy.argsort(slowest_first)))
    if fill is not None:
        value = fill[0] if type(fill) is tuple else numpy.zeros(1, real.dtype)[0] if not fill else 1
        run_on_host(numpy.copyto, "copyto", (real, value), {"casting": "unsafe"})
    return wrap(real, current_device.get())


def _filled(fill: int | None) -> Callable[..., Any]:
    def create(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
        return _new(shape, dtype, _in_order(order), fill)

    return create


def _filled_like(fill: int | None) -> Callable[..., Any]:
    def create(
        a: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
    ) -> Any:
        return _like(a, dtype, order, shape, fill)

    return create


for _name, _fill in (("empty", None), ("zeros", 0), ("ones", 1)):
    implements(_name, when=always)(_filled(_fill))
    implements(f"{_name}_like", when=always)(_filled_like(_fill))


@implements("full", when=always)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if dtype is None:
        fill_value = fill_value if type(fill_value) is duarray else numpy.asarray(fill_value)
        dtype = fill_value.dtype
    return _new(shape, dtype, _in_order(order), (fill_value,))


@implements("full_like", when=always)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
) -> Any:
    return _like(a, dtype, order, shape, (fill_value,))


@implements("copyto")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if type(dst) not in (duarray, numpy.ndarray):
        raise OnHost  # NumPy has the error
    target, value = operands.operand(dst), operands.operand(src)
    cell = numpy.empty((), target.dtype)
    if type(value) is not duarray:
        numpy.copyto(cell, value, casting)
        value = cell[()]
    elif not numpy.can_cast(value.dtype, target.dtype, casting):
        numpy.copyto(cell, numpy.zeros((), value.dtype), casting)  # raises
    if where is True:
        elementwise.assign(target, value)
        return
    mask = operands.array_operand(where)
    shapes = target.shape, mask.shape, operands.shape_of(value)
    if mask.dtype != bool or operands.broadcast_shapes(*shapes) != target.shape:
        raise OnHost
    device = operands.common_device(operands.buffers_of([target, mask]))
    if not operands.is_deferred(target.size, device, [mask, value], target):
        raise OnHost
    elementwise.check_writeable(target, "assignment destination")
    elementwise.warn_if_complex(value.dtype, target.dtype)
    elementwise.store_where(target, value, mask, device)


@implements("ndarray.fill")
def fill(array: Any, value: Any) -> None:
    cell = numpy.empty((), array.dtype)
    cell.fill(value)
    elementwise.assign(operands.operand(array), cell)


@implements("arange", when=always)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    ends = start, stop, 1 if step is None else step
    kinds = (int, float, numpy.int64, numpy.float64)
    if not all(type(end) in kinds and abs(end) < 2**53 for end in ends) or not ends[2]:
        raise OnHost
    start, stop, step = ends
    count, device = math.ceil(min((stop - start) / step, 2.0**62)), current_device.get()
    if count < 2 or not _is_large(count, device):
        raise OnHost
    dtype = numpy.result_type(*map(type, ends)) if dtype is None else numpy.dtype(dtype)
    if not is_numeric(dtype) or dtype.char in "?eFD":
        raise OnHost
    # NumPy fills from the first two elements, in their own precision.
    first, second = numpy.array([_python(start), _python(start + step)], dtype)
    with numpy.errstate(all="ignore"):
        delta = second - first
        if first + delta != second or (first == 0 and numpy.signbit(first)):
            raise OnHost
        counted = positions((count,), (1,), device).astype(dtype, copy=False)
        return counted if (first, delta) == (0, 1) else first + counted * delta


def _python(number: Any) -> Any:
    return number.item() if isinstance(number, numpy.generic) else number


def copy_to(array: duarray, dtype: Any, order: Any, device: Device) -> duarray:
    """A copy of a numeric array, deferred unless it is small host work."""
    if not is_numeric(dtype):
        raise DeclinedError(f"kernels cannot hold {dtype}")
    if order not in _ORDERS or not operands.is_deferred(array.size, device, [array]):
        raise OnHost
    elementwise.warn_if_complex(array.dtype, dtype)
    return elementwise.convert(array, dtype, order, device)


@implements("ndarray.copy")
def copy(array: Any, order: Any = "C") -> Any:
    return copy_to(array, array.dtype, order, device_of(array))


def _has_order(array: Any, order: Any) -> bool:
    flags = array.flags
    return bool(
        {"C": flags.c_contiguous, "F": flags.f_contiguous, "A": flags.forc}.get(order, True)
    )


@implements("ndarray.astype")
def astype(
    array: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    dtype = numpy.dtype(dtype)
    if type(copy) is not bool or casting == "same_value" or order not in _ORDERS:
        raise DeclinedError("its arguments are unusual")
    if not numpy.can_cast(array.dtype, dtype, casting):
        numpy.empty(0, array.dtype).astype(dtype, casting=casting)  # raises
    if not copy and dtype == array.dtype and is_numeric(dtype) and _has_order(array, order):
        return array
    return copy_to(array, dtype, order, device_of(array))


def _converted(source: Any, dtype: Any, order: Any, copy: Any, ndmin: int = 0) -> Any:
    """`array` and its relatives, for a managed array or a nest of lists of arrays."""
    if type(source) in (list, tuple):
        if copy is False or order not in (None, "K", "C"):
            raise OnHost
        source, copy = _stacked(source, dtype), None
    if type(source) is not duarray or source._plain is not None or copy not in (True, False, None):
        raise OnHost
    dtype = source.dtype if dtype is None else numpy.dtype(dtype)
    order = order or "K"
    if order not in _ORDERS:
        raise OnHost
    fits = (
        dtype == source.dtype and is_numeric(dtype) and (order == "A" or _has_order(source, order))
    )
    if not fits and copy is False:
        raise OnHost  # NumPy has the error
    result: Any = source if fits and not copy else copy_to(source, dtype, order, device_of(source))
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


@implements("where", when=may_grow)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return operands.array_operand(condition).nonzero()
    if len(choices) != 2:
        raise OnHost  # NumPy has the error
    values = [operands.operand(value) for value in (condition, *choices)]
    shape = operands.broadcast_shapes(*map(operands.shape_of, values))
    device = operands.common_device(operands.buffers_of(values))
    if not operands.is_deferred(math.prod(shape), device, values):
        raise OnHost
    dtype = numpy.result_type(*[getattr(value, "dtype", value) for value in values[1:]])
    for place in (1, 2):
        if type(values[place]) is int and dtype.kind in "iu":
            # Whether one that does not fit wraps or raises depends on NumPy's version.
            values[place] = numpy.where(True, values[place], numpy.zeros((), dtype))[()]
    return elementwise.compute(
        WHERE, values, (elementwise.BOOL, dtype, dtype), dtype, shape, device
    )


compose("clip copy astype")
