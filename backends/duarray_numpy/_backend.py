"""The host as a backend: its memory is NumPy arrays of bytes."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import numpy
from numpy.typing import NDArray

from duarray.backend import Backend, DeviceInfo, Kernel, Launch, prepare_on_host

Bytes = NDArray[numpy.uint8]


class NumpyBackend(Backend):
    kind = "cpu"

    def devices(self) -> Sequence[DeviceInfo]:
        return [DeviceInfo("host", sys.maxsize)]

    def allocate(self, device: int, nbytes: int) -> Bytes:
        return numpy.empty(nbytes, numpy.uint8)

    def upload(self, device: int, memory: Bytes, source: Bytes) -> None:
        memory[:] = source

    def download(self, device: int, memory: Bytes, offset: int, into: Bytes) -> None:
        into[:] = memory[offset : offset + into.size]

    def prepare(self, device: int, kernel: Kernel) -> Launch:
        return prepare_on_host(kernel)
