"""Copies between host and device. Large ones pass through pinned blocks on several threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import cupy
import numpy
from cupy.cuda import runtime
from numpy.typing import NDArray

from duarray.backend import Services

Bytes = NDArray[numpy.uint8]

BLOCK_BYTES = 4 << 20
MIN_STAGED_BYTES = 2 * BLOCK_BYTES
SMALL_BYTES = 4096


class _Block:
    """Page-locked memory, and the event after which the device is done with it."""

    def __init__(self) -> None:
        self._pinned = cupy.cuda.alloc_pinned_memory(BLOCK_BYTES)
        self.address: int = self._pinned.ptr
        self.data = numpy.frombuffer(self._pinned, numpy.uint8, BLOCK_BYTES)
        self.idle = cupy.cuda.Event(disable_timing=True)

    def copy(self, to: int, source: int, nbytes: int, direction: int, stream: Any) -> None:
        runtime.memcpyAsync(to, source, nbytes, direction, stream.ptr)
        self.idle.record(stream)


def _copy_now(to: int, source: int, nbytes: int, direction: int, stream: Any) -> None:
    if not stream.ptr:
        runtime.memcpy(to, source, nbytes, direction)
        return
    runtime.memcpyAsync(to, source, nbytes, direction, stream.ptr)
    stream.synchronize()


class Transfers:
    def __init__(self, device: int, services: Services) -> None:
        self._device, self._services = device, services
        self._blocks: list[_Block] = []
        self._landing: tuple[int, Bytes] | None = None  # where a scalar arrives

    def upload(self, address: int, source: Bytes, stream: Any) -> None:
        def send(block: _Block, start: int, part: Bytes) -> None:
            block.idle.synchronize()
            block.data[: part.size] = part
            block.copy(
                address + start, block.address, part.size, runtime.memcpyHostToDevice, stream
            )

        if source.size >= MIN_STAGED_BYTES:
            self._in_blocks(source, send)
        elif source.size:
            _copy_now(address, source.ctypes.data, source.size, runtime.memcpyHostToDevice, stream)

    def download(self, address: int, into: Bytes, stream: Any) -> None:
        if not 0 < into.size <= SMALL_BYTES:
            self._download_large(address, into, stream)
            return
        if self._landing is None:
            pinned = cupy.cuda.alloc_pinned_memory(SMALL_BYTES)
            self._landing = pinned.ptr, numpy.frombuffer(pinned, numpy.uint8, SMALL_BYTES)
        # Taken while in use, since a signal handler may download too.
        (landing, arrived), self._landing = self._landing, None
        _copy_now(landing, address, into.size, runtime.memcpyDeviceToHost, stream)
        into[:] = arrived[: into.size]
        self._landing = landing, arrived

    def _download_large(self, address: int, into: Bytes, stream: Any) -> None:
        def receive(block: _Block, start: int, part: Bytes) -> None:
            block.idle.synchronize()  # an upload on another stream may still be reading it
            block.copy(
                block.address, address + start, part.size, runtime.memcpyDeviceToHost, stream
            )
            block.idle.synchronize()
            part[:] = block.data[: part.size]

        if into.size >= MIN_STAGED_BYTES:
            self._in_blocks(into, receive)
        elif into.size:
            _copy_now(into.ctypes.data, address, into.size, runtime.memcpyDeviceToHost, stream)

    def _in_blocks(self, host: Bytes, move: Callable[[_Block, int, Bytes], None]) -> None:
        waiting = deque(range(0, host.size, BLOCK_BYTES))

        def work() -> None:
            runtime.setDevice(self._device)
            try:
                block = self._blocks.pop()
            except IndexError:
                block = _Block()
            try:
                while True:
                    try:
                        start = waiting.popleft()
                    except IndexError:
                        return
                    move(block, start, host[start : start + BLOCK_BYTES])
            finally:
                self._blocks.append(block)

        self._services.run_together(work, len(waiting))
