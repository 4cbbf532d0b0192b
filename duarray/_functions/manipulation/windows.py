"""Windows and contractions, the two halves of a convolution, with their shape arithmetic cached.

NumPy's own code for them spends longer on checking axes than a GPU spends on a layer of a network.
It still takes any call that is not of the usual kind, and has the errors.
"""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

from duarray._array.array import duarray, view_of
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import IMPLEMENTATIONS
from duarray._functions.linalg import products  # noqa: F401 - they register the general versions
from duarray._functions.manipulation import views
from duarray._layout import Layout, Shape

MAX_REMEMBERED = 4096

Matrix = tuple[Shape, Shape]  # an order of axes, and the shape that they are then merged into

_WINDOWS = "lib.stride_tricks.sliding_window_view"
_general_windows = IMPLEMENTATIONS[_WINDOWS]
_general_tensordot = IMPLEMENTATIONS["tensordot"]
_windows: dict[tuple[Any, ...], Layout] = {}


def _integers(value: Any) -> Any:
    """An integer or a nest of them in hashable form. Anything else raises `TypeError`."""
    if type(value) is int:
        return value
    if type(value) not in (tuple, list):
        raise TypeError
    return tuple([item if type(item) is int else _integers(item) for item in value])


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, **options: Any) -> Any:
    key = None
    if type(x) is duarray and x._plain is None and not options:
        with contextlib.suppress(TypeError):
            key = x._layout, _integers(window_shape), None if axis is None else _integers(axis)
    if key is not None and (layout := _windows.get(key)) is not None:
        return view_of(x, layout)
    view = _general_windows.function(x, window_shape, axis, **options)
    if key is not None and view._plain is None and view._buffer is x._buffer:
        if len(_windows) >= MAX_REMEMBERED:
            _windows.clear()
        _windows[key] = view._layout
    return view


def _summed_axes(axes: Any, shape: Shape) -> list[int] | None:
    listed = (axes,) if type(axes) is int else axes
    if not all(type(axis) is int and -len(shape) <= axis < len(shape) for axis in listed):
        return None
    summed = [axis % len(shape) for axis in listed]
    return summed if len(set(summed)) == len(summed) else None


@functools.lru_cache(MAX_REMEMBERED)
def _contraction(a: Shape, b: Shape, axes: Any) -> tuple[Matrix, Matrix, Shape] | None:
    """Each operand as a matrix, and the result's shape. None if the axes do not fit."""
    if type(axes) is int:
        axes = (range(-axes, 0), range(axes)) if axes >= 0 else ()
    if len(axes) != 2:
        return None
    left, right = _summed_axes(axes[0], a), _summed_axes(axes[1], b)
    if left is None or right is None or [a[i] for i in left] != [b[i] for i in right]:
        return None
    rows = [axis for axis in range(len(a)) if axis not in left]
    columns = [axis for axis in range(len(b)) if axis not in right]
    height, width = [a[i] for i in rows], [b[i] for i in columns]
    inner = math.prod([a[i] for i in left])
    first = (*rows, *left), (math.prod(height), inner)
    second = (*right, *columns), (inner, math.prod(width))
    return first, second, (*height, *width)


@functools.lru_cache(MAX_REMEMBERED)
def _merged(layout: Layout, order: Shape, shape: Shape) -> tuple[Layout, Layout | None]:
    """The layout with its axes in `order`, and then in `shape` if that needs no copy."""
    moved = layout.transposed(order)
    try:
        return moved, views._derived(moved, "reshape", shape, copy=False)
    except ValueError:
        return moved, None


def _rearranged(array: Any, order: Shape, shape: Shape) -> Any:
    if array._plain is not None:
        return array.transpose(order).reshape(shape)
    moved, merged = _merged(array._layout, order, shape)
    if merged is not None:
        return view_of(array, merged)
    return _reshaped(view_of(array, moved).copy(), shape)


def _reshaped(array: Any, shape: Shape) -> Any:
    return _rearranged(array, tuple(range(array.ndim)), shape)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    plan = None
    if type(a) is duarray is type(b):
        with contextlib.suppress(TypeError):
            plan = _contraction(a.shape, b.shape, _integers(axes))
    if plan is None:
        return _general_tensordot.function(a, b, axes)
    return _reshaped(np.dot(_rearranged(a, *plan[0]), _rearranged(b, *plan[1])), plan[2])


IMPLEMENTATIONS[_WINDOWS] = _general_windows._replace(function=sliding_window_view)
IMPLEMENTATIONS["tensordot"] = _general_tensordot._replace(function=tensordot)
