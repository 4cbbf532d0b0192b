"""A compiled kernel with its launch geometry and its packed arguments."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from cupy.cuda import driver

from duarray.backend import DeclinedError, Kernel
from duarray_cupy._compiler import CompileError
from duarray_cupy._geometry import BLOCK
from duarray_cupy._gpu import Gpu
from duarray_cupy._source import generate

MAX_PARAMETER_BYTES = 4096  # CUDA's limit before 12.1, and on older cards


class KernelLaunch:
    def __init__(self, gpu: Gpu, kernel: Kernel) -> None:
        self._gpu, self._stream = gpu, gpu.stream
        self._source = source = generate(kernel, gpu.resident_threads)
        formats = source.parameters.formats()
        self._layout = struct.Struct("@" + formats)
        if self._layout.size > MAX_PARAMETER_BYTES:
            raise DeclinedError(f"its arguments take more than {MAX_PARAMETER_BYTES} bytes")
        try:
            self._function = gpu.function(source.text, source.name)
        except (CompileError, driver.CUDADriverError) as error:
            gpu.services.warn(f"A kernel failed to compile, so it runs on the host: {error}")
            raise DeclinedError("it failed to compile") from error
        self._workspace = gpu.workspace.ptr if source.parameters.needs_workspace else 0
        self._packed = ctypes.create_string_buffer(self._layout.size)
        self._pointers = (ctypes.c_void_p * len(formats))()
        end = ctypes.addressof(self._packed)
        offset = 0
        for place, code in enumerate(formats):
            size = struct.calcsize(code)
            offset += -offset % size
            self._pointers[place], offset = end + offset, offset + size

    def __call__(self, memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        source = self._source
        values = source.parameters.values([m.ptr for m in memories], scalars, self._workspace)
        self._layout.pack_into(self._packed, 0, *values)
        with self._gpu:
            driver.launchKernel(
                self._function.handle,
                *(*source.grid, 1),
                *(BLOCK, 1, 1),
                0,  # no dynamic shared memory
                self._stream,
                ctypes.addressof(self._pointers),
                0,
            )
