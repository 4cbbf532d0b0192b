"""A pretend device with memory of its own, so that coherence can be tested without a GPU."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray.backend import DeviceArray, DeviceInfo, Kernel, Launch, Services
from duarray_numpy._backend import Bytes, NumpyBackend
from duarray_numpy._routines import ROUTINES

POISON = 0xA5
CAPACITY = 16 << 30  # DUARRAY_MEMORY_LIMIT sets a smaller one
MAX_REMEMBERED_KERNELS = 4096


class SimBackend(NumpyBackend):
    kind = "sim"

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._compiled: set[tuple[Any, ...]] = set()

    def devices(self) -> Sequence[DeviceInfo]:
        return [DeviceInfo("simulated device", CAPACITY)] * 2

    def allocate(self, device: int, nbytes: int) -> Bytes:
        return numpy.full(nbytes, POISON, numpy.uint8)

    def outdate(self, host: Bytes) -> None:
        host[:] = POISON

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
        return super().prepare(device, kernel)

    def call(self, device: int, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        function: Any = ROUTINES.get(name) or functools.reduce(getattr, name.split("."), numpy)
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
