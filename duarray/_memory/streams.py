"""Orders the work of several queues on the same memory. The default queue needs none of this."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, final

from duarray import _threads
from duarray._memory.devices import Accelerator, current_streams
from duarray.backend import Marker, Queue

if TYPE_CHECKING:
    from duarray._native.core import Buffer, DeviceCopy

Choice = tuple[tuple[Accelerator | None, Queue], ...]
"""The queue of each device that has been given one."""

current: contextvars.ContextVar[Choice] = current_streams


def queue_on(place: Accelerator, choice: Choice | None = None) -> Queue:
    return dict(current.get() if choice is None else choice).get(place, place.default_queue)


@final
class Traffic:
    """The queues that have used an allocation. The pool gets it back only when they are done."""

    def __init__(self, copy: DeviceCopy, home: Queue) -> None:
        self._place, self._memory, self._nbytes = copy.place, copy.memory, copy.nbytes
        self._home = home  # the only queue that the pool will give this memory to
        self.writer: Queue | None = None
        self.written: Marker | None = None
        self.last_uses: dict[Queue, Marker] = {}

    def admit(self, queue: Queue, *, writing: bool) -> None:
        """Make `queue` wait for the last write and, if it is to write, for the reads since."""
        if writing:
            for other, marker in self.last_uses.items():
                if other is not queue:
                    queue.wait_for(marker)
        elif self.written is not None and self.writer is not queue:
            queue.wait_for(self.written)

    def note(self, queue: Queue, marker: Marker, *, writing: bool) -> None:
        if writing:
            self.writer, self.written, self.last_uses = queue, marker, {}
        self.last_uses[queue] = marker

    def __del__(self) -> None:
        if self._home is not self._place.default_queue:
            foreign = [
                marker for queue, marker in self.last_uses.items() if queue is not self._home
            ]
            if foreign:
                hold(self._place, foreign, self._memory, self._nbytes)


def hold(place: Accelerator, markers: Iterable[Marker], memory: object, nbytes: int = 0) -> None:
    """Keep memory alive until the markers are reached. `nbytes` of it count against the limit."""
    place.used += nbytes
    place.held.append((tuple(markers), memory, nbytes))


def let_go(place: Accelerator, *, wait: bool = False) -> bool:
    """Drop the held memory that the device is done with. True if that made room on it.

    The caller holds the tape's lock.
    """
    freed = 0
    while place.held:
        markers, _, nbytes = place.held[0]
        if wait:
            for marker in markers:
                marker.wait()
        elif not all(marker.is_reached() for marker in markers):
            break  # what was held later is seldom done sooner
        place.held.popleft()
        place.used -= nbytes
        freed += nbytes
    return bool(freed)


@contextlib.contextmanager
def selected(place: Accelerator, queue: Queue) -> Iterator[None]:
    """Send the device's work to `queue`."""
    with _threads.lock:
        outer, place.queue = place.queue, queue
        try:
            with queue:
                yield
        finally:
            place.queue = outer


@contextlib.contextmanager
def ordered(
    place: Accelerator,
    buffers: Sequence[Buffer],
    written: Container[Buffer | None],
    choice: Choice | None = None,
) -> Iterator[None]:
    """Run the block's work on the chosen or current queue, in order with other work on `buffers`.

    The block may append the buffers that it makes. The caller holds the tape's lock.
    """
    queue = queue_on(place, choice)
    if queue is place.default_queue:
        with selected(place, queue):
            yield
        return
    let_go(place)
    before = {}
    for buffer, copy in _copies_on(place, buffers).items():
        before[buffer] = copy.traffic = copy.traffic or Traffic(copy, place.default_queue)
        copy.traffic.admit(queue, writing=buffer in written)
    try:
        with selected(place, queue):
            yield
    finally:
        if not place.is_lost:
            marker = queue.mark()
            for buffer, traffic in before.items():
                traffic.note(queue, marker, writing=buffer in written)
            for copy in _copies_on(place, buffers).values():
                if copy.traffic is None:
                    copy.traffic = Traffic(copy, queue)
                    copy.traffic.note(queue, marker, writing=True)


def _copies_on(place: Accelerator, buffers: Sequence[Buffer]) -> dict[Buffer, DeviceCopy]:
    return {b: b.copy for b in buffers if b.copy is not None and b.copy.place is place}
