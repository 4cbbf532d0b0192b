"""The simulated device's streams. Their work runs as late as it may, so a missing wait shows."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from duarray.backend import Marker, Queue

MAX_QUEUED = 1024

_lock = threading.RLock()


class SimMarker(Marker):
    def __init__(self, queue: SimQueue) -> None:
        self._queue, self._reached = queue, False

    def reach(self) -> None:
        self.time, self._reached = time.perf_counter(), True

    def is_reached(self) -> bool:
        if not self._reached:
            self._queue.step()  # a program that polls must get there in the end
        return self._reached

    def wait(self) -> None:
        with _lock:
            while not self._reached and self._queue.step():
                pass


class SimQueue(Queue):
    def __init__(self, device: SimDevice) -> None:
        self._device, self.handle = device, len(device.queues)
        self.jobs: deque[Callable[[], None]] = deque()
        self._outer: list[SimQueue] = []
        device.queues.append(self)

    def __enter__(self) -> None:
        self._outer.append(self._device.selected)
        self._device.selected = self

    def __exit__(self, *exception: object) -> None:
        self._device.selected = self._outer.pop()

    def mark(self, *, timed: bool = False) -> Marker:
        marker = SimMarker(self)
        self.submit(marker.reach)
        if len(self.jobs) == 1:
            self.step()
        return marker

    def wait_for(self, marker: Any) -> None:
        self.submit(marker.wait)

    def submit(self, job: Callable[[], None]) -> None:
        default, *others = self._device.queues
        with _lock:
            for queue in others if self is default else [default]:
                queue.finish()
            self.jobs.append(job)
            if len(self.jobs) > MAX_QUEUED:
                self.step()

    def run(self, job: Callable[[], None] = lambda: None) -> None:
        """Submit a job, and wait for it."""
        with _lock:
            self.submit(job)
            self.finish()

    def step(self) -> bool:
        with _lock:
            if not self.jobs:
                return False
            self.jobs.popleft()()
            return True

    def finish(self) -> None:
        while self.step():
            pass

    def is_idle(self) -> bool:
        return not self.step()  # a program that polls must get there in the end


class SimDevice:
    def __init__(self) -> None:
        self.queues: list[SimQueue] = []
        self.default = self.selected = SimQueue(self)
