"""CUDA's streams and events. Ours are blocking streams, which the default one is ordered with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cupy

from duarray.backend import Marker, Queue

if TYPE_CHECKING:
    from duarray_cupy._gpu import Gpu


class CudaMarker(Marker):
    def __init__(self, gpu: Gpu, stream: Any, timed: bool) -> None:
        self._gpu = gpu
        with gpu:
            self.event = cupy.cuda.Event(disable_timing=not timed)
            self.event.record(stream)

    def is_reached(self) -> bool:
        with self._gpu:
            return bool(self.event.done)

    def wait(self) -> None:
        with self._gpu:
            self.event.synchronize()

    def milliseconds_since(self, earlier: Any) -> float:
        with self._gpu:
            return float(cupy.cuda.get_elapsed_time(earlier.event, self.event))


class CudaQueue(Queue):
    def __init__(self, gpu: Gpu, stream: Any) -> None:
        self._gpu, self.stream, self.handle = gpu, stream, stream.ptr
        self._outer: list[CudaQueue] = []
        self.workspace: Any = None

    def __enter__(self) -> None:
        with self._gpu as gpu:
            self.stream.__enter__()  # CuPy's pool keeps each stream's free memory apart
        self._outer.append(gpu.queue)
        gpu.queue, gpu.stream = self, self.handle

    def __exit__(self, *exception: object) -> None:
        gpu, outer = self._gpu, self._outer.pop()
        gpu.queue, gpu.stream = outer, outer.handle
        with gpu:
            self.stream.__exit__(None, None, None)

    def is_idle(self) -> bool:
        with self._gpu:
            return bool(self.stream.done)

    def mark(self, *, timed: bool = False) -> Marker:
        return CudaMarker(self._gpu, self.stream, timed)

    def wait_for(self, marker: Any) -> None:
        with self._gpu:
            self.stream.wait_event(marker.event)
