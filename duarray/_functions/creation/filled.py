"""New arrays of one value, or of none. Large ones are recorded, not built on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import MIN_SIZE, current_device, duarray, managed, wrap
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.registry import ALWAYS, OnHost, always, implements
from duarray._functions.creation.stores import copyto
from duarray._layout import Layout, Shape, is_numeric
from duarray._memory.devices import Device
from duarray._recording import elementwise
from duarray._signature import EMPTY, POSITION, Work
from duarray._tape import record

INDEX = numpy.dtype(numpy.int64)
ORDERS = ("C", "F", "A", "K")


def blank(layout: Layout, device: Device) -> duarray:
    """An array with no contents yet. It is on the tape, so that stores into it can fuse."""
    work = Work(EMPTY, None, layout.shape, (), (), layout.dtype)
    return managed(record.append(work, layout, device, ()), layout)


def positions(shape: Shape, strides: Shape, device: Device) -> Any:
    """The int64 array whose elements are position . strides."""
    layout, work = layouts.packed(INDEX, shape), Work(POSITION, None, shape, (), (), INDEX, strides)
    return managed(record.append(work, layout, device, ()), layout)


def is_large(size: int, device: Device) -> bool:
    """Whether a new array of this size is recorded. NumPy has the error for an absurd one."""
    return 0 < size < 2**59 and (size >= MIN_SIZE or device.accelerator is not None)


def as_shape(shape: Any) -> Shape:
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
    extents, device = as_shape(shape), current_device.get()
    if min(extents, default=0) < 0 or not is_large(math.prod(extents), device):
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
    if type(prototype) not in (duarray, numpy.ndarray) or order not in ORDERS:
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
        if type(prototype) is not duarray or prototype._is_at_hand:
            raise
    # Only the prototype's description matters, so its data is left where it is.
    extents = as_shape(shape)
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
    implements(f"{_name}_like", when=always, replayed=ALWAYS)(_filled_like(_fill))


@implements("full", when=always)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if dtype is None:
        fill_value = fill_value if type(fill_value) is duarray else numpy.asarray(fill_value)
        dtype = fill_value.dtype
    return _new(shape, dtype, _in_order(order), (fill_value,))


@implements("full_like", when=always, replayed=2, takes_numbers=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
) -> Any:
    return _like(a, dtype, order, shape, (fill_value,))
