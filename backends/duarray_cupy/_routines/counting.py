"""Histograms of integers."""

from __future__ import annotations

from typing import Any

import cupy
import numpy
from cupy.cuda import runtime

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

CELLS, MAX_COPIES = 12288, 32  # of `count_values`
THREADS = 1024  # few large blocks, since each ends by adding all its bins to the result
MIN_VALUES_PER_THREAD = 16
WARP, MAX_WARPS, WEIGHT_CELLS = 32, 8, 6144  # of `sum_in_warps`
MAX_WEIGHT_BLOCKS = 512  # the same on every card, as the order of additions then is
RUN_CHUNK = 32


def _zeros(size: int, dtype: Any) -> Any:
    array = cupy.ndarray((size,), dtype)
    runtime.memsetAsync(array.data.ptr, 0, array.nbytes, cupy.cuda.get_current_stream().ptr)
    return array


@routine("count_values")
def count_values(gpu: Gpu, values: Any, bins: int) -> Any:
    """`bincount` of values that are known to lie in [0, bins)."""
    counts = _zeros(bins, numpy.intp)
    copies = min(1 << (CELLS // bins).bit_length() >> 1, MAX_COPIES)
    threads = min(values.size // MIN_VALUES_PER_THREAD + 1, gpu.resident_threads)
    job = Job("count", "count_values", (stored_type(values.dtype),), THREADS)
    job.launch(gpu, threads, values, counts, values.size, bins, copies)
    return counts


@routine("sum_weights")
def sum_weights(gpu: Gpu, keys: Any, weights: Any, bins: int) -> Any:
    """The same with float64 weights."""
    if bins > WEIGHT_CELLS:
        return _sum_by_sorting(gpu, keys, weights, bins)
    threads = WARP * min(WEIGHT_CELLS // bins, MAX_WARPS)
    blocks = min(keys.size // (threads * MIN_VALUES_PER_THREAD) + 1, MAX_WEIGHT_BLOCKS)
    partials, sums = (cupy.ndarray(shape, numpy.float64) for shape in ((bins, blocks), (bins,)))
    job = Job("count", "sum_in_warps", (stored_type(keys.dtype),), threads)
    job.launch(gpu, blocks * threads, keys, weights, partials, keys.size, bins)
    Job("count", "sum_rows", ("double",)).launch(gpu, bins * WARP, partials, sums, bins, blocks)
    return sums


def _sum_by_sorting(gpu: Gpu, keys: Any, weights: Any, bins: int) -> Any:
    sums, order = _zeros(bins, numpy.float64), keys.argsort()
    job = Job("count", "sum_runs", (stored_type(keys.dtype),))
    while keys.size > RUN_CHUNK:
        pieces = -(-keys.size // RUN_CHUNK)
        left_over = [cupy.ndarray((2 * pieces,), each.dtype) for each in (keys, weights)]
        job.launch(gpu, pieces, keys, weights, order, sums, *left_over, keys.size, RUN_CHUNK)
        (keys, weights), order = left_over, None
    job.launch(gpu, 1, keys, weights, order, sums, None, None, keys.size, RUN_CHUNK)
    return sums
