"""A buffer: one host copy, one device copy, and which of them is current."""

from __future__ import annotations

import contextlib
import enum
import weakref
from collections.abc import Container, Set
from typing import Any, final

import numpy
from numpy.typing import NDArray

from duarray import _events
from duarray._intent import OVERWRITE, READ, WRITE, Intent
from duarray._memory import streams
from duarray._memory.devices import AUTO, Accelerator, Device


class SyncState(enum.Enum):
    """Which copies of an array's memory hold its current contents."""

    UNINITIALIZED = "uninitialized"
    HOST = "host"
    DEVICE = "device"
    SYNCED = "synced"


SyncState.__module__ = "duarray"
UNINITIALIZED, HOST, DEVICE, SYNCED = SyncState


@final
class DeviceCopy:
    """An allocation, counted against its device's limit for as long as it lives."""

    __slots__ = ("memory", "nbytes", "place", "traffic")

    def __init__(self, place: Accelerator, memory: Any, nbytes: int) -> None:
        self.place, self.memory, self.nbytes = place, memory, nbytes
        self.traffic: streams.Traffic | None = None
        place.used += nbytes

    def __del__(self) -> None:
        self.place.used -= self.nbytes
        self.place.residents.pop(id(self), None)

    def after_last_write(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the device's work follows the last write, on whichever stream that was."""
        writer = self.traffic and self.traffic.writer
        return streams.selected(self.place, writer) if writer else contextlib.nullcontext()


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


@final
class Buffer:
    """Defaults stand on the class because recording an op makes a buffer, and must be quick."""

    nbytes: int
    device: Device = AUTO
    state = UNINITIALIZED
    host: NDArray[numpy.uint8] | None = None
    copy: DeviceCopy | None = None
    aliases: Set[object] = frozenset()
    """Outside holders of the host copy. While there are any, it is the truth."""
    host_work = 0
    """Work done on the host with this data that a device would have done sooner."""
    postponed = False
    """Whether a flush has already computed this value without storing it."""
    finding: tuple[Any, Any] | None = None
    """A view of this buffer with its bounds or its true positions, until the next write."""

    hook: AccessHook | None = None

    _watch: object = None

    def acquire(self, place: Accelerator | None, intent: Intent, keep: Container[Any] = ()) -> Any:
        """The memory on `place` (None is the host), made current unless it will be overwritten.

        Buffers in `keep` are not evicted to make room.
        """
        if self.hook is not None:
            if (found := self.hook.intercept(self, place, intent, keep)) is not None:
                return found
        state, copy = self.state, self.copy
        if copy is not None and copy.place is place:
            place.residents.move_to_end(id(copy))
            if intent is not READ:
                self._become_only(place)
            return copy.memory
        fetch = intent is not OVERWRITE
        memory: Any
        if place is None:
            if self.host is None:
                self.host = numpy.empty(self.nbytes, numpy.uint8)
            memory, current = self.host, state is HOST
            if state is DEVICE and fetch:
                self.read_device(0, memory)
        else:
            if state is DEVICE and fetch:
                self.acquire(None, READ)
            copy, current = allocate(place, self.nbytes, keep), False
            if fetch and self.state is not UNINITIALIZED:
                assert self.host is not None
                with _events.timed("to_device", self.nbytes, place=place):
                    place.backend.upload(place.index, copy.memory, self.host)
                self._watch_host_copy()
            self._settle_in(copy)
            memory = copy.memory
        if intent is READ and state is not UNINITIALIZED:
            self.state = state if current else SYNCED
        else:
            self._become_only(place)
        return memory

    def _become_only(self, place: Accelerator | None) -> None:
        if place is None:
            # The pool hands memory out again at no cost, so a stale device copy is not kept.
            self.state, self.copy = HOST, None
        elif self.state is not DEVICE:
            self.state = DEVICE
            if self.host is not None:
                place.backend.outdate(self.host)
        if self.finding:
            self.finding = None

    def _settle_in(self, copy: DeviceCopy) -> None:
        self.copy = copy
        copy.place.residents[id(copy)] = weakref.ref(self)

    def synced_with(self, copy: DeviceCopy) -> None:
        """Take an upload of the current host copy as the device copy."""
        self._settle_in(copy)
        self.state = SYNCED
        self._watch_host_copy()

    def _watch_host_copy(self) -> None:
        if self.host is not None and not (self.aliases or self.hook or self._watch):
            from duarray._memory import reaper  # slow to import, and rarely needed

            self._watch = reaper.watch(self.host)

    def set_hook(self, hook: AccessHook) -> None:
        self.hook, self._watch = hook, None  # the watch would hold on to the old host copy
        hooked.add(self)

    def read_device(self, offset: int, into: NDArray[numpy.uint8]) -> None:
        """Copy bytes out of the device copy, leaving the state alone."""
        if self.hook is not None and self.hook.read(self, offset, into):
            return
        copy = self.copy
        assert copy is not None
        place = copy.place
        if copy.traffic is None and not _events.listeners:
            place.backend.download(place.index, copy.memory, offset, into)
        else:
            with copy.after_last_write(), _events.timed("to_host", into.size, place=place):
                place.backend.download(place.index, copy.memory, offset, into)

    def replace(self, place: Accelerator | None, memory: Any) -> None:
        """Take `memory`, a host array or a `DeviceCopy`, as the new contents."""
        if self.hook is not None and self.hook.replace(self, place, memory):
            return
        if place is not None:
            self._settle_in(memory)
        elif self.aliases and self.host is not None:
            self.host[:] = memory
        else:
            self.host, self._watch = memory, None
        self._become_only(place)

    def evict(self) -> None:
        """Leave the contents on the host alone."""
        self.acquire(None, WRITE)

    def is_current_on(self, place: Accelerator | None) -> bool:
        if place is None:
            return self.state is not DEVICE
        return self.copy is not None and self.copy.place is place


def new_buffer(nbytes: int, device: Device) -> Buffer:
    buffer = Buffer()
    buffer.nbytes, buffer.device = nbytes, device
    return buffer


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


def allocate(place: Accelerator, nbytes: int, keep: Container[Any] = ()) -> DeviceCopy:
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
    raise MemoryError(
        f"Unable to allocate {nbytes} bytes on {place.name}: {place.used} of its {limit} are "
        "needed by the same operation, or other programs hold the rest."
    )


def reserve(place: Accelerator, nbytes: int, keep: Container[Any]) -> DeviceCopy:
    """Room under the limit for a library's workspace, for as long as the result lives."""
    while place.limit is not None and place.used + nbytes > place.limit:
        if nbytes > place.limit or not evict_one(place, keep):
            raise MemoryError(
                f"a workspace of {nbytes} bytes does not fit under the limit of {place.name}"
            )
    return DeviceCopy(place, None, nbytes)
