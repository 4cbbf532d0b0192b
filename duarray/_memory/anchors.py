"""Device memory that another library can also reach: lent to it, or borrowed from it.

While that lasts the device copy is the truth, and stays at its address.
"""

from __future__ import annotations

import weakref
from collections.abc import Container
from typing import Any, final

import numpy
from numpy.typing import NDArray

from duarray import _events
from duarray import _layout as layouts
from duarray._intent import OVERWRITE, READ, WRITE, Intent
from duarray._layout import Layout, RawMemory, address_of
from duarray._memory import streams
from duarray._memory.buffer import AccessHook, hooked, read_device, set_hook
from duarray._memory.devices import Accelerator, Device
from duarray._native.core import Buffer, DeviceCopy, allocate
from duarray.backend import DeclinedError, DeviceArray

Bytes = NDArray[numpy.uint8]


@final
class Anchor(AccessHook):
    """No statement leaves work pending on a buffer that has one."""

    place: Accelerator

    def __init__(self, copy: DeviceCopy, start: int = 0) -> None:
        self.place, self.copy = copy.place, copy
        self.start = start  # the bytes before it only align the buffer, and are not ours to write
        self.holders: set[object] = set()
        self._draft: weakref.ref[_Draft] | None = None

    def is_fixed(self, buffer: Buffer) -> bool:
        """Makes the buffer ordinary again if the last outside holder has gone."""
        if self.holders or self._open_draft():
            return True
        buffer.hook, buffer.is_anchored = None, False
        return False

    def _open_draft(self) -> _Draft | None:
        return self._draft() if self._draft else None

    def intercept(
        self, buffer: Buffer, place: Accelerator | None, intent: Intent, keep: Container[Any]
    ) -> Any:
        if not self.is_fixed(buffer):
            return None
        draft = self._open_draft()
        if place is self.place:
            if draft:
                draft.send()
            return self.copy.memory
        if place is not None and intent is not READ:
            raise DeclinedError(f"it writes memory that is shared on {self.place.name}")
        host = draft.host if draft else numpy.empty(buffer.nbytes, numpy.uint8)
        if not draft and intent is not OVERWRITE:
            read_device(buffer, 0, host)
        if place is not None:
            return _uploaded(place, host)
        if not draft and intent is not READ:
            draft = _Draft(self, host)
            self._draft = weakref.ref(draft)
        return numpy.asarray(draft) if draft else host

    def replace(self, buffer: Buffer, place: Accelerator | None, memory: Any) -> bool:
        if not self.is_fixed(buffer):
            return False
        if place is None:
            buffer.acquire(None, OVERWRITE)[:] = memory
        else:
            self.overwrite(memory.memory, buffer.nbytes)
        return True

    def overwrite(self, source: Any, nbytes: int) -> None:
        place = self.place
        place.backend.copy(place.index, self.copy.memory, source, self.start, nbytes)


class _Draft(RawMemory):
    """A host copy that is being written. It goes back when the last array over it dies."""

    def __init__(self, anchor: Anchor, host: Bytes) -> None:
        super().__init__(address_of(host), host.size)
        self.anchor, self.host = anchor, host

    def send(self) -> None:
        place = self.anchor.place
        with streams.selected(place, place.default_queue):
            self.anchor.overwrite(_uploaded(place, self.host), self.host.size)

    def __del__(self) -> None:
        if not self.anchor.place.is_lost:
            self.send()


def _uploaded(place: Accelerator, host: Bytes) -> Any:
    memory = place.backend.allocate(place.index, host.size)
    with _events.timed("to_device", host.size, place=place):
        place.backend.upload(place.index, memory, host)
    return memory


@final
class DeviceLease:
    """Held by whatever another library has made over a buffer's device copy."""

    def __init__(self, buffer: Buffer, place: Accelerator, *, wait_at_end: bool = False) -> None:
        """With `wait_at_end`, the holder works on a stream that ours do not wait for."""
        self._token, self._holders, self._waits = object(), set[object](), False
        self.memory = buffer.acquire(place, WRITE)
        if type(buffer.hook) is not Anchor:
            assert buffer.copy is not None
            _anchor(buffer, Anchor(buffer.copy))
        assert type(buffer.hook) is Anchor
        self._buffer, self._holders = buffer, buffer.hook.holders
        self._holders.add(self._token)
        self._place, self._waits = place, wait_at_end

    def __del__(self) -> None:
        if self._waits and not self._place.is_lost:
            self._place.backend.synchronize(self._place.index)
        self._holders.discard(self._token)


def _anchor(buffer: Buffer, anchor: Anchor) -> None:
    buffer.host = None
    buffer.is_anchored = True
    set_hook(buffer, anchor)


def is_anchored(buffer: Buffer) -> bool:
    return type(buffer.hook) is Anchor and buffer.hook.is_fixed(buffer)


def borrow(device: Device, array: DeviceArray, *, writeable: bool) -> tuple[Buffer, Layout]:
    """A buffer over another library's memory, and the array's layout in it.

    Memory that one of our buffers already covers gives that buffer, so that overlap is seen.
    """
    place = device.accelerator
    assert place is not None
    low, high = layouts.span(array.shape, array.strides, array.dtype.itemsize, array.offset)
    address = place.backend.address(array.memory)
    for buffer in list(hooked):
        if buffer.device is device and is_anchored(buffer):
            assert type(buffer.hook) is Anchor
            shift = address - place.backend.address(buffer.hook.copy.memory)
            if buffer.hook.start <= low + shift and high + shift <= buffer.nbytes:
                break
    else:
        buffer, shift = Buffer(high, device), 0
        copy = DeviceCopy(place, array.memory, 0)  # the lender's memory is not under our limit
        buffer.replace(place, copy)
        _anchor(buffer, anchor := Anchor(copy, low))
        anchor.holders.add(None)  # the lender, which never says that it has gone
    offset = array.offset + shift
    return buffer, layouts.make(
        array.dtype, array.shape, array.strides, offset, buffer.nbytes, writeable
    )


def apart_from(target: Buffer, operand: Any) -> Any:
    """The operand, or a copy of it if it is another buffer over some of the target's memory."""
    if type(operand) is not Buffer or operand is target:
        return operand
    ours, theirs = target.hook, operand.hook
    if type(ours) is not Anchor or type(theirs) is not Anchor or ours.place is not theirs.place:
        return operand
    place, source = ours.place, theirs.copy.memory
    distance = place.backend.address(source) - place.backend.address(ours.copy.memory)
    if not -operand.nbytes < distance < target.nbytes:
        return operand
    snapshot, copy = Buffer(operand.nbytes, operand.device), allocate(place, operand.nbytes)
    place.backend.copy(place.index, copy.memory, source, 0, operand.nbytes)
    snapshot.replace(place, copy)
    return snapshot
