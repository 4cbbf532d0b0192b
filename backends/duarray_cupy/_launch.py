"""A compiled kernel with its launch geometry and its packed arguments."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any

from cupy.cuda import driver

from duarray.backend import DeclinedError, Kernel, Launch
from duarray_cupy._codegen.geometry import BLOCK
from duarray_cupy._codegen.source import generate
from duarray_cupy._compiler import CompileError
from duarray_cupy._gpu import Gpu

MAX_PARAMETER_BYTES = 4096  # CUDA's limit before 12.1, and on older cards


class KernelLaunch:
    def __init__(self, gpu: Gpu, kernel: Kernel) -> None:
        self._gpu = gpu
        self._source = source = generate(kernel, gpu.resident_threads)
        formats = source.parameters.formats()
        if struct.calcsize(formats) > MAX_PARAMETER_BYTES:
            raise DeclinedError(f"its arguments take more than {MAX_PARAMETER_BYTES} bytes")
        try:
            self._function = gpu.function(source.text, source.name)
        except (CompileError, driver.CUDADriverError) as error:
            gpu.services.warn(f"A kernel failed to compile, so it runs on the host: {error}")
            raise DeclinedError("it failed to compile") from error
        workspace = gpu.workspace.ptr if source.parameters.needs_workspace else 0
        self._packed, self._pack = source.parameters.packer(workspace)
        self._pointers = (ctypes.c_void_p * len(formats))()
        start, offset = ctypes.addressof(self._packed), 0
        for place, code in enumerate(formats):
            size = struct.calcsize(code)
            offset += -offset % size
            self._pointers[place], offset = start + offset, offset + size
        self._launch = functools.partial(
            driver.launchKernel,
            self._function.handle,
            *(*source.grid, 1),
            *(BLOCK, 1, 1),
            0,  # no dynamic shared memory
            gpu.stream,
            ctypes.addressof(self._pointers),
            0,
        )

    def __call__(self, memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        self._pack(memories, scalars)
        self._gpu.attempt(self._launch)


class _Address:
    """All that a launch wants of an allocation."""

    __slots__ = ("ptr",)
    ptr: int


def shifted(launch: Launch, shifts: Sequence[int]) -> Launch:
    moved = [(place, shift, _Address()) for place, shift in enumerate(shifts) if shift]

    def launch_shifted(memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        given = list(memories)
        for place, shift, address in moved:
            address.ptr, given[place] = given[place].ptr + shift, address
        launch(given, scalars)

    return launch_shifted
