"""`profile()`: what ran, what was compiled and what moved, by source line."""

from __future__ import annotations

import collections
import os
from typing import final

from duarray import _events
from duarray._events import Event, Line
from duarray._namespace.placement import synchronize
from duarray._tape import record

_COLUMNS = {
    "kernel": "kernels",
    "compile": "compiles",
    "to_device": "bytes to device",
    "to_host": "bytes to host",
}


@final
class profile:  # noqa: N801 - used like a function
    """Counts the work within a `with` block. Entering and leaving it both synchronize."""

    __module__ = "duarray"

    def __init__(self) -> None:
        self.fallbacks: dict[str, int] = {}
        self._totals: collections.Counter[str] = collections.Counter()
        self._lines: dict[Line, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )
        self._reasons: dict[Line, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )

    def __enter__(self) -> profile:
        synchronize()
        _events.listeners.append(self._note)
        record.error_modes()  # closes the operators' shortcuts, which record no source line
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            synchronize()
        finally:
            _events.listeners.remove(self._note)

    def _note(self, event: Event) -> None:
        self._totals[event.kind] += event.amount
        self._lines[event.line][event.kind] += event.amount
        if event.kind == "fallback":
            name = event.name.partition(":")[0].removeprefix("ndarray.")
            self.fallbacks[name] = self.fallbacks.get(name, 0) + 1
            self._reasons[event.line][event.name] += 1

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

    def __str__(self) -> str:
        rows = [["line", *_COLUMNS.values(), "fallbacks"]]
        for line, counts in sorted(self._lines.items()):
            reasons = "; ".join([f"{n} x {why}" for why, n in self._reasons.get(line, {}).items()])
            label = f"{os.path.basename(line[0])}:{line[1]}"
            rows.append([label, *[f"{counts[kind]:,}" for kind in _COLUMNS], reasons])
        totals = [f"{self._totals[kind]:,}" for kind in _COLUMNS]
        rows.append(["total", *totals, str(self._totals["fallback"])])
        widths = [max(len(row[column]) for row in rows) for column in range(len(_COLUMNS) + 1)]
        return "\n".join(
            "  ".join(
                [row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]]
            ).rstrip()
            for row in rows
        )
