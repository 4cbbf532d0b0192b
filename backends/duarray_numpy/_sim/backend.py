"""A pretend device with memory of its own, so that coherence can be tested without a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from duarray.backend import DeviceArray, DeviceInfo, Kernel, Launch, Queue, Services
from duarray_numpy._backend import Bytes, NumpyBackend
from duarray_numpy._sim.queues import SimDevice, SimQueue
from duarray_numpy._sim.routines import routine_for

POISON = 0xA5
CAPACITY = 16 << 30  # DUARRAY_MEMORY_LIMIT sets a smaller one
MAX_REMEMBERED_KERNELS = 4096


class SimBackend(NumpyBackend):
    kind = "sim"
    finds_matrix_factors = True

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._compiled: set[tuple[Any, ...]] = set()
        self._devices = [SimDevice(), SimDevice()]

    def devices(self) -> Sequence[DeviceInfo]:
        return [DeviceInfo("simulated device", CAPACITY)] * len(self._devices)

    def allocate(self, device: int, nbytes: int) -> Bytes:
        return numpy.full(nbytes, POISON, numpy.uint8)

    def outdate(self, host: Bytes) -> None:
        # A queued copy may still need it, and another thread may be reading a part of its own.
        alone = sum([not thread.daemon for thread in threading.enumerate()]) == 1
        if alone and not any(queue.jobs for device in self._devices for queue in device.queues):
            host[:] = POISON

    def default_queue(self, device: int) -> Queue:
        return self._devices[device].default

    def new_queue(self, device: int) -> Queue:
        return SimQueue(self._devices[device])

    def synchronize(self, device: int) -> None:
        self._devices[device].default.run()

    def allocate_pinned(self, nbytes: int) -> Bytes:
        return numpy.full(nbytes, POISON, numpy.uint8)

    def start_upload(self, device: int, memory: Bytes, source: Bytes) -> None:
        self._devices[device].selected.submit(lambda: numpy.copyto(memory, source))

    def start_download(self, device: int, memory: Bytes, offset: int, into: Bytes) -> None:
        part = memory[offset : offset + into.size]
        self._devices[device].selected.submit(lambda: numpy.copyto(into, part))

    def upload(self, device: int, memory: Bytes, source: Bytes) -> None:
        self._devices[device].selected.run()
        super().upload(device, memory, source)

    def download(self, device: int, memory: Bytes, offset: int, into: Bytes) -> None:
        self._devices[device].selected.run()
        super().download(device, memory, offset, into)

    def copy(self, device: int, into: Bytes, source: Bytes, start: int, stop: int) -> None:
        self.start_upload(device, into[start:stop], source[start:stop])
        self._devices[device].selected.run()

    def address(self, memory: Bytes) -> int:
        return memory.ctypes.data

    def prepare(self, device: int, kernel: Kernel) -> Launch:
        # Counted as a real device would: once for each structure, whatever the sizes.
        structure = tuple(
            [
                (type(step), step.dtype, getattr(step, "op", None), step.args)
                for step in kernel.steps
            ]
        )
        self.services.report("cache_hit" if structure in self._compiled else "compile")
        if len(self._compiled) >= MAX_REMEMBERED_KERNELS:
            self._compiled.clear()
        self._compiled.add(structure)
        launch, queue = super().prepare(device, kernel), self._devices[device].selected
        send = queue.run if queue is self._devices[device].default else queue.submit
        return lambda memories, scalars: send(lambda: launch(memories, scalars))

    def call_within_limit(
        self,
        device: int,
        name: str,
        args: Sequence[Any],
        options: Mapping[str, Any],
        reserve: Callable[[int], object],
    ) -> Any:
        if "sort" in name:  # as on a GPU, where the keys are sorted from one copy into another
            reserve(2 * _as_numpy(args[0]).nbytes)
        return self.call(device, name, args, options)

    def call(self, device: int, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        self._devices[device].selected.run()
        function = routine_for(name)
        keywords = {key: _as_numpy(value) for key, value in options.items()}
        result = function(*map(_as_numpy, args), **keywords)
        return tuple(map(_as_result, result)) if isinstance(result, tuple) else _as_result(result)


def _as_numpy(value: Any) -> Any:
    if type(value) is not DeviceArray:
        return value
    offset = value.offset if all(value.shape) else 0
    array = numpy.ndarray(value.shape, value.dtype, value.memory, offset, value.strides)
    array.flags.writeable = False
    return array


def _as_result(value: Any) -> DeviceArray:
    array = numpy.array(value, order="K")
    memory = array.ravel("K").view(numpy.uint8)
    return DeviceArray(memory, array.dtype, array.shape, array.strides)
