"""A compiled kernel with its launch geometry and its packed arguments."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from duarray.backend import DeclinedError, Kernel, OpenLaunch
from duarray_cupy._codegen.geometry import BLOCK
from duarray_cupy._codegen.parameters import Packer
from duarray_cupy._codegen.source import generate

if TYPE_CHECKING:
    from duarray_cupy._gpu import Function, Gpu

MAX_PARAMETER_BYTES = 4096  # CUDA's limit before 12.1, and on older cards


def prepare(gpu: Gpu, kernel: Kernel) -> tuple[OpenLaunch, Sequence[int]]:
    source = generate(kernel, gpu.resident_threads)
    parameters = source.parameters
    if struct.calcsize(parameters.formats()) > MAX_PARAMETER_BYTES:
        raise DeclinedError(f"its arguments take more than {MAX_PARAMETER_BYTES} bytes")
    function = gpu.function_or_decline(source.text, source.name)
    packer = parameters.packer(gpu.workspace.ptr if parameters.needs_workspace else 0)
    launch, numbers = KernelLaunch(gpu, function, packer), [*source.grid, *parameters.numbers()]
    if not all(isinstance(number, int) for number in numbers):
        return launch, numbers
    launch.resize(numbers)
    return launch, ()


class KernelLaunch:
    def __init__(self, gpu: Gpu, function: Function, packer: Packer) -> None:
        self._gpu, self._function, self._packer, self._stream = gpu, function, packer, gpu.stream
        self._numbers: list[int] | None = None

    def resize(self, numbers: list[int]) -> None:
        """Take the grid's two extents, and then the parameters' numbers."""
        self._numbers = None
        self._packer.set_numbers(numbers[2:])
        self._launch = functools.partial(
            self._gpu.launch_kernel,
            self._function.handle,
            *(numbers[0], numbers[1], 1),
            *(BLOCK, 1, 1),
            0,  # no dynamic shared memory
            self._stream,
            self._packer.table,
            0,
        )
        self._numbers = numbers

    def __call__(
        self, memories: Sequence[Any], scalars: Sequence[Any], numbers: list[int] | None = None
    ) -> None:
        if numbers is not None and numbers != self._numbers:
            self.resize(numbers)
        self._packer.write(memories, scalars)
        self._gpu.attempt(self._launch)
