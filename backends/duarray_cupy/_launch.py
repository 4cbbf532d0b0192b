"""A compiled kernel with its launch geometry and its packed arguments."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

from duarray.backend import DeclinedError, DriverLaunch, Kernel, OpenLaunch
from duarray_cupy import _errors
from duarray_cupy._codegen.geometry import BLOCK, is_too_serial
from duarray_cupy._codegen.parameters import Parameters
from duarray_cupy._codegen.source import generate

if TYPE_CHECKING:
    from duarray_cupy._gpu import Function, Gpu

MAX_PARAMETER_BYTES = 4096  # CUDA's limit before 12.1, and on older cards


def prepare(gpu: Gpu, kernel: Kernel) -> tuple[OpenLaunch, Sequence[int]]:
    if is_too_serial(kernel):
        raise DeclinedError("a long product must go in order")
    source = generate(kernel, gpu.resident_threads)
    parameters = source.parameters
    if struct.calcsize(parameters.formats()) > MAX_PARAMETER_BYTES:
        raise DeclinedError(f"its arguments take more than {MAX_PARAMETER_BYTES} bytes")
    function = gpu.function(source.text, source.name)
    numbers = [*source.grid, *parameters.numbers()]
    is_fixed = all(isinstance(number, int) for number in numbers)
    return KernelLaunch(gpu, function, parameters, numbers), () if is_fixed else numbers


class KernelLaunch(DriverLaunch):
    def __init__(
        self, gpu: Gpu, function: Function, parameters: Parameters, numbers: list[int]
    ) -> None:
        fixed = [gpu.workspace.ptr] if parameters.needs_workspace else []
        handles = gpu.launch_entry, function.handle, gpu.stream
        super().__init__(*handles, BLOCK, parameters.arrays(), fixed, parameters.scalars, numbers)
        self._gpu, self._function, self.is_direct = gpu, function, gpu.is_alone

    def recover(self, status: int) -> None:
        """This thread may only lack the context. A launch that fails has done nothing."""
        try:
            with self._gpu as gpu:
                gpu.check(self.send())
        except RuntimeError as error:
            _errors.translate(error)
            raise
