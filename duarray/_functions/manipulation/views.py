"""Functions that only make a new view, and those that copy when they cannot."""

from __future__ import annotations

import functools
import inspect
import operator
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import duarray, stand_in, view_of
from duarray._dispatch.numpy_source import compose
from duarray._dispatch.registry import ALWAYS, VIEW, OnHost, implements
from duarray._layout import Layout


@functools.lru_cache(4096, typed=True)
def _derived(layout: Layout, method: str, *args: Any, **kwargs: Any) -> Layout | None:
    return layouts.derive(layout, operator.methodcaller(method, *args, **kwargs))


def _plain_argument(value: Any) -> Any:
    """Shapes and axes as the hashable integers that they stand for."""
    if isinstance(value, (list, tuple, range)) or getattr(value, "shape", ()) != ():
        return tuple(map(_plain_argument, value))
    if value is None or type(value) is str:
        return value
    if isinstance(value, (bool, numpy.bool_)):
        raise OnHost  # it would pass for 0 or 1 in the cache
    return operator.index(value)


def _numeric(array: Any) -> duarray:
    if type(array) is not duarray or not array._is_numeric:
        raise OnHost
    return array


def _by_method(array: Any, method: str, *args: Any, **kwargs: Any) -> duarray:
    options = {key: _plain_argument(value) for key, value in kwargs.items()}
    layout = _derived(_numeric(array)._layout, method, *map(_plain_argument, args), **options)
    assert layout is not None
    if method == "squeeze" and layout.shape == array._layout.shape:
        return array  # type: ignore[no-any-return]
    return view_of(array, layout)


for _method in ("transpose", "swapaxes", "squeeze", "diagonal"):
    implements(f"ndarray.{_method}", how=VIEW, replayed=ALWAYS)(
        lambda array, *args, _name=_method, **kwargs: _by_method(array, _name, *args, **kwargs)
    )


@implements("ndarray.reshape", how=VIEW, replayed=ALWAYS)
def reshape(array: Any, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    layout, wanted = _numeric(array)._layout, tuple(map(_plain_argument, shape))
    if order not in ("C", "F", "A") or not (copy is None or type(copy) is bool):
        raise OnHost
    if order == "A":
        order = "F" if layout.is_contiguous("F") and not layout.is_contiguous("C") else "C"
    if not copy:
        try:
            derived = _derived(layout, "reshape", *wanted, order=order, copy=False)
            assert derived is not None
            return view_of(array, derived)
        except ValueError:
            if copy is False:
                raise
            stand_in(array).reshape(*wanted)  # raises if it is the shape that is wrong
    return array.copy(order).reshape(*wanted, order=order)


def _flat(array: Any, order: Any) -> Any:
    """The array with its axes arranged so that C order reads it in `order`."""
    if order not in ("C", "F", "A", "K", None):
        raise OnHost
    layout = _numeric(array)._layout
    if order == "K":
        return view_of(
            array, layout.transposed(layouts.iteration_order(len(layout.shape), [layout]))
        )
    return view_of(array, layout.transposed(layouts.copy_order(layout, order or "C")))


@implements("ndarray.flatten", replayed=ALWAYS)
def flatten(array: Any, order: Any = "C") -> Any:
    copy = _flat(array, order).copy()
    flat = copy.reshape(-1)
    flat._base = None
    return flat


@implements("ndarray.ravel", how=VIEW, replayed=ALWAYS)
def ravel(array: Any, order: Any = "C") -> Any:
    arranged = _flat(array, order)
    if not arranged._layout.is_contiguous("C"):
        return flatten(arranged)
    layout = arranged._layout
    return view_of(array, layout.view((layout.size,), (layout.dtype.itemsize,)))


@implements("ndarray.view", how=VIEW)
def view(array: Any, dtype: Any = numpy.ndarray, type: Any = numpy.ndarray) -> Any:
    if dtype is numpy.ndarray and type is numpy.ndarray:
        return view_of(array, _numeric(array)._layout)
    is_subclass = inspect.isclass(dtype) and issubclass(dtype, numpy.ndarray)
    if type is not numpy.ndarray or is_subclass or not layouts.is_numeric(numpy.dtype(dtype).base):
        raise OnHost
    layout = layouts.derive(_numeric(array)._layout, operator.methodcaller("view", dtype))
    if layout is None:
        raise OnHost
    return view_of(array, layout)


@implements("broadcast_to", how=VIEW)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    layout = _numeric(array)._layout
    wanted = numpy.broadcast_to(stand_in(array), shape).shape
    own = [0 if n == 1 else s for n, s in zip(layout.shape, layout.strides, strict=True)]
    strides = (0,) * (len(wanted) - len(own)) + tuple(own)
    return view_of(array, layout.view(wanted, strides).with_writeable(False))


@implements("lib.stride_tricks.as_strided", how=VIEW)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    own = _numeric(x)._layout
    shape = own.shape if shape is None else _plain_argument(tuple(shape))
    if strides is None and (not own.is_contiguous("C") or min(shape, default=0) < 0):
        raise OnHost
    strides = layouts.packed(own.dtype, shape).strides if strides is None else tuple(strides)
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise OnHost
    layout = own.view(shape, _plain_argument(strides)).with_writeable(own.writeable and writeable)
    if layout.low < 0 or layout.high > layout.capacity:
        raise ValueError("as_strided was asked for elements outside the array's memory")
    if not layout.is_aligned():
        raise OnHost
    return view_of(x, layout)


def _sharing(function: Any, a: Any, b: Any, *args: Any, **kwargs: Any) -> bool:
    buffers = [each._buffer for each in (a, b) if type(each) is duarray and each._is_numeric]
    if len(buffers) == 2 and buffers[0] is buffers[1]:
        return layouts.ask_about_pair(function, a._layout, b._layout, *args, **kwargs)
    has_records = any(type(each) is duarray and each.dtype.names for each in (a, b))
    if not has_records and any(not buffer.has_aliases for buffer in buffers):
        return False
    raise OnHost


implements("shares_memory", how=VIEW)(functools.partial(_sharing, numpy.shares_memory))
implements("may_share_memory", how=VIEW)(functools.partial(_sharing, numpy.may_share_memory))


def _about_metadata(function: Any, *args: Any, **kwargs: Any) -> Any:
    def replaced(value: Any) -> Any:
        if type(value) is not duarray:
            return value
        return stand_in(value) if value._is_numeric else value._real

    if any(type(value) in (list, tuple) for value in args):
        raise OnHost
    return function(*map(replaced, args), **{key: replaced(value) for key, value in kwargs.items()})


for _name in (
    "shape",
    "ndim",
    "size",
    "result_type",
    "can_cast",
    "common_type",
    "iscomplexobj",
    "isrealobj",
):
    implements(_name, how=VIEW)(functools.partial(_about_metadata, getattr(numpy, _name)))


compose(
    "matrix_transpose squeeze diagonal real imag rollaxis atleast_1d atleast_2d atleast_3d "
    "fliplr flipud rot90 split array_split hsplit vsplit dsplit unstack",
    how=VIEW,
)
compose(
    "reshape ravel transpose swapaxes moveaxis expand_dims flip "
    "lib.stride_tricks.sliding_window_view",
    how=VIEW,
    replayed=ALWAYS,
)
