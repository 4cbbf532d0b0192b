"""Copies between host and device. Large ones pass through pinned blocks on several threads."""

from __future__ import annotations

from collections.abc import Callable

import cupy
import numpy
from cupy.cuda import runtime
from numpy.typing import NDArray

from duarray.backend import Services

Bytes = NDArray[numpy.uint8]

BLOCK_BYTES = 4 << 20
MIN_STAGED_BYTES = 2 * BLOCK_BYTES


class _Block:
    """Page-locked memory, and the event after which the device is done with it."""

    def __init__(self) -> None:
        self._pinned = cupy.cuda.alloc_pinned_memory(BLOCK_BYTES)
        self.address: int = self._pinned.ptr
        self.data = numpy.frombuffer(self._pinned, numpy.uint8, BLOCK_BYTES)
        self.idle = cupy.cuda.Event(disable_timing=True)

    def copy(self, to: int, source: int, nbytes: int, direction: int) -> None:
        runtime.memcpyAsync(to, source, nbytes, direction, 0)
        self.idle.record(cupy.cuda.Stream.null)


class Transfers:
    def __init__(self, device: int, services: Services) -> None:
        self._device, self._services = device, services
        self._blocks: list[_Block] = []

    def upload(self, address: int, source: Bytes) -> None:
        def send(block: _Block, start: int, part: Bytes) -> None:
            block.idle.synchronize()
            block.data[: part.size] = part
            block.copy(address + start, block.address, part.size, runtime.memcpyHostToDevice)

        if source.size >= MIN_STAGED_BYTES:
            self._in_blocks(source, send)
        elif source.size:
            runtime.memcpy(address, source.ctypes.data, source.size, runtime.memcpyHostToDevice)

    def download(self, address: int, into: Bytes) -> None:
        def receive(block: _Block, start: int, part: Bytes) -> None:
            block.copy(block.address, address + start, part.size, runtime.memcpyDeviceToHost)
            block.idle.synchronize()
            part[:] = block.data[: part.size]

        if into.size >= MIN_STAGED_BYTES:
            self._in_blocks(into, receive)
        elif into.size:
            runtime.memcpy(into.ctypes.data, address, into.size, runtime.memcpyDeviceToHost)

    def _in_blocks(self, host: Bytes, move: Callable[[_Block, int, Bytes], None]) -> None:
        starts = range(0, host.size, BLOCK_BYTES)
        waiting = iter(list(starts))

        def work() -> None:
            runtime.setDevice(self._device)
            try:
                block = self._blocks.pop()
            except IndexError:
                block = _Block()
            try:
                for start in waiting:
                    move(block, start, host[start : start + BLOCK_BYTES])
            finally:
                self._blocks.append(block)

        self._services.run_together(work, len(starts))
