"""Copies an array's values to another device, moving only its own bytes."""

from __future__ import annotations

from typing import Any

import numpy

from duarray import _events
from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import duarray, managed, wrap
from duarray._intent import DEVICE, HOST, OVERWRITE, READ
from duarray._layout import Layout
from duarray._memory import anchors, pinning, streams
from duarray._memory.buffer import read_device, synced_with
from duarray._memory.devices import Accelerator, Device
from duarray._native.core import Buffer, Span, allocate, mind_memory
from duarray._recording import elementwise
from duarray._tape import tape


def copied(array: duarray, device: Device, *, non_blocking: bool = False) -> duarray:
    """A copy of a numeric array that belongs to `device`, with the layout of `copy("K")`."""
    place = device.accelerator
    if not array.size:
        return wrap(numpy.empty(array.shape, array.dtype), device)
    with tape.lock:
        if array._is_numeric:
            tape.compute([array._buffer])
            copy = array._buffer.copy
            if copy is not None and copy.place is place:
                return _packed(array, device)
            if copy is not None and array._buffer.state is DEVICE:
                if _layout_of_copy(array).strides != array.strides:
                    array = _packed(array, array.device)  # so that the gaps stay there
                if place is None:
                    return _downloaded(array, device, non_blocking=non_blocking)
                array = _downloaded(array, device, non_blocking=False)
        if place is None:
            return wrap(host_access.values(array).copy("K"), device)
        result = _uploaded(array, device, place, non_blocking=non_blocking)
    mind_memory()
    return result


def _layout_of_copy(array: duarray) -> Layout:
    own = layouts.make(array.dtype, array.shape, array.strides, 0, 0)
    return layouts.packed(array.dtype, array.shape, layouts.copy_order(own, "K"))


def _packed(array: duarray, device: Device) -> duarray:
    copy = elementwise.convert(array, array.dtype, "K", device)
    tape.compute([copy._buffer])
    return copy


def _uploaded(array: duarray, device: Device, place: Accelerator, *, non_blocking: bool) -> duarray:
    real, layout = host_access.values(array), _layout_of_copy(array)
    owner = array._buffer if array._is_numeric else None
    if real.strides != layout.strides:
        packed = layout.over(numpy.empty(layout.capacity, numpy.uint8))
        packed[...] = real
        real, owner = packed, None
    source, buffer = numpy.asarray(Span(real)), Buffer(layout.capacity, device)
    try:
        with streams.ordered(place, [buffer], [buffer]):
            if non_blocking or pinning.is_pinned_for(owner, place):
                copy = pinning.start_upload(place, source, owner, ())
            else:
                copy = allocate(place, source.size)
                with _events.timed("to_device", source.size, place=place):
                    place.backend.upload(place.index, copy.memory, source)
            buffer.replace(place, copy)
    except MemoryError:
        buffer.replace(None, source.copy())  # as if it had been evicted
    return managed(buffer, layout)


def _downloaded(array: duarray, device: Device, *, non_blocking: bool) -> duarray:
    source, layout = array._buffer, _layout_of_copy(array)
    buffer, copy = Buffer(layout.capacity, device), source.copy
    if non_blocking and copy is not None and _try_to_pin(buffer, copy.place):
        with streams.ordered(copy.place, [source], ()):
            pinning.start_download(copy, array._layout.low, buffer)
        return managed(buffer, layout)
    real = numpy.empty_like(layout.over(numpy.empty(layout.capacity, numpy.uint8)))  # owns its data
    read_device(source, array._layout.low, numpy.asarray(Span(real)))
    return wrap(real, device)


def _try_to_pin(buffer: Buffer, place: Accelerator) -> bool:
    try:
        pinning.pin(buffer, place)
    except MemoryError:
        return False
    return True


def pinned_copy(array: duarray, device: Device, place: Accelerator) -> duarray:
    layout = _layout_of_copy(array)
    buffer = Buffer(layout.capacity, device)
    with tape.lock:
        pinning.pin(buffer, place)
        layout.over(buffer.acquire(None, OVERWRITE))[...] = host_access.values(array)
    return managed(buffer, layout)


def start_fetching(buffer: Buffer, place: Accelerator | None) -> None:
    """Start to make a finished buffer current on `place`. The caller holds the tape's lock."""
    if buffer.is_current_on(place) or anchors.is_anchored(buffer):
        return
    hook: Any = buffer.hook
    if place is not None:
        with streams.ordered(place, [buffer], ()):
            if buffer.state is HOST and buffer.host is not None:
                synced_with(buffer, pinning.start_upload(place, buffer.host, buffer, [buffer]))
            else:
                buffer.acquire(place, READ)
    elif (copy := buffer.copy) is not None and not getattr(hook, "arrival", None):
        if pinning.is_pinned_for(buffer, copy.place) or _try_to_pin(buffer, copy.place):
            with streams.ordered(copy.place, [buffer], ()):
                pinning.start_download(copy, 0, buffer)
        else:
            buffer.acquire(None, READ)
