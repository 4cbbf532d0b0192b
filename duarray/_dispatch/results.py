"""Gives a library routine's result the layout and the form that NumPy's would have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import duarray, managed
from duarray._dispatch.registry import OnHost
from duarray._layout import Layout, Shape
from duarray._recording import elementwise, operands
from duarray.backend._ops import CAST


def layout_of(array: Any) -> Layout:
    if array._is_numeric:
        return array._layout  # type: ignore[no-any-return]
    return layouts.make(array.dtype, array.shape, array.strides, 0, 0)


def arranged(result: Any, axes: Sequence[int], dtype: Any = None) -> Any:
    """A new result as an array that owns its memory, whose `axes` go from slowest to fastest."""
    dtype = result.dtype if dtype is None else dtype
    wanted = layouts.packed(dtype, result.shape, axes)
    if result._is_numeric and result.dtype.char == dtype.char:
        if result._layout.cells == wanted.cells:
            return managed(result._buffer, result._layout)
    own = result.dtype
    return elementwise.compute(CAST, [result], (own,), own, result.shape, result.device, wanted)


def stacked_like(result: Any, batch: Shape, sources: Sequence[Any]) -> Any:
    """A generalized ufunc's result, whose batch axes lie in the order of its matrix operands'."""
    if not batch:
        return result
    outer = [layout_of(source) for source in sources]
    outer = [each.view(each.shape[:-2], each.strides[:-2]).broadcast(batch) for each in outer]
    order = layouts.iteration_order(len(batch), outer)
    return arranged(result, [*order, *range(len(batch), result.ndim)])


def check_out(out: Any, shape: Shape, dtype: Any, casting: Any = "same_kind") -> None:
    """Leave it to NumPy to refuse an `out` that cannot take the result."""
    if out is None:
        return
    if type(out) not in (duarray, numpy.ndarray) or not out.flags.writeable:
        raise OnHost
    if out.shape != shape or not numpy.can_cast(dtype, operands.operand(out).dtype, casting):
        raise OnHost


def delivered(result: Any, out: Any = None) -> Any:
    """What the caller gets: `out`, or a scalar in place of a 0-d array."""
    if out is not None:
        elementwise.assign(operands.operand(out), result)
        return out
    return host_access.element(result) if type(result) is duarray and not result.ndim else result
