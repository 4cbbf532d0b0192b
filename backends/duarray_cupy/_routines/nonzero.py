"""The positions of a mask's true elements."""

from __future__ import annotations

from typing import Any

import cupy
import numpy
from cupy.cuda import runtime

from duarray.backend import DeclinedError
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

WARP = 32
GRAIN = 512  # what a warp reads in one step
MAX_WARPS = 4096  # each adds up the counts of those before it

COUNT = Job("nonzero", "CountTrue", ("boolean",))
LIST = Job("nonzero", "ListTrue", ("boolean",))


@routine("flatnonzero")
def flatnonzero(gpu: Gpu, mask: Any) -> Any:
    if mask.dtype != bool:
        raise DeclinedError("the mask is not boolean")
    stretch = -(-mask.size // (MAX_WARPS * GRAIN)) * GRAIN
    warps = -(-mask.size // stretch)
    tallies, total = cupy.empty(1 + warps, numpy.int64), numpy.empty(1, numpy.int64)
    runtime.memsetAsync(tallies.data.ptr, 0, total.nbytes, gpu.stream)
    COUNT.launch(gpu, warps * WARP, mask, mask.size, stretch, tallies, None)
    gpu.transfers.download(tallies.data.ptr, total.view(numpy.uint8), gpu.queue.stream)
    positions = cupy.empty(int(total[0]), numpy.int64)
    if positions.size:
        LIST.launch(gpu, warps * WARP, mask, mask.size, stretch, tallies, positions)
    return positions
