"""The positions of a mask's true elements. Each warp counts its stretch, and then lists it."""

from __future__ import annotations

from typing import Any

import cupy
import numpy

from duarray.backend import DeclinedError
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.addressing import PRELUDE, launch
from duarray_cupy._routines.table import routine

WARP = 32
DEPTH = 16
MAX_WARPS = 8192

_SHARED = f"""{PRELUDE}
constexpr int WARP = {WARP}, DEPTH = {DEPTH};
constexpr unsigned ALL_LANES = 0xffffffff;

struct Job {{
    const unsigned char* mask;
    index_t size, stretch;
    index_t* tallies;
    index_t* positions;
}};

// Loading several elements before using any keeps the memory bus busy.
inline void load(const Job& job, index_t first, index_t stop, unsigned char (&flags)[DEPTH]) {{
#pragma unroll
    for (int k = 0; k < DEPTH; ++k, first += WARP) flags[k] = first < stop ? job.mask[first] : 0;
}}
"""

COUNT = f"""{_SHARED}
extern "C" __global__ void count_true(const Job job) {{
    const index_t warp = first_item() / WARP, lane = threadIdx.x % WARP, begin = warp * job.stretch;
    if (begin >= job.size) return;
    const index_t stop = min(begin + job.stretch, job.size);
    index_t count = 0;
    for (index_t start = begin; start < stop; start += WARP * DEPTH) {{
        unsigned char flags[DEPTH];
        load(job, start + lane, stop, flags);
        int part = 0;
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) part += flags[k] != 0;
        count += part;
    }}
    for (int gap = WARP / 2; gap; gap /= 2) count += __shfl_down_sync(ALL_LANES, count, gap);
    if (lane == 0) job.tallies[warp] = count;
}}
"""

LIST = f"""{_SHARED}
extern "C" __global__ void list_true(const Job job) {{
    const index_t warp = first_item() / WARP, lane = threadIdx.x % WARP, begin = warp * job.stretch;
    if (begin >= job.size) return;
    const index_t stop = min(begin + job.stretch, job.size);
    index_t* next = job.positions + job.tallies[warp];
    for (index_t start = begin; start < stop; start += WARP * DEPTH) {{
        unsigned char flags[DEPTH];
        load(job, start + lane, stop, flags);
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) {{
            const unsigned votes = __ballot_sync(ALL_LANES, flags[k]);
            if (flags[k]) next[__popc(votes & ((1u << lane) - 1))] = start + k * WARP + lane;
            next += __popc(votes);
        }}
    }}
}}
"""


@routine("flatnonzero")
def flatnonzero(gpu: Gpu, mask: Any) -> Any:
    if mask.dtype != bool or not mask.flags.c_contiguous:
        raise DeclinedError("the mask is not a contiguous boolean array")
    stretch = -(-mask.size // (MAX_WARPS * WARP * DEPTH)) * WARP * DEPTH
    warps = -(-mask.size // stretch)
    tallies = cupy.empty(warps, numpy.int64)
    job = [mask.data.ptr, mask.size, stretch, tallies.data.ptr]
    launch(gpu, COUNT, "count_true", warps * WARP, [*job, 0])
    # The host must learn the total anyway, so it also works out where each warp starts.
    counts = tallies.get()
    ends = counts.cumsum()
    positions = cupy.empty(int(ends[-1]), numpy.int64)
    if positions.size:
        tallies.set(ends - counts)
        launch(gpu, LIST, "list_true", warps * WARP, [*job, positions.data.ptr])
    return positions
