"""The positions of a mask's true elements."""

from __future__ import annotations

from typing import Any

import cupy
import numpy

from duarray.backend import DeclinedError
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

WARP = 32
GRAIN = 512  # what a warp reads in one step
MAX_WARPS = 8192

COUNT = Job("nonzero", "CountTrue", ("boolean",))
LIST = Job("nonzero", "ListTrue", ("boolean",))


@routine("flatnonzero")
def flatnonzero(gpu: Gpu, mask: Any) -> Any:
    if mask.dtype != bool:
        raise DeclinedError("the mask is not boolean")
    stretch = -(-mask.size // (MAX_WARPS * GRAIN)) * GRAIN
    warps = -(-mask.size // stretch)
    tallies = cupy.empty(warps, numpy.int64)
    COUNT.launch(gpu, warps * WARP, mask, mask.size, stretch, tallies, None)
    # The host must learn the total anyway, so it also works out where each warp starts.
    counts = tallies.get()
    ends = counts.cumsum()
    positions = cupy.empty(int(ends[-1]), numpy.int64)
    if positions.size:
        tallies.set(ends - counts)
        LIST.launch(gpu, warps * WARP, mask, mask.size, stretch, tallies, positions)
    return positions
