"""Reads through integer index arrays, as index arithmetic inside a kernel."""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import managed, wrap
from duarray._dispatch.registry import OnHost
from duarray._functions.creation.filled import INDEX
from duarray._functions.indexing import bounds
from duarray._functions.indexing.index_keys import Index, Selection
from duarray._layout import Layout, Shape
from duarray._recording import operands
from duarray._signature import GATHER, Work
from duarray._tape import library, record

LONG_INDEX = 1 << 19


def require_deferral(source: Any, indices: list[Any], size: int) -> None:
    """Raise `OnHost` unless picking `size` elements is better left to a kernel."""
    arrays = [source, *indices]
    device = operands.common_device(operands.buffers_of(arrays))
    # Even when nothing is picked, the source must not come to the host just to show that.
    if not source.size or not operands.is_deferred(max(size, 1), device, arrays):
        raise OnHost
    if not library.may_offload(device, size) and not _is_lookup(source, indices):
        raise OnHost


def _is_lookup(source: Any, indices: list[Any]) -> bool:
    """On the host, a kernel beats NumPy only for a table, with an index that is long or checked."""
    if source.ndim != 1 or len(indices) != 1 or indices[0].dtype.kind not in "iu":
        return False
    is_long = indices[0].size >= LONG_INDEX
    return is_long or bounds.is_known_within(indices[0], -source.size, source.size)


def checked(selection: Selection) -> list[Any]:
    """The index arrays, once they are known to be in range."""
    arrays = [bounds.signed(index.array) for index in selection.indices]
    if math.prod(selection.picked):
        for array, (_, axis, label) in zip(arrays, selection.indices, strict=True):
            if label is not None:
                bounds.check(array, label, selection.view.shape[axis])
    return arrays


def along(source: Any, index: Any, axis: int, *, trusted: bool = False) -> Any:
    """`take`, whose result is in C order. A `trusted` index is known to be in range."""
    return gather(Selection(source, [Index(index, axis, None if trusted else axis)], axis), "C")


def gather(selection: Selection, order: str = "K") -> Any:
    """The picked elements, in C order or in the one that NumPy's indexing gives."""
    source, place, picked, shape = (
        selection.view,
        selection.place,
        selection.picked,
        selection.shape,
    )
    arrays = [source, *checked(selection)]
    device = operands.common_device(operands.buffers_of(arrays))
    if not math.prod(shape):
        return wrap(numpy.empty(shape, source.dtype), device)
    table, *views = map(operands.as_view, arrays)
    dtype, own_strides = table.layout.dtype, table.layout.strides
    strides = [own_strides[axis] for axis in selection.other_axes]
    strides[place:place] = [0] * len(picked)
    indices = [view.layout.broadcast(picked) for view in views]
    work = Work(
        GATHER,
        None,
        shape,
        (table.layout.view(shape, tuple(strides)), *[_spread(i, shape, place) for i in indices]),
        (dtype, *[INDEX] * len(views)),
        dtype,
        tuple([(source.shape[i.axis], own_strides[i.axis]) for i in selection.indices]),
    )
    out = layouts.packed(dtype, shape, None if order == "C" else _order(selection, indices))
    buffers = [view.buffer for view in (table, *views)]
    return managed(record.append(work, out, device, buffers), out)


def _spread(index: Layout, shape: Shape, place: int) -> Layout:
    after = len(shape) - place - len(index.shape)
    return index.view(shape, (*[0] * place, *index.strides, *[0] * after))


def _order(selection: Selection, indices: list[Layout]) -> list[int]:
    """NumPy lays the index arrays' axes out slowest, and the others in the source's order."""
    source, place, others = selection.view, selection.place, selection.other_axes
    rank, single = len(indices[0].shape), all(source.shape[axis] == 1 for axis in others)
    indexed = layouts.iteration_order(rank, indices) if single else range(rank)
    by_stride = sorted(range(len(others)), key=lambda number: -abs(source.strides[others[number]]))
    return [
        *[place + axis for axis in indexed],
        *[number + rank * (number >= place) for number in by_stride],
    ]
