"""A device that runs nothing, for looking at plans and for timing the engine by itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray.backend import Backend, DeviceInfo, Kernel, Launch, Services

CAPACITY = 1 << 50


class NullBackend(Backend):
    """Every value that is read from it is zero. Library routines are left to the host."""

    kind = "null"
    can_shift = finds_matrix_factors = True

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.launches: Counter[Kernel] = Counter()

    def devices(self) -> Sequence[DeviceInfo]:
        return [DeviceInfo("null device", CAPACITY)]

    def allocate(self, device: int, nbytes: int) -> None:
        return None

    def upload(self, device: int, memory: None, source: NDArray[numpy.uint8]) -> None:
        pass

    def download(self, device: int, memory: None, offset: int, into: NDArray[numpy.uint8]) -> None:
        into[:] = 0

    def prepare(self, device: int, kernel: Kernel) -> Launch:
        def launch(memories: Sequence[Any], scalars: Sequence[Any]) -> None:
            self.launches[kernel] += 1

        return launch

    def shifted(self, launch: Launch, shifts: Sequence[int]) -> Launch:
        return launch
