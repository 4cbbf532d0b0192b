"""Turns a profile's events into times, as the devices finish them, and saves them as a trace."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
from typing import Any, NamedTuple

from duarray._events import Event, Line, Timing
from duarray._memory import devices
from duarray._memory.devices import Accelerator
from duarray.backend import Marker

MAX_SLICES = 200_000
"""The trace holds the first so many events. The tables count them all."""
MAX_UNSETTLED = 256

Key = tuple[Line, str, str]
"""An event's line, kind and name."""


class _Slice(NamedTuple):
    event: Event
    track: tuple[str, str]  # the device, and the stream or thread
    start: float
    seconds: float


class Timeline:
    def __init__(self) -> None:
        self.seconds: dict[Key, float] = collections.defaultdict(float)
        self._began = time.perf_counter()
        self._slices: list[_Slice] = []
        self._unsettled: collections.deque[Event] = collections.deque()
        self._clocks: dict[Accelerator, tuple[Marker, float]] = {}

    def add(self, event: Event) -> None:
        now = time.perf_counter()
        timing = event.timing or Timing(now, now, 0.0)
        if timing.markers is None:
            track = "host", threading.current_thread().name
            self._keep(_Slice(event, track, timing.start, timing.end - timing.start), timing.own)
        else:
            self._unsettled.append(event)
            if len(self._unsettled) > MAX_UNSETTLED:
                self.settle(wait=False)

    def settle(self, *, wait: bool) -> None:
        """Read the times of the work that the devices have finished, or wait for all of it."""
        while self._unsettled:
            event = self._unsettled.popleft()
            assert event.timing and event.timing.place and event.timing.markers
            place, (first, last) = event.timing.place, event.timing.markers
            with contextlib.suppress(RuntimeError):  # a lost device's work has no time
                if not wait and not last.is_reached():
                    self._unsettled.appendleft(event)
                    return
                last.wait()
                marker, then = self._clock(place)
                start = then + first.milliseconds_since(marker) / 1000
                seconds = last.milliseconds_since(first) / 1000
                track = place.name, f"stream {event.timing.queue:#x}"
                self._keep(_Slice(event, track, start, seconds), seconds)

    def _clock(self, place: Accelerator) -> tuple[Marker, float]:
        """One moment, as the device and as the host know it."""
        if place not in self._clocks:
            marker = place.default_queue.mark(timed=True)
            marker.wait()
            self._clocks[place] = marker, time.perf_counter()
        return self._clocks[place]

    def _keep(self, piece: _Slice, cost: float) -> None:
        event = piece.event
        self.seconds[event.line, event.kind, event.name] += cost
        if len(self._slices) < MAX_SLICES:
            self._slices.append(piece._replace(event=event._replace(timing=None)))

    def abandon(self) -> None:
        """After a fork, when the markers may be neither read nor freed."""
        devices.inherited.append(self._unsettled)
        self._unsettled = collections.deque()

    def save(self, path: str | os.PathLike[str]) -> None:
        import json  # rarely needed

        processes: dict[str, int] = {}
        threads: dict[tuple[str, str], int] = {}
        records: list[dict[str, Any]] = []
        for event, track, start, seconds in self._slices[:]:
            details: dict[str, Any] = {"line": f"{event.line[0]}:{event.line[1]}"}
            if event.kind.startswith("to_"):
                details["bytes"] = event.amount
            if event.kind == "to_host" and event.name:
                details["for"], event = event.name, event._replace(name="")
            records.append(
                {
                    "name": event.name or event.kind.replace("_", " "),
                    "cat": event.kind,
                    "ph": "X",
                    "ts": round(1e6 * max(start - self._began, 0), 3),
                    "dur": round(1e6 * seconds, 3),
                    "pid": processes.setdefault(track[0], len(processes) + 1),
                    "tid": threads.setdefault(track, len(threads) + 1),
                    "args": details,
                }
            )
        for (device, queue), number in threads.items():
            label = {"ph": "M", "pid": processes[device], "tid": number}
            records.append({**label, "name": "process_name", "args": {"name": device}})
            records.append({**label, "name": "thread_name", "args": {"name": queue}})
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": records, "displayTimeUnit": "ms"}, file)
