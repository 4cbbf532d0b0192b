"""Writes through integer index arrays, by a backend's routine."""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray._array.array import duarray, managed
from duarray._dispatch import device_library
from duarray._dispatch.registry import OnHost
from duarray._functions.creation.filled import INDEX
from duarray._functions.indexing import bounds, gather
from duarray._functions.indexing.index_keys import Selection
from duarray._recording import elementwise, operands


def require_device(target: duarray, others: list[Any], size: int) -> None:
    """Raise `OnHost` if no device would write `size` of the target's elements."""
    if not target.size or not target.flags.writeable:
        raise OnHost
    device_library.offload_device(max(size, 1), others, target)
    if not elementwise.is_on_tape(target):
        raise OnHost  # a real array shares its memory, and must see the write


def as_values(value: Any, dtype: Any) -> Any:
    """What is assigned through an index array, as an array. A user's array keeps its dtype."""
    if type(value) is not duarray and type(value) is not numpy.ndarray:
        return operands.operand(numpy.array(value, dtype))
    return operands.operand(value)


def store(selection: Selection, values: Any) -> None:
    """Assign values that broadcast to the selection's shape. The last write to an element wins."""
    values = values.astype(selection.view.dtype, copy=False)
    indices = gather.checked(selection)
    if math.prod(selection.shape):
        target, rank = _target(selection), len(indices)
        rows = _rows(selection, values)
        places = _places(selection, indices, negatives=rank == 1)
        ordered = bool(rows.strides[0]) and not selection.unique and places.size > 1
        device_library.write("scatter", target, [places, rows, rank, ordered], rows.size)


def accumulate(selection: Selection, op: Any, loop: tuple[Any, ...], values: Any) -> None:
    """Apply `op` to each picked element and its value in turn, as `ufunc.at` does."""
    values = values.astype(loop[-2], copy=False)
    indices = gather.checked(selection)
    if math.prod(selection.shape):
        places, rows = _places(selection, indices, negatives=False), _rows(selection, values)
        arguments = [places, rows, len(indices), op, loop]
        device_library.write("scatter_op", _target(selection), arguments, rows.size)


def _target(selection: Selection) -> duarray:
    """The view, with the indexed axes first."""
    view, indexed = selection.view, [index.axis for index in selection.indices]
    return managed(view._buffer, view._layout.transposed([*indexed, *selection.other_axes]))


def _apart_from(target: duarray, array: Any) -> Any:
    return array.copy() if array._buffer is target._buffer else array


def _rows(selection: Selection, values: Any) -> Any:
    """The values at their full size, as one row for each place."""
    buffer, layout = operands.as_view(_apart_from(selection.view, values))
    shape, start = selection.shape, selection.place
    stop = start + len(selection.picked)
    axes = [*range(start, stop), *range(start), *range(stop, len(shape))]
    rows = managed(buffer, layout.broadcast(shape).transposed(axes))
    return rows.reshape(-1, *shape[:start], *shape[stop:])


def _places(selection: Selection, indices: list[Any], *, negatives: bool) -> Any:
    """One contiguous int64 index over all the indexed axes. It may keep its `negatives`."""
    places: Any = None
    for index, (_, axis, label) in zip(indices, selection.indices, strict=True):
        extent = selection.view.shape[axis]
        as_it_is = negatives or label is None or bounds.is_known_within(index, 0, extent)
        index = index.astype(INDEX, copy=False)
        index = index if as_it_is else index + (index < 0) * extent
        places = index if places is None else places * extent + index
    return _apart_from(selection.view, places.astype(INDEX, order="C", copy=False))
