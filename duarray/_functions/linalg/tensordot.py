"""`tensordot`, with its shape arithmetic cached.

NumPy's own code for it spends longer on checking axes than a GPU spends on a layer of a network.
It still takes any call that is not of the usual kind, and has the errors.
"""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

from duarray._array.array import duarray, view_of
from duarray._dispatch.numpy_source import by_numpy
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import LIBRARY, implements
from duarray._functions.linalg import products
from duarray._functions.manipulation import views
from duarray._layout import Layout, Shape

MAX_REMEMBERED = 4096

Matrix = tuple[Shape, Shape]  # an order of axes, and the shape that they are then merged into

_general_tensordot = by_numpy("tensordot")


def _integers(value: Any) -> Any:
    """An integer or a nest of them in hashable form. Anything else raises `TypeError`."""
    if type(value) is int:
        return value
    if type(value) not in (tuple, list):
        raise TypeError
    return tuple([item if type(item) is int else _integers(item) for item in value])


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
    if array._is_at_hand:
        return array.transpose(order).reshape(shape)
    moved, merged = _merged(array._layout, order, shape)
    if merged is not None:
        return view_of(array, merged)
    return _reshaped(view_of(array, moved).copy(), shape)


def _reshaped(array: Any, shape: Shape) -> Any:
    return _rearranged(array, tuple(range(array.ndim)), shape)


@implements("tensordot", how=LIBRARY, when=products.is_large_product)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    plan = None
    if type(a) is duarray is type(b):
        with contextlib.suppress(TypeError):
            plan = _contraction(a.shape, b.shape, _integers(axes))
    if plan is None:
        return _general_tensordot(a, b, axes)
    return _reshaped(np.dot(_rearranged(a, *plan[0]), _rearranged(b, *plan[1])), plan[2])
