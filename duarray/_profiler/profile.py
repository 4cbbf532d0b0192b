"""`profile()`: what ran, what was compiled and what moved, by source line."""

from __future__ import annotations

import collections
import os
import re
import threading
import time
from collections.abc import Mapping
from typing import final

from duarray import _events
from duarray._devices.transfers import synchronize
from duarray._events import Event, Line
from duarray._native import core
from duarray._profiler.timeline import Key, Timeline

_COLUMNS = {
    "kernel": "kernels",
    "compile": "compiles",
    "to_device": "bytes to device",
    "to_host": "bytes to host",
}
_SHAPE = re.compile(r" over \(.*\)")
_TIMES = {
    "kernel ms": ("kernel",),
    "compile ms": ("compile",),
    "copy ms": ("to_device", "to_host"),
    "fallback ms": ("fallback",),
}


@final
class profile:  # noqa: N801 - used like a function
    """Counts and times the work within a `with` block. Entering and leaving it both synchronize."""

    __module__ = "duarray"

    def __init__(self) -> None:
        self.fallbacks: dict[str, int] = {}
        self.cache_misses: dict[str, int] = {}
        self._began = self._ended = 0.0
        self._totals: collections.Counter[str] = collections.Counter()
        self._counts: collections.Counter[Key] = collections.Counter()
        self._timeline, self._lock, self._process = Timeline(), threading.RLock(), os.getpid()

    def __enter__(self) -> profile:
        synchronize()
        _events.listeners.append(self._note)
        self._misses_before = _misses()
        self._began, self._ended = time.perf_counter() - self.seconds, 0.0
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            synchronize()
        finally:
            _events.listeners.remove(self._note)
            self._ended = time.perf_counter()
            misses = collections.Counter(self.cache_misses) + (_misses() - self._misses_before)
            self.cache_misses = dict(misses.most_common())
        self._settle()

    def _note(self, event: Event) -> None:
        if os.getpid() != self._process:  # forked: the lock and the markers are the parent's
            self._lock, self._process = threading.RLock(), os.getpid()
            self._timeline.abandon()
        with self._lock:
            self._totals[event.kind] += event.amount
            if event.kind == "fallback":
                name = event.name.partition(":")[0].removeprefix("ndarray.")
                self.fallbacks[name] = self.fallbacks.get(name, 0) + 1
            if event.kind != "cache_hit":
                self._counts[event.line, event.kind, event.name] += event.amount
                self._timeline.add(event)

    def _settle(self) -> None:
        if os.getpid() == self._process:
            with self._lock:
                self._timeline.settle(wait=True)

    @property
    def seconds(self) -> float:
        """The time that has passed within the block."""
        return (self._ended or time.perf_counter()) - self._began if self._began else 0.0

    @property
    def kernels(self) -> int:
        """Fused kernels, on the host or a device, and calls of a device's library."""
        return self._totals["kernel"]

    @property
    def compiles(self) -> int:
        return self._totals["compile"]

    @property
    def cache_hits(self) -> int:
        """Device kernels that were found already compiled, in this process or on disk."""
        return self._totals["cache_hit"]

    @property
    def bytes_to_device(self) -> int:
        return self._totals["to_device"]

    @property
    def bytes_to_host(self) -> int:
        return self._totals["to_host"]

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Save the timeline as JSON, for Perfetto or chrome://tracing."""
        self._settle()
        self._timeline.save(path)

    def __str__(self) -> str:
        self._settle()
        seconds, counts = self._timeline.seconds.copy(), self._counts.copy()
        by_line: dict[Line, list[Key]] = collections.defaultdict(list)
        for key in sorted(counts, key=lambda key: -seconds[key]):
            by_line[key[0]].append(key)

        def row(label: str, keys: list[Key], fallbacks: str) -> list[str]:
            times = [sum(seconds[k] for k in keys if k[1] in kinds) for kinds in _TIMES.values()]
            amounts = [f"{sum(counts[k] for k in keys if k[1] == kind):,}" for kind in _COLUMNS]
            return [label, *map(_milliseconds, [sum(times), *times]), *amounts, fallbacks]

        lines = [["line", "ms", *_TIMES, *_COLUMNS.values(), "fallbacks"]]
        for line in sorted(by_line, key=lambda line: -sum(seconds[k] for k in by_line[line])):
            reasons = [f"{counts[k]} x {k[2]}" for k in by_line[line] if k[1] == "fallback"]
            reasons += [f"download for {k[2]}" for k in by_line[line] if k[1] == "to_host" and k[2]]
            lines.append(row(_label(line), by_line[line], "; ".join(reasons)))
        lines.append(row("total", list(counts), str(self._totals["fallback"])))
        unseen, blanks = max(self.seconds - sum(seconds.values()), 0), [""] * (len(lines[0]) - 2)
        lines.append(["not seen", _milliseconds(unseen), *blanks])
        lines.append(["elapsed", _milliseconds(self.seconds), *blanks])
        kernels = [["line", "ms", "calls", "kernel"], *_kernel_rows(counts, seconds)]
        misses = [[name, f"{count:,}", ""] for name, count in self.cache_misses.items()]
        tables = lines, kernels, [["cache", "misses", ""], *misses]
        return "\n\n".join([_aligned(rows) for rows in tables if len(rows) > 1])


def _misses() -> collections.Counter[str]:
    return collections.Counter({name: cache.misses for name, cache in core.caches.items()})


def _kernel_rows(counts: Mapping[Key, int], seconds: Mapping[Key, float]) -> list[list[str]]:
    """A loop whose shapes change at every iteration still gets one row for each of its kernels."""
    alike: dict[tuple[Line, str], list[Key]] = collections.defaultdict(list)
    for key in counts:
        if key[1] == "kernel":
            alike[key[0], _SHAPE.sub("", key[2])].append(key)
    rows = []
    for keys in sorted(alike.values(), key=lambda keys: -sum(map(seconds.__getitem__, keys))):
        line, _, name = keys[0]
        if len(keys) > 1:
            name = _SHAPE.sub(f" over {len(keys)} shapes", name)
        taken, calls = sum(seconds[k] for k in keys), sum(counts[k] for k in keys)
        rows.append([_label(line), _milliseconds(taken), f"{calls:,}", name])
    return rows


def _label(line: Line) -> str:
    return f"{os.path.basename(line[0])}:{line[1]}"


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.3f}"


def _aligned(rows: list[list[str]]) -> str:
    """Text in the first and the last column, and numbers between them."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), last]).rstrip()
        for first, *numbers, last in rows
    )
