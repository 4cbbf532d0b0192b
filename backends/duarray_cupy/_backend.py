"""The backend protocol on top of CuPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cupy
import numpy
from cupy.cuda import nvtx, runtime
from numpy.typing import NDArray

from duarray.backend import (
    Backend,
    DeviceArray,
    DeviceInfo,
    Kernel,
    Launch,
    OpenLaunch,
    Queue,
    Services,
)
from duarray_cupy import _allocators, _errors, _exchange, _launch, _routines
from duarray_cupy._gpu import Gpu
from duarray_cupy._queues import CudaQueue
from duarray_cupy._routines import matmul, user_kernels

FLOAT64_ATTRIBUTES = 13, 87  # CUDA's numbers for the clock, and for float32's speed over float64's
FLOAT32_LANES = 128  # of one multiprocessor


class CupyBackend(Backend):
    kind = "cuda"
    compile_cost = 100_000_000
    finds_matrix_factors = takes_numbers = True

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._allocate = cupy.cuda.alloc
        self._gpus = [Gpu(index, self) for index in range(runtime.getDeviceCount())]
        self.allocate(0, 1)  # creates the context, so that a card we cannot use is known now

    def devices(self) -> Sequence[DeviceInfo]:
        return [gpu.info for gpu in self._gpus]

    def allocate(self, device: int, nbytes: int) -> Any:
        return self._gpus[device].attempt(self._allocate, nbytes)

    def upload(self, device: int, memory: Any, source: NDArray[numpy.uint8]) -> None:
        with self._gpus[device] as gpu:
            gpu.transfers.upload(memory.ptr, source, gpu.queue.stream)

    def download(self, device: int, memory: Any, offset: int, into: NDArray[numpy.uint8]) -> None:
        gpu = self._gpus[device]
        gpu.attempt(gpu.transfers.download, memory.ptr + offset, into, gpu.queue.stream)

    def prepare(self, device: int, kernel: Kernel) -> Launch:
        return self.prepare_open(device, kernel)[0]  # plain integers leave none open

    def prepare_open(self, device: int, kernel: Kernel) -> tuple[OpenLaunch, Sequence[int]]:
        try:
            with self._gpus[device] as gpu:
                factors = kernel.matrix_factors
                by_cublas = matmul.prepare(gpu, kernel, *factors) if factors else None
                return by_cublas or _launch.prepare(gpu, kernel)
        except RuntimeError as error:
            _errors.translate(error)
            raise

    def call(self, device: int, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        try:
            with self._gpus[device] as gpu, gpu.queue.stream:
                if self._allocate is cupy.cuda.alloc:
                    return _routines.call(gpu, name, args, options)
                with cupy.cuda.using_allocator(self._allocate):
                    return _routines.call(gpu, name, args, options)
        except RuntimeError as error:
            _errors.translate(error, may_decline=name not in user_kernels.NAMES)
            raise

    def call_within_limit(
        self,
        device: int,
        name: str,
        args: Sequence[Any],
        options: Mapping[str, Any],
        reserve: Callable[[int], object],
    ) -> Any:
        usual = self._allocate
        source = cupy.cuda.get_allocator() if usual is cupy.cuda.alloc else usual
        self._allocate = meter = _allocators.Metered(source, reserve, name)
        try:
            return self.call(device, name, args, options)
        except (MemoryError, RuntimeError) as error:
            raise meter.refusal or error from None  # a library may report it in its own words
        finally:
            self._allocate = usual
            meter.close()
            if name.startswith(("fft", "scipy.fft")):
                with self._gpus[device]:
                    cupy.fft.config.get_plan_cache().clear()  # each plan keeps its workspace

    def float64_rate(self, device: int) -> float:
        kilohertz, slowdown = (runtime.deviceGetAttribute(n, device) for n in FLOAT64_ATTRIBUTES)
        lanes = FLOAT32_LANES * self._gpus[device].info.multi_processor_count
        return float(1e3 * kilohertz * lanes / slowdown)

    def synchronize(self, device: int) -> None:
        self._gpus[device].attempt(runtime.deviceSynchronize)

    def open_range(self, label: str) -> None:
        if nvtx.available:
            nvtx.RangePush(label.encode(errors="replace").decode())

    def close_range(self) -> None:
        if nvtx.available:
            nvtx.RangePop()

    def default_queue(self, device: int) -> Queue:
        return self._gpus[device].default_queue

    def new_queue(self, device: int) -> Queue:
        with self._gpus[device] as gpu:
            return CudaQueue(gpu, cupy.cuda.Stream())

    def allocate_pinned(self, nbytes: int) -> NDArray[numpy.uint8]:
        try:
            return numpy.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), numpy.uint8, nbytes)
        except runtime.CUDARuntimeError as error:
            raise MemoryError(f"Unable to page-lock {nbytes} bytes: {error}") from None

    def _start_copy(self, device: int, to: int, source: int, nbytes: int) -> None:
        with self._gpus[device] as gpu:
            runtime.memcpyAsync(to, source, nbytes, runtime.memcpyDefault, gpu.stream)

    def start_upload(self, device: int, memory: Any, source: NDArray[numpy.uint8]) -> None:
        self._start_copy(device, memory.ptr, source.ctypes.data, source.size)

    def start_download(
        self, device: int, memory: Any, offset: int, into: NDArray[numpy.uint8]
    ) -> None:
        self._start_copy(device, into.ctypes.data, memory.ptr + offset, into.size)

    def copy(self, device: int, into: Any, source: Any, start: int, stop: int) -> None:
        self._start_copy(device, into.ptr + start, source.ptr + start, stop - start)

    def spare_memory(self, device: int) -> tuple[int, int]:
        with self._gpus[device]:
            return runtime.memGetInfo()[0], cupy.get_default_memory_pool().free_bytes()

    def release_cache(self, device: int) -> None:
        with self._gpus[device]:
            cupy.fft.config.get_plan_cache().clear()
            cupy.get_default_memory_pool().free_all_blocks()
            cupy.get_default_pinned_memory_pool().free_all_blocks()

    def set_allocator(self, allocator: Callable[[int], Any] | None) -> None:
        self._allocate = cupy.cuda.alloc if allocator is None else _allocators.checked(allocator)

    def _allocate_beside_cupy(self, device: int, nbytes: int) -> Any:
        """The pool serves CuPy's current stream, which a program that shares arrays may set."""
        with self._gpus[device] as gpu, gpu.queue.stream:
            return self._allocate(nbytes)

    def lend(self, device: int, array: DeviceArray, owner: object) -> Any:
        self.allocate = self._allocate_beside_cupy  # type: ignore[method-assign]
        with self._gpus[device]:
            return _exchange.Lent(device, array, owner)

    def borrow(self, source: Any) -> tuple[int, DeviceArray, bool]:
        self.allocate = self._allocate_beside_cupy  # type: ignore[method-assign]
        return _exchange.borrow(source)

    def address(self, memory: Any) -> int:
        return int(memory.ptr)
