"""A device that runs nothing, for looking at plans and for timing the engine by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray.backend import Backend, DeviceInfo, Kernel, Launch, OpenLaunch

CAPACITY = 1 << 50


class NullBackend(Backend):
    """Every value that is read from it is zero. Library routines are left to the host."""

    kind = "null"
    takes_numbers = finds_matrix_factors = True

    launches: list[Kernel] | None = None
    """Set this before any work, and each kernel that is launched is appended to it."""

    def devices(self) -> Sequence[DeviceInfo]:
        return [DeviceInfo("null device", CAPACITY)]

    def allocate(self, device: int, nbytes: int) -> None:
        return None

    def upload(self, device: int, memory: None, source: NDArray[numpy.uint8]) -> None:
        pass

    def download(self, device: int, memory: None, offset: int, into: NDArray[numpy.uint8]) -> None:
        into[:] = 0

    def prepare(self, device: int, kernel: Kernel) -> Launch:
        launch, numbers = self.prepare_open(device, kernel)
        return lambda memories, scalars: launch(memories, scalars, numbers)

    def prepare_open(self, device: int, kernel: Kernel) -> tuple[OpenLaunch, Sequence[int]]:
        launches, numbers = self.launches, kernel.numbers
        if launches is None:
            return _do_nothing, ()
        blank = kernel.with_numbers([0] * len(numbers))
        return lambda memories, scalars, given: launches.append(blank.with_numbers(given)), numbers


def _do_nothing(memories: Sequence[Any], scalars: Sequence[Any], numbers: object = None) -> None:
    pass
