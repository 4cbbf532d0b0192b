"""Page-locked host copies, and the transfers that go on after their statement has returned."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, final

import numpy
from numpy.typing import NDArray

from duarray import _events
from duarray._intent import DEVICE, HOST, OVERWRITE, READ, SYNCED, Intent
from duarray._memory import streams
from duarray._memory.buffer import AccessHook, after_last_write, set_hook, synced_with
from duarray._memory.devices import Accelerator
from duarray._native.core import Buffer, DeviceCopy, allocate, copy_on_host
from duarray.backend import Marker, Queue

Bytes = NDArray[numpy.uint8]

MAX_STAGED_BYTES = 64 << 20
"""Larger pageable sources pass through the backend's own blocks, and the caller waits for that."""


@final
class Pinned(AccessHook):
    """Makes the host wait for the transfers that use a buffer's page-locked host copy."""

    place: Accelerator

    def __init__(self, place: Accelerator) -> None:
        self.place = place
        self.transfers: dict[Queue, Marker] = {}
        self.arrival: Marker | None = None
        """The end of a download. Until it has been waited for, the state stays `DEVICE`."""

    def serves(self, place: Accelerator) -> bool:
        return place.backend is self.place.backend

    def intercept(
        self, buffer: Buffer, place: Accelerator | None, intent: Intent, keep: Container[Any]
    ) -> None:
        if place is None or not buffer.is_current_on(place):
            self.land(buffer)
        elif intent is not READ:
            self.arrival = None
        if place is None:
            if buffer.state is DEVICE and intent is not OVERWRITE and buffer.copy is not None:
                if self.serves(buffer.copy.place):
                    with after_last_write(buffer.copy):
                        start_download(buffer.copy, 0, buffer)
                    self.land(buffer)
            if intent is not READ or buffer.state is DEVICE:
                self._finish_transfers()
        elif buffer.state is HOST and intent is not OVERWRITE and self.serves(place):
            assert buffer.host is not None
            synced_with(buffer, start_upload(place, buffer.host, buffer, keep))

    def read(self, buffer: Buffer, offset: int, into: Bytes) -> bool:
        if self.arrival is None:
            return False
        into[:] = buffer.acquire(None, READ)[offset : offset + into.size]
        return True

    def replace(self, buffer: Buffer, place: Accelerator | None, memory: Any) -> bool:
        if place is None:
            buffer.acquire(None, OVERWRITE)[:] = memory
        self.arrival = None
        return place is None

    def land(self, buffer: Buffer) -> None:
        """Wait for the download, if one has been started."""
        if self.arrival is not None:
            self.arrival.wait()
            buffer.state, self.arrival = HOST if buffer.copy is None else SYNCED, None

    def _finish_transfers(self) -> None:
        for marker in () if self.place.is_lost else self.transfers.values():
            marker.wait()
        self.transfers.clear()


def pin(buffer: Buffer, place: Accelerator) -> None:
    """Give a buffer page-locked host memory, in place of any that it has. That must be stale."""
    buffer.host = place.backend.allocate_pinned(buffer.nbytes)
    set_hook(buffer, Pinned(place))


def is_pinned_for(buffer: Buffer | None, place: Accelerator) -> bool:
    return buffer is not None and type(buffer.hook) is Pinned and buffer.hook.serves(place)


def start_upload(
    place: Accelerator, source: Bytes, owner: Buffer | None, keep: Container[Any]
) -> DeviceCopy:
    """Queue a copy of `source`, which lies in the host copy of `owner`, into new device memory."""
    streams.let_go(place)
    copy, backend = allocate(place, source.size, keep), place.backend
    # A write through an alias could not be made to wait.
    direct = owner is not None and is_pinned_for(owner, place) and not owner.has_aliases
    staged = source if direct else _staged(place, source)
    with _events.timed("to_device", source.size, place=place):
        if staged is None:
            backend.upload(place.index, copy.memory, source)
        else:
            backend.start_upload(place.index, copy.memory, staged)
            _note_transfer(place, staged, owner if direct else None)
    return copy


def start_download(copy: DeviceCopy, offset: int, into: Buffer) -> None:
    """Queue a copy of device bytes into the whole host copy of a pinned buffer."""
    place, hook = copy.place, into.hook
    assert type(hook) is Pinned and into.host is not None
    streams.let_go(place)
    for marker in hook.transfers.values():
        place.queue.wait_for(marker)
    with _events.timed("to_host", into.nbytes, place=place):
        place.backend.start_download(place.index, copy.memory, offset, into.host)
    into.state, hook.arrival = DEVICE, _note_transfer(place, into.host, into)


def _note_transfer(place: Accelerator, host: Bytes, owner: Buffer | None) -> Marker:
    marker = place.queue.mark()
    streams.hold(place, [marker], host)
    if owner is not None and type(owner.hook) is Pinned:
        owner.hook.transfers[place.queue] = marker
    return marker


def _staged(place: Accelerator, source: Bytes) -> Bytes | None:
    if source.size > MAX_STAGED_BYTES:
        return None
    try:
        staged = place.backend.allocate_pinned(source.size)
    except MemoryError:
        return None
    return copy_on_host(source, staged)
