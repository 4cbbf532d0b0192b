"""The positions of true elements, and the conversions between flat positions and coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import duarray, managed, wrap
from duarray._dispatch import device_library, modules
from duarray._dispatch.numpy_source import compose
from duarray._dispatch.registry import LIBRARY, OnHost, implements, may_grow
from duarray._functions.creation import filled
from duarray._functions.creation.filled import INDEX
from duarray._functions.indexing import bounds
from duarray._intent import DEVICE
from duarray._layout import Shape
from duarray._memory import devices
from duarray._recording import operands
from duarray._tape import library, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError


def true_positions(mask: Any, users: Sequence[Any] = ()) -> Any:
    """`flatnonzero`. Raises `OnHost` if the mask and the arrays that it is for are all there."""
    try:
        device_library.offload_device(mask.size, [mask])
        found = device_library.call("flatnonzero", [mask.astype(bool, order="C", copy=False)])
    except OnHost:
        buffers = operands.buffers_of(users)
        tape.compute(buffers)
        if not any(buffer.state is DEVICE or buffer.device.accelerator for buffer in buffers):
            raise
        return wrap(numpy.flatnonzero(host_access.values(mask)), mask.device)
    bounds.remember(found, (0, mask.size - 1))
    return found


def _known_positions(mask: duarray) -> Any:
    known = bounds.finding(mask)
    return known[1] if known and known[0] is mask._layout and type(known[1]) is duarray else None


def resident_positions(mask: duarray) -> Any:
    """Those of a packed mask, or None if it is not on a device that can list them."""
    buffer = mask._buffer
    with tape.lock:
        tape.compute((buffer,))
        place = buffer.device.accelerator or devices.offload_target(start=False)
        if not (place and buffer.is_current_on(place)) or buffer.hook or buffer.is_shared():
            return None
        if (found := _known_positions(mask)) is None:
            given = [View(buffer, mask._layout)]
            try:
                view = library.call(place, buffer.device, "flatnonzero", given, {})
            except DeclinedError:
                return None
            assert type(view) is View
            bounds.remember(found := managed(*view), (0, mask.size - 1))
            bounds.remember(mask, found)
    return found


def mask_positions(mask: duarray, user: duarray) -> Any:
    """Like `true_positions`, but shared: `x[mask] = f(x[mask], y[mask])` asks three times."""
    with tape.lock:
        if (found := _known_positions(mask)) is not None:
            return found
        found = true_positions(mask, [user])
        if mask._is_numeric and not mask._buffer.is_pending(readers_too=False):
            bounds.remember(mask, found)
    return found


def coordinates(flat: Any, shape: Shape) -> list[Any]:
    """The position along each axis of `shape`, for positions counted in C order."""
    parts = []
    for extent in shape[:0:-1]:
        parts.append(flat % extent)
        flat = flat // extent
    return [flat, *parts[::-1]]


def _interleaved(parts: Sequence[Any]) -> Any:
    """The parts along a new last axis, which is how NumPy keeps coordinates in memory."""
    shape, device = (*parts[0].shape, len(parts)), parts[0].device
    if not parts[0].size:
        return wrap(numpy.empty(shape, INDEX), device)
    table: Any = filled.blank(layouts.packed(INDEX, shape), device)
    for column, part in enumerate(parts):
        table[..., column] = part
    return table


@implements("flatnonzero", how=LIBRARY)
def flatnonzero(a: Any) -> Any:
    return true_positions(operands.array_operand(a))


@implements("argwhere", how=LIBRARY)
def argwhere(a: Any) -> Any:
    a = operands.array_operand(a)
    if not a.ndim:
        raise OnHost
    return modules.ours(numpy.stack)(coordinates(true_positions(a), a.shape)).T


@implements("nonzero", "ndarray.nonzero", how=LIBRARY)
def nonzero(a: Any) -> tuple[Any, ...]:
    a = operands.array_operand(a)
    if not a.ndim:
        raise OnHost  # NumPy has the error
    flat = true_positions(a)
    return (flat,) if a.ndim == 1 else tuple(_interleaved(coordinates(flat, a.shape)).T)


def _extents(shape: Any, order: Any) -> Shape:
    extents = filled.as_shape(shape)
    if order not in ("C", "F") or min(extents, default=0) < 1 or math.prod(extents) >= 2**63:
        raise OnHost  # NumPy has the error
    return extents


def _integers(value: Any) -> Any:
    array = operands.array_operand(value)
    if array.dtype.kind not in "biu":
        raise OnHost  # NumPy has the error
    return array.astype(INDEX, copy=False)


@implements("unravel_index")
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    if type(indices) is not duarray or not indices.ndim:
        raise OnHost
    device_library.offload_device(indices.size, [indices])
    extents, flat, step = _extents(shape, order), _integers(indices), 1 if order == "C" else -1
    if not bounds.is_within(flat, 0, math.prod(extents)):
        raise OnHost  # NumPy has the error
    table = _interleaved(coordinates(flat, extents[::step])[::step])
    return tuple([table[..., column] for column in range(len(extents))])


@implements("ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    extents = _extents(dims, order)
    modes = list(mode) if type(mode) in (list, tuple) else [mode] * len(extents)
    if not len(multi_index) == len(extents) == len(modes):
        raise OnHost  # NumPy has the error
    parts = [_integers(part) for part in multi_index]
    shape = operands.broadcast_shapes(*[part.shape for part in parts])
    device_library.offload_device(math.prod(shape) if shape else 0, parts)
    flat: Any = 0
    for part, extent, how in list(zip(parts, extents, modes, strict=True))[
        :: 1 if order == "C" else -1
    ]:
        if how in ("wrap", "clip"):
            part = part % extent if how == "wrap" else part.clip(0, extent - 1)
        elif how != "raise" or not bounds.is_within(part, 0, extent):
            raise OnHost  # NumPy has the error
        flat = flat * extent + part
    return flat


compose("ix_", when=may_grow)
