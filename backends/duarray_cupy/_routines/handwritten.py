"""Launches the hand-written kernels in `include/`, each a struct of arguments that can `run`."""

from __future__ import annotations

import ctypes
import functools
import struct
from string import Template
from typing import Any, NamedTuple

from duarray.backend import DeclinedError
from duarray_cupy._gpu import Gpu

MAX_BLOCKS = 1 << 20  # every job loops over what its grid does not cover

KERNEL = Template("""\
#include "${header}.cuh"
namespace duarray {
${definitions}
extern "C" __global__ void __launch_bounds__(${threads}) run_${name}(const ${name}<${types}> job) {
    job.run();
}
}
""")


class Job(NamedTuple):
    header: str
    name: str
    types: tuple[str, ...]  # its template arguments
    threads: int = 256  # in a block
    definitions: str = ""

    def launch(self, gpu: Gpu, threads: int, *fields: Any) -> None:
        """Run on about so many threads. A field is an integer, a contiguous array, or None."""
        words = [field if isinstance(field, int) else _address(field) for field in fields]
        packed = ctypes.c_char_p(struct.pack(f"{len(words)}q", *words))
        function = gpu.function(source(self), f"run_{self.name}")
        blocks = min(-(-threads // self.threads), MAX_BLOCKS)
        gpu.launch_kernel(
            function.handle,
            *(blocks, 1, 1),
            *(self.threads, 1, 1),
            0,
            gpu.stream,
            ctypes.addressof(packed),
            0,
        )


@functools.lru_cache(1024)
def source(job: Job) -> str:
    return KERNEL.substitute(job._asdict(), types=", ".join(job.types))


def _address(array: Any) -> int:
    if array is None:
        return 0
    if not array.flags.c_contiguous:
        raise DeclinedError("an operand is not contiguous")
    return int(array.data.ptr)
