"""Launches the hand-written kernels: structs of 8-byte fields, each with a `run` method."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from string import Template

from cupy.cuda import driver

from duarray_cupy._gpu import Gpu
from duarray_cupy._parameters import DType, stored_type

THREADS = 256
MAX_BLOCKS = 1 << 16

_KERNEL = Template("""\
#include "${header}"
using namespace duarray;

extern "C" __global__ void run_job(const ${job}<${types}> job) { job.run(); }
""")
_HEADERS = {
    **dict.fromkeys(["Packing", "ExactProduct", "Pivots", "Reflections"], "matrices.cuh"),
    "UnitDraws": "pcg64.cuh",
}


@functools.cache
def source(job: str, *dtypes: DType) -> str:
    types = ", ".join(map(stored_type, dtypes))
    return _KERNEL.substitute(header=_HEADERS[job], job=job, types=types)


def launch(gpu: Gpu, text: str, threads: int, fields: Sequence[int]) -> None:
    """Run a job on up to so many threads. Each job loops over the work that is left."""
    packed = (ctypes.c_uint64 * len(fields))(*fields)
    pointer = ctypes.c_void_p(ctypes.addressof(packed))
    function = gpu.function(text, "run_job")
    blocks = min(-(-threads // THREADS), MAX_BLOCKS)
    driver.launchKernel(
        function.handle, *(blocks, 1, 1), *(THREADS, 1, 1), 0, 0, ctypes.addressof(pointer), 0
    )
