"""Moves a buffer's bytes between the host and a device. `Buffer.acquire` decides when."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Container
from typing import Any, TypeVar

import numpy
from numpy.typing import NDArray

from duarray import _events
from duarray._intent import DEVICE, READ, SYNCED, Intent
from duarray._memory import streams
from duarray._memory.devices import Accelerator
from duarray._native.core import Buffer, DeviceCopy, allocate

Result = TypeVar("Result")


class NoRoomError(MemoryError):
    """An allocation does not fit on a device, and evicting more would not help."""


class AccessHook:
    """Sees each use of an unusual buffer first: one that is pinned, shared on a device, or lost."""

    place: Accelerator | None

    def intercept(
        self, buffer: Buffer, place: Accelerator | None, intent: Intent, keep: Container[Any]
    ) -> Any:
        """The memory that `acquire` is to give, or None to have it go on as usual."""

    def read(self, buffer: Buffer, offset: int, into: NDArray[numpy.uint8]) -> bool:
        """Whether this has done the work of `read_device`."""
        return False

    def replace(self, buffer: Buffer, place: Accelerator | None, memory: Any) -> bool:
        """Whether this has done the work of `replace`."""
        return False

    def is_fixed(self, buffer: Buffer) -> bool:
        """Whether the device copy must stay where it is."""
        return False


hooked: weakref.WeakSet[Buffer] = weakref.WeakSet()
"""The buffers that have had an access hook."""


def set_hook(buffer: Buffer, hook: AccessHook) -> None:
    buffer.hook, buffer.watch = hook, None  # the watch would hold on to the old host copy
    hooked.add(buffer)


def upload(buffer: Buffer, place: Accelerator, keep: Container[Any]) -> DeviceCopy:
    if buffer.state is DEVICE:
        buffer.acquire(None, READ)
    copy, host = allocate(place, buffer.nbytes, keep), buffer.host
    assert host is not None
    with _events.timed("to_device", buffer.nbytes, place=place):
        place.backend.upload(place.index, copy.memory, host)
    synced_with(buffer, copy)
    return copy


def synced_with(buffer: Buffer, copy: DeviceCopy) -> None:
    """Take an upload of the current host copy as the device copy."""
    buffer.settle_in(copy)
    buffer.state = SYNCED
    if buffer.block is not None and not (buffer.has_aliases or buffer.hook or buffer.watch):
        from duarray._memory import reaper  # slow to import, and rarely needed

        buffer.watch = reaper.watch(buffer.block)


def read_device(buffer: Buffer, offset: int, into: NDArray[numpy.uint8]) -> None:
    """Copy bytes out of the device copy, leaving the state alone."""
    if buffer.hook is not None and buffer.hook.read(buffer, offset, into):
        return
    copy = buffer.copy
    assert copy is not None
    place = copy.place
    if copy.traffic is None and not _events.listeners:
        place.backend.download(place.index, copy.memory, offset, into)
    else:
        with after_last_write(copy), _events.timed("to_host", into.size, place=place):
            place.backend.download(place.index, copy.memory, offset, into)


def after_last_write(copy: DeviceCopy) -> contextlib.AbstractContextManager[None]:
    """Within it, the device's work follows the last write, on whichever stream that was."""
    writer = copy.traffic and copy.traffic.writer
    return streams.selected(copy.place, writer) if writer else contextlib.nullcontext()


def evict_one(place: Accelerator, keep: Container[Any]) -> bool:
    """Send the least recently used buffer back to the host, if there is one."""
    if streams.let_go(place, wait=True):
        return True
    for reference in list(place.residents.values()):
        buffer = reference()
        if buffer is not None and buffer not in keep and buffer.is_current_on(place):
            if buffer.hook is not None and buffer.hook.is_fixed(buffer):
                continue
            buffer.evict()
            return True
    return False


def allocate_evicting(place: Accelerator, nbytes: int, keep: Container[Any]) -> DeviceCopy:
    """Device memory, evicting other buffers until it fits."""
    limit = place.info.total_memory if place.limit is None else place.limit
    while nbytes <= limit:
        if place.used + nbytes <= limit:
            try:
                return DeviceCopy(place, place.backend.allocate(place.index, nbytes), nbytes)
            except MemoryError:
                pass
        if not evict_one(place, keep):
            break
    raise NoRoomError(
        f"Unable to allocate {nbytes} bytes on {place.name}: {place.used} of its {limit} are "
        "needed by the same operation, or other programs hold the rest."
    )


def making_room(
    place: Accelerator, keep: Container[Any], attempt: Callable[..., Result], *args: Any
) -> Result:
    """Repeat a backend's call for as long as it lacks memory and some can be freed.

    A library or a driver allocates outside the pool, so the pool must give back what is evicted.
    """
    count = 0  # it doubles, since nobody says how much is lacking and an attempt may be costly
    while True:
        try:
            return attempt(*args)
        except NoRoomError:
            raise
        except MemoryError:
            if count and not sum([evict_one(place, keep) for _ in range(count)]):
                raise
        place.backend.release_cache(place.index)  # only now has the error let go of its arrays
        count = 2 * count or 1


def reserve(place: Accelerator, nbytes: int, keep: Container[Any]) -> DeviceCopy:
    """Room under the limit for a library's workspace, for as long as the result lives."""
    while place.limit is not None and place.used + nbytes > place.limit:
        if nbytes > place.limit or not evict_one(place, keep):
            raise MemoryError(
                f"a workspace of {nbytes} bytes does not fit under the limit of {place.name}"
            )
    return DeviceCopy(place, None, nbytes)
