"""Streams and events as a backend sees them. These defaults suit one that works synchronously."""

from __future__ import annotations

import time
from typing import Any


class Marker:
    """A point in a queue's work."""

    def __init__(self) -> None:
        self.time = time.perf_counter()

    def is_reached(self) -> bool:
        return True

    def wait(self) -> None:
        """Return once the work before it has finished."""

    def milliseconds_since(self, earlier: Any) -> float:
        """Both markers are timed, and have been reached."""
        return float(1000 * (self.time - earlier.time))


class Queue:
    """Work on one device that takes effect in order.

    Within `with queue:`, the backend's allocations, copies and routines go to it, and so do all
    launches of the kernels prepared there. Freed memory may be reused at once, but only by the
    queue that allocated it. The default queue waits for all earlier work of the others, and they
    for its; duarray orders the others among themselves.
    """

    handle = 0
    """What the device's own API calls it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def is_idle(self) -> bool:
        return True

    def mark(self, *, timed: bool = False) -> Marker:
        """The point after all that has been queued so far."""
        return Marker()

    def wait_for(self, marker: Any) -> None:
        """Hold back later work, but not the caller, until a marker of this backend is reached."""
