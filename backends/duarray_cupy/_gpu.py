"""One GPU: its properties, its loaded kernels and its workspace."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import cupy
from cupy.cuda import driver, runtime

from duarray.backend import Backend, DeclinedError, DeviceInfo, DeviceLostError, later_kernels
from duarray_cupy import _compiler, _driver, _errors
from duarray_cupy._codegen.geometry import COUNTER_BYTES, PARTIAL_BYTES
from duarray_cupy._codegen.source import generate
from duarray_cupy._queues import CudaQueue
from duarray_cupy._transfers import Transfers

MAX_LOADED_KERNELS = 2048
NOT_COMPILED = "it failed to compile"

Result = TypeVar("Result")


class Function:
    """A loaded kernel. Its module is unloaded when the last plan that uses it goes."""

    def __init__(self, binary: bytes, name: str) -> None:
        self._module = cupy.cuda.function.Module()
        self._module.load(binary)
        self.handle: int = driver.moduleGetFunction(self._module.ptr, name)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.previous: list[int] = []
        self.has_context = False


class Gpu:
    """As a context manager, makes this GPU current without disturbing the user's own choice."""

    def __init__(self, index: int, backend: Backend) -> None:
        properties = runtime.getDeviceProperties(index)
        self.index, self._backend, self.services = index, backend, backend.services
        self.info = DeviceInfo(
            properties["name"].decode(),
            properties["totalGlobalMem"],
            properties["multiProcessorCount"],
            properties["warpSize"],
            (properties["major"], properties["minor"]),
        )
        self.architecture = 10 * properties["major"] + properties["minor"]
        self.resident_threads = (
            properties["multiProcessorCount"] * properties["maxThreadsPerMultiProcessor"]
        )
        self.transfers = Transfers(index, self.services)
        self.default_queue = self.queue = CudaQueue(self, cupy.cuda.Stream.null)
        self.stream = 0  # the handle of `queue`, which is where work goes now
        self._functions: OrderedDict[str, Function] = OrderedDict()
        self._broken: set[str] = set()  # sources that are not worth compiling again
        self._thread = _Thread()
        self.launch_entry = _driver.launch_entry()
        self.is_alone = runtime.getDeviceCount() == 1

    def __enter__(self) -> Gpu:
        thread, previous = self._thread, runtime.getDevice()
        thread.previous.append(previous)
        if previous != self.index or not thread.has_context:
            runtime.setDevice(self.index)
            if not thread.has_context:
                runtime.free(0)  # binds the context, which the driver's calls need
                thread.has_context = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        previous = self._thread.previous.pop()
        try:
            if error is not None:
                self._check_context(error)
        finally:
            if previous != self.index:
                runtime.setDevice(previous)

    def attempt(self, call: Callable[..., Result], *args: Any) -> Result:
        """A call within `with self`, which is skipped where it can only matter after an error.

        The call must do nothing if it fails.
        """
        if self.is_alone and self._thread.has_context:
            try:
                return call(*args)
            except RuntimeError:
                pass
        with self:
            return call(*args)

    def _check_context(self, error: BaseException) -> None:
        """A kernel's fault shows in some later call, and then in all: only that tells it apart."""
        if isinstance(error, RuntimeError) and not isinstance(error, DeviceLostError):
            try:
                runtime.deviceSynchronize()
            except runtime.CUDARuntimeError as cause:
                raise self.services.lose(self._backend, str(cause)) from error

    def _later_sources(self) -> list[str]:
        kernels = [kernel for kernel in later_kernels() if not kernel.matrix_factors]
        sources = [generate(kernel, self.resident_threads).text for kernel in kernels]
        return [source for source in sources if source not in self._functions]

    def function(self, source: str, name: str) -> Function:
        """The loaded kernel, or `DeclinedError` if it does not compile."""
        function = self._functions.get(source)
        if function is None:
            function = self._functions[source] = self._load(source, name)
            if len(self._functions) > MAX_LOADED_KERNELS:
                self._functions.popitem(last=False)
        else:
            self._functions.move_to_end(source)
            self.services.report("cache_hit")
        return function

    def _load(self, source: str, name: str) -> Function:
        if source in self._broken:
            raise DeclinedError(NOT_COMPILED)
        try:
            binary = _compiler.build(source, self.architecture, self.services, self._later_sources)
            return Function(binary, name)
        except (_compiler.CompileError, driver.CUDADriverError) as error:
            if isinstance(error, driver.CUDADriverError):
                if _errors.is_shortage(error):
                    raise  # it may load once there is room
                self._check_context(error)
            if len(self._broken) >= MAX_LOADED_KERNELS:
                self._broken.clear()
            self._broken.add(source)
            raise self.failed_to_compile(error) from error

    def failed_to_compile(self, error: Exception) -> DeclinedError:
        self.services.warn(f"A kernel failed to compile, so it runs on the host: {error}")
        return DeclinedError(NOT_COMPILED)

    def check(self, status: int) -> None:
        if status:
            raise driver.CUDADriverError(status)

    @property
    def launch_kernel(self) -> Any:
        """The driver's call. Routines take it from here, so that they can run without a GPU."""
        return driver.launchKernel

    @property
    def workspace(self) -> Any:
        """Where the blocks of a split reduction meet: counters, which stay zero, then partials."""
        memory = self.queue.workspace  # one for each stream, since their kernels overlap
        if memory is None:
            memory = self.queue.workspace = cupy.cuda.alloc(COUNTER_BYTES + PARTIAL_BYTES)
            runtime.memsetAsync(memory.ptr, 0, COUNTER_BYTES, self.stream)
        return memory
