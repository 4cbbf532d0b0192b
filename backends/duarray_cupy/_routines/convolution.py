"""Convolution of two vectors."""

from __future__ import annotations

from typing import Any

import cupy

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

THREADS = 256  # of `convolve`
ENOUGH_OUTPUTS = 1 << 15  # to fill a card with a thread for each
MIN_TAPS_TO_SHARE = 1024


@routine("convolve_part")
def convolve_part(gpu: Gpu, signal: Any, taps: Any, start: int, size: int) -> Any:
    out = cupy.ndarray((size,), signal.dtype)
    lanes = THREADS if size < ENOUGH_OUTPUTS and taps.size >= MIN_TAPS_TO_SHARE else 1
    job = Job("convolve", "convolve", (stored_type(signal.dtype), str(lanes)), THREADS)
    job.launch(gpu, size * lanes, signal, taps, out, signal.size, taps.size, start, size)
    return out
