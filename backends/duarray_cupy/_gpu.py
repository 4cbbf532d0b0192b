"""One GPU: its properties, its loaded kernels and its workspace."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from typing import Any

import cupy
from cupy.cuda import driver, runtime

from duarray.backend import DeviceInfo, Services
from duarray_cupy import _compiler
from duarray_cupy._geometry import COUNTER_BYTES, PARTIAL_BYTES
from duarray_cupy._transfers import Transfers

MAX_LOADED_KERNELS = 2048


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

    def __init__(self, index: int, services: Services) -> None:
        properties = runtime.getDeviceProperties(index)
        self.index, self.services = index, services
        self.info = DeviceInfo(properties["name"].decode(), properties["totalGlobalMem"])
        self.architecture = 10 * properties["major"] + properties["minor"]
        self.resident_threads = (
            properties["multiProcessorCount"] * properties["maxThreadsPerMultiProcessor"]
        )
        self.transfers = Transfers(index, services)
        self._functions: OrderedDict[str, Function] = OrderedDict()
        self._thread = _Thread()

    def __enter__(self) -> Gpu:
        thread, previous = self._thread, runtime.getDevice()
        thread.previous.append(previous)
        if previous != self.index or not thread.has_context:
            runtime.setDevice(self.index)
            if not thread.has_context:
                runtime.free(0)  # binds the context, which the driver's calls need
                thread.has_context = True
        return self

    def __exit__(self, *exception: object) -> None:
        previous = self._thread.previous.pop()
        if previous != self.index:
            runtime.setDevice(previous)

    def function(self, source: str, name: str) -> Function:
        function = self._functions.get(source)
        if function is None:
            binary = _compiler.build(source, self.architecture, self.services)
            function = self._functions[source] = Function(binary, name)
            if len(self._functions) > MAX_LOADED_KERNELS:
                self._functions.popitem(last=False)
        else:
            self._functions.move_to_end(source)
            self.services.report("cache_hit")
        return function

    @functools.cached_property
    def workspace(self) -> Any:
        """Where the blocks of a split reduction meet: counters, which stay zero, then partials."""
        memory = cupy.cuda.alloc(COUNTER_BYTES + PARTIAL_BYTES)
        runtime.memset(memory.ptr, 0, COUNTER_BYTES)
        return memory
