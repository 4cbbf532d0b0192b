"""Clocks for the benchmarks."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable


def median_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """After one warm-up call. `work` must finish what it starts."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def copy_bandwidth() -> float:
    """Bytes read plus bytes written each second by the GPU's own memory copy."""
    import cupy

    nbytes, copies = 1 << 30, 10
    source, target = cupy.random.random(nbytes // 8), cupy.empty(nbytes // 8)

    def copy() -> None:
        for _ in range(copies):
            target.data.copy_from_device_async(source.data, nbytes)
        cupy.cuda.runtime.deviceSynchronize()

    return 2 * nbytes * copies / median_seconds(copy)
