"""`Stream`, `Event` and `prefetch`: work that the program does not wait for."""

from __future__ import annotations

import contextlib
import contextvars
from typing import Any, final

from duarray._array.array import duarray
from duarray._devices import copies, transfers
from duarray._memory import devices, streams
from duarray._memory.devices import AUTO, CPU, Accelerator, Device
from duarray._native.core import Claim
from duarray._tape import modes, placement, tape
from duarray.backend import Marker, Queue

_outer = contextvars.ContextVar[tuple[tuple["Stream", streams.Choice], ...]](
    "duarray.outer_streams", default=()
)


@final
class Stream:
    """A queue of work on one device, which may run at the same time as other streams' work.

    What is written within `with stream:` runs on it. Arrays may pass freely between streams.
    Without any device it is a stream of the host, where nothing overlaps.
    """

    __module__ = "duarray.cuda"
    _place: Accelerator | None = None

    def __init__(self, device: str | int | None = None, *, non_blocking: bool = False) -> None:
        """CuPy's `non_blocking` changes nothing: the default stream is always waited for."""
        place, self._queue = transfers.chosen_place(device), Queue()
        self.device = CPU if place is None else Device(place.name)
        if place is not None:
            # Queues are kept and reused: plans, and the pool's free memory, belong to them.
            try:
                self._queue = place.idle_queues.pop()
            except IndexError:
                self._queue = place.backend.new_queue(place.index)
            self._place = place

    def __del__(self) -> None:
        if self._place is not None:
            self._place.idle_queues.append(self._queue)

    def __repr__(self) -> str:
        return f"<Stream {self.ptr:#x} on {self.device}>"

    @property
    def ptr(self) -> int:
        """The `cudaStream_t`, for other libraries."""
        return self._queue.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __enter__(self) -> Stream:
        tape.flush_all()
        outer = streams.current.get()
        _outer.set((*_outer.get(), (self, outer)))
        if self._place is not None:
            modes.use_streams(tuple({**dict(outer), self._place: self._queue}.items()))
        return self

    def __exit__(self, *exception: object) -> None:
        *rest, (_, outer) = _outer.get()
        _outer.set(tuple(rest))
        modes.use_streams(outer)
        tape.flush_all()  # or nothing would run until somebody looked

    def record(self, event: Event | None = None) -> Event:
        """An event, or a new one, that marks all the work written on this stream so far."""
        event = event or Event()
        event.record(self)
        return event

    record_event = record

    def wait_event(self, event: Event) -> None:
        """Hold back this stream's later work until `event`. The caller does not wait."""
        _wait(self._place, self._queue, event)

    def wait_stream(self, stream: Stream) -> None:
        """Hold back this stream's later work until what `stream` has been given so far is done."""
        self.wait_event(stream.record())

    def query(self) -> bool:
        """Whether all its work is done."""
        tape.flush_all()
        return self._queue.is_idle()

    done = property(query)

    def synchronize(self) -> None:
        """Wait for all its work."""
        self.record().synchronize()


@final
class Event:
    """A point in a stream's work, which can be waited for and timed."""

    __module__ = "duarray.cuda"

    def __init__(self, enable_timing: bool = True, *, disable_timing: bool = False) -> None:
        self._timed = enable_timing and not disable_timing
        self._place: Accelerator | None = None
        self._marker: Marker | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark the work written so far on `stream`, by default the current one."""
        place, queue = _resolved(stream)
        with tape.lock:
            tape.flush_all()
            self._place, self._marker = place, queue.mark(timed=self._timed)

    def wait(self, stream: Stream | None = None) -> None:
        """Hold back the later work of `stream`, by default the current one, until this event."""
        _wait(*_resolved(stream), self)

    def query(self) -> bool:
        """Whether the work before it is done. True if it has not been recorded."""
        return self._marker is None or self._marker.is_reached()

    done = property(query)

    def synchronize(self) -> None:
        """Wait for the work before it."""
        if self._marker is not None:
            self._marker.wait()
        if self._place is not None and self._place.held:
            with tape.lock:
                streams.let_go(self._place)

    def elapsed_time(self, end: Event) -> float:
        """The milliseconds from this event to `end`, on the device's clock. Waits for both."""
        if self._marker is None or end._marker is None:
            raise RuntimeError("Both events must be recorded before the time between them is read.")
        if not (self._timed and end._timed):
            raise RuntimeError("Both events must be made with enable_timing=True.")
        if self._place is not end._place:
            raise RuntimeError("Both events must be recorded on the same device.")
        self.synchronize()
        end.synchronize()
        return end._marker.milliseconds_since(self._marker)


def _resolved(stream: Any) -> tuple[Accelerator | None, Queue]:
    if stream is None and _outer.get():
        stream = _outer.get()[-1][0]
    if stream is None:
        place = transfers.chosen_place(None)
        return place, Queue() if place is None else place.default_queue
    return checked(stream)._place, stream._queue


def prefetch(x: Any, device: Any = None, stream: Any = None) -> None:
    """Start making the copy of `x` on `device` valid, without waiting or changing `x.device`.

    The default is the array's own device or, for `auto`, the GPU if there is one.
    """
    if type(x) is not duarray:
        raise TypeError(f"prefetch takes a duarray, not a {type(x).__name__}")
    if stream is not None:
        with checked(stream):
            return prefetch(x, device)
    device = x.device if device is None else transfers.device(device)
    with tape.lock:
        place = devices.offload_target(start=True) if device is AUTO else device.accelerator
        placement.forgive_losses()
        if x._is_numeric:
            tape.compute([x._buffer])
            # It is a hint: an array too large for the device is simply used on the host.
            with Claim([x._buffer]), contextlib.suppress(MemoryError):
                # An alias may change shared memory at any time, so each use uploads that.
                if x._buffer.nbytes and (place is None or not x._buffer.is_shared()):
                    copies.start_fetching(x._buffer, place)
    return None


def checked(stream: Any) -> Stream:
    if type(stream) is not Stream:
        raise TypeError(f"a stream is a duarray.cuda.Stream, not a {type(stream).__name__}")
    return stream


def _wait(place: Accelerator | None, queue: Queue, event: Event) -> None:
    if type(event) is not Event:
        raise TypeError(f"an event is a duarray.cuda.Event, not a {type(event).__name__}")
    if place is None or event._place is None or event._place.backend is not place.backend:
        event.synchronize()
        return
    with tape.lock:
        tape.flush_all()
        queue.wait_for(event._marker)
