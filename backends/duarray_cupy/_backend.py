"""The backend protocol on top of CuPy. All work goes to CUDA's default stream."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import cupy
import numpy
from cupy.cuda import runtime
from numpy.typing import NDArray

from duarray.backend import Backend, DeviceInfo, Kernel, Launch, Services
from duarray_cupy import _routines
from duarray_cupy._gpu import Gpu
from duarray_cupy._launch import KernelLaunch


class CupyBackend(Backend):
    kind = "cuda"
    compile_cost = 100_000_000

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._gpus = [Gpu(index, services) for index in range(runtime.getDeviceCount())]
        self.allocate(0, 1)  # creates the context, so that a card we cannot use is known now

    def devices(self) -> Sequence[DeviceInfo]:
        return [gpu.info for gpu in self._gpus]

    def allocate(self, device: int, nbytes: int) -> Any:
        with self._gpus[device]:
            return cupy.cuda.alloc(nbytes)

    def upload(self, device: int, memory: Any, source: NDArray[numpy.uint8]) -> None:
        with self._gpus[device] as gpu:
            gpu.transfers.upload(memory.ptr, source)

    def download(self, device: int, memory: Any, offset: int, into: NDArray[numpy.uint8]) -> None:
        with self._gpus[device] as gpu:
            gpu.transfers.download(memory.ptr + offset, into)

    def prepare(self, device: int, kernel: Kernel) -> Launch:
        with self._gpus[device] as gpu:
            return KernelLaunch(gpu, kernel)

    def call(self, device: int, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        with self._gpus[device] as gpu, cupy.cuda.Stream.null:
            return _routines.call(gpu, name, args, options)

    def synchronize(self, device: int) -> None:
        with self._gpus[device]:
            runtime.deviceSynchronize()
