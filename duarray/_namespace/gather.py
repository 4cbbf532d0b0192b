"""Reads through integer index arrays, as index arithmetic inside a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from duarray._memory import layout as layouts
from duarray._memory.layout import Layout, Shape
from duarray._namespace import operands, reading, reductions
from duarray._namespace.array import duarray, managed
from duarray._namespace.registry import OnHost
from duarray._planner.signature import GATHER, Work
from duarray._tape import record, tape

INDEX = numpy.dtype(numpy.int64)


def check_bounds(index: duarray, axis: int, extent: int) -> None:
    """Raise NumPy's IndexError now, unless the dtype or an earlier check rules it out."""
    limits = numpy.iinfo(index.dtype)
    if not index.size or (-extent <= limits.min and limits.max < extent):
        return
    for value in _range_of(index):
        if not -extent <= value < extent:
            raise IndexError(f"index {value} is out of bounds for axis {axis} with size {extent}")


def _range_of(index: duarray) -> tuple[int, int]:
    if index._plain is not None or index._buffer.aliases:
        real = reading.values(index)
        return int(real.min()), int(real.max())
    buffer, layout = index._buffer, index._layout
    with tape.lock:
        known = buffer.index_range
        if known and known[0] is layout and not tape.is_pending(buffer, readers_too=False):
            return known[1:]
        ends = [reductions.fold(ufunc, index) for ufunc in (numpy.minimum, numpy.maximum)]
        tape.compute([*operands.buffers_of(ends), buffer])
        least, greatest = (int(reading.values(end).item()) for end in ends)
        buffer.index_range = layout, least, greatest
    return least, greatest


def gather(source: duarray, indices: dict[int, Any], place: int, labels: Sequence[int] = ()) -> Any:
    """Index the axes in `indices` by integer arrays, whose broadcast shape goes at axis `place`.

    `labels` gives the number by which errors name each axis.
    """
    try:
        picked = operands.broadcast_shapes(*map(operands.shape_of, indices.values()))
    except ValueError:
        shapes = " ".join([str(index.shape).replace(" ", "") for index in indices.values()])
        message = (
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes} "
        )
        raise IndexError(message) from None
    own: Shape = source.shape
    rest = [axis for axis in range(len(own)) if axis not in indices]
    shape = (*[own[a] for a in rest[:place]], *picked, *[own[a] for a in rest[place:]])
    arrays = [source, *indices.values()]
    device = operands.common_device(operands.buffers_of(arrays))
    if not source.size or not operands.is_deferred(math.prod(shape), device, arrays):
        raise OnHost
    for axis, index in indices.items():
        check_bounds(index, labels[axis] if labels else axis, own[axis])
    table, *views = map(operands.as_view, arrays)
    steps = [table.layout.strides[axis] for axis in rest]
    strides = (*steps[:place], *[0] * len(picked), *steps[place:])
    positions = [_spread(view.layout.broadcast(picked), shape, place) for view in views]
    dtype = table.layout.dtype
    work = Work(
        GATHER,
        None,
        shape,
        (table.layout.view(shape, strides), *positions),
        (dtype, *[INDEX] * len(views)),
        dtype,
        tuple([(own[axis], table.layout.strides[axis]) for axis in indices]),
    )
    out = layouts.packed(dtype, shape, _result_order(positions, steps, picked, place))
    signature = record.signature_for(work, out, True, device)
    return managed(record.append(signature, [table.buffer, *[view.buffer for view in views]]), out)


def _spread(index: Layout, shape: Shape, place: int) -> Layout:
    after = len(shape) - place - len(index.shape)
    return index.view(shape, (*[0] * place, *index.strides, *[0] * after))


def _result_order(
    positions: list[Layout], steps: list[int], picked: Shape, place: int
) -> list[int]:
    """NumPy lays the index arrays' axes out slowest, and the others in the source's order."""
    total = len(steps) + len(picked)
    indexed = range(place, place + len(picked))
    others = [axis for axis in range(total) if axis not in indexed]
    if math.prod([positions[0].shape[axis] for axis in others]) == 1:
        return layouts.iteration_order(total, positions)
    by_stride = sorted(range(len(steps)), key=lambda number: -abs(steps[number]))
    return [*indexed, *[others[number] for number in by_stride]]
