"""Rolling, repeating and broadcasting."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import duarray, managed, view_of
from duarray._devices import transfers
from duarray._dispatch import device_library, modules, wrappers
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.registry import ALWAYS, VIEW, OnHost, implements
from duarray._functions.creation import filled
from duarray._functions.indexing import bounds, gather, taking
from duarray._functions.manipulation import joining
from duarray._functions.manipulation.joining import Store, stretch
from duarray._layout import Layout, Shape
from duarray._recording import elementwise, operands


@functools.lru_cache(4096)
def _turns(
    source: Layout, shifts: tuple[int, ...], axes: tuple[int, ...]
) -> list[tuple[Layout, tuple[Store, ...]]]:
    """For each axis that turns, the new layout and the two copies that fill it."""
    totals = [0] * len(source.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        totals[normalize_axis_index(axis, len(totals))] += shift
    out, turns = layouts.packed(source.dtype, source.shape, layouts.copy_order(source, "K")), []
    for axis, extent in enumerate(source.shape):
        if shift := totals[axis] % extent:
            kept = extent - shift
            parts = stretch(source, axis, kept, shift), stretch(source, axis, 0, kept)
            turns.append((out, joining.stores_along(out, axis, parts)))
            source = out
    return turns


def _paired(shift: Any, axis: Any, ndim: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    axes = normalize_axis_tuple(axis, ndim, allow_duplicate=True)
    pairs = numpy.broadcast(host_access.values(shift) if type(shift) is duarray else shift, axes)
    if pairs.ndim > 1:
        raise OnHost  # NumPy has the error
    numbers = [(int(step), int(number)) for step, number in pairs]
    return tuple([step for step, _ in numbers]), tuple([number for _, number in numbers])


@implements("roll", replayed=ALWAYS)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if type(a) is not duarray or a._is_at_hand:
        raise OnHost
    device = a._buffer.device
    if not operands.is_deferred(a._layout.size, device, (a,)):
        raise OnHost
    if axis is None:
        flat = roll(a if a.ndim == 1 else a.ravel(), shift, 0)
        return flat if a.ndim == 1 else flat.reshape(a.shape)
    simple = type(shift) is int and type(axis) is int
    shifts, axes = ((shift,), (axis,)) if simple else _paired(shift, axis, a.ndim)
    buffer, source = operands.as_view(a)
    result = None
    for out, copies in _turns(source, shifts, axes):
        result = joining.assemble(out, copies, (buffer, buffer), device)
        buffer = result._buffer
    return a.copy("K") if result is None else result


def _replicated(a: Any, copies: Shape, *, whole: bool) -> Any:
    """Along each axis, so many copies of the `whole` array, or else of each element."""
    shape = tuple(map(operator.mul, a.shape, copies))
    if min(copies) < 0 or math.prod(shape) * a.itemsize >= 2**63:
        raise OnHost  # NumPy has the error
    device = device_library.offload_device(math.prod(shape), [a])
    buffer, source = operands.as_view(a)
    axes = [(1, 0)]
    for own, count in zip(zip(source.shape, source.strides, strict=True), copies, strict=True):
        axes += [(count, 0), own] if whole else [own, (count, 0)]
    extents, strides = zip(*[axis for axis in axes if axis[0] != 1] or axes[:1], strict=True)
    spread = managed(buffer, source.view(extents, strides))
    copy = elementwise.convert(spread, a.dtype, "C", device)
    return managed(copy._buffer, layouts.packed(a.dtype, shape))


def _may_be_many(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """False where an array and plain counts are sure to make a small result."""
    if len(args) < 2 or type(args[0]) is not duarray or not args[0]._is_at_hand:
        return True
    counts = args[1] if type(args[1]) is tuple else args[1:2]
    if any(type(count) is not int for count in counts):
        return True
    return filled.is_large(args[0].size * math.prod(counts), args[0].device)


@implements("tile", when=_may_be_many, replayed=ALWAYS)
def tile(A: Any, reps: Any) -> Any:  # noqa: N803
    a, copies = operands.array_operand(A), filled.as_shape(reps)
    if all(count == 1 for count in copies):
        return modules.ours(numpy.array)(a, ndmin=len(copies))
    a = a[(*[None] * (len(copies) - a.ndim), ...)]
    return _replicated(a, (1,) * (a.ndim - len(copies)) + copies, whole=True)


@implements("repeat", "ndarray.repeat", when=_may_be_many)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if type(a) is not duarray and type(repeats) is not duarray:
        raise OnHost
    a, counts = operands.array_operand(a), taking.as_integers(repeats, "safe")
    a, axis = taking.along_axis(a, axis)
    if counts.ndim > 1 or counts.size not in (1, a.shape[axis]) or not a.size:
        raise OnHost
    if counts.size == 1:
        copies = tuple([counts.item() if n == axis else 1 for n in range(a.ndim)])
        return _replicated(a, copies, whole=False)
    total = int(counts.sum())
    device = device_library.offload_device(max(total, a.size), [a, counts])
    if not bounds.is_within(counts, 0, 2**63):
        raise OnHost  # NumPy has the error
    ends = counts.cumsum(dtype=filled.INDEX)
    # Each result's source is the number of runs that have ended before it.
    ended = transfers.within(device, modules.ours(numpy.zeros), total + 1, filled.INDEX)
    wrappers.ufunc(numpy.add).at(ended, ends, 1)  # type: ignore[attr-defined]
    return gather.along(a, ended[:-1].cumsum(), axis, trusted=True)


@implements("resize")
def resize(a: Any, new_shape: Any) -> Any:
    a, shape = operands.array_operand(a), filled.as_shape(new_shape)
    if min(shape, default=0) < 0 or not a.size:
        raise OnHost
    size = math.prod(shape)
    device = device_library.offload_device(size, [a])
    values = modules.ours(numpy.broadcast_to)(taking.cycled(a, size, device), (size,))
    return values.copy().reshape(shape)


@implements("broadcast_arrays", how=VIEW)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [modules.ours(numpy.asanyarray if subok else numpy.asarray)(arg) for arg in args]
    shape = numpy.broadcast_shapes(*[array.shape for array in arrays])
    frame = numpy.broadcast_to(False, shape)

    def spread(array: Any) -> Any:
        if array.shape == shape:
            return array
        if type(array) is duarray and not array._is_at_hand:
            return view_of(array, array._layout.broadcast(shape))
        options = {"subok": subok}
        return run_on_host(numpy.broadcast_arrays, "broadcast_arrays", (array, frame), options)[0]

    return tuple(map(spread, arrays))
