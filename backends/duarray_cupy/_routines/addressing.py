"""What the indexing kernels share: how they describe a strided array, and how they are launched."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from cupy.cuda import driver

from duarray.backend import DeclinedError
from duarray_cupy._gpu import Gpu

BLOCK = 256
MAX_BLOCKS = 1 << 20
MAX_RANK = 8

PRELUDE = f"""\
using index_t = long long;
constexpr int BLOCK = {BLOCK}, MAX_RANK = {MAX_RANK};

inline index_t first_item() {{ return (index_t)blockIdx.x * BLOCK + threadIdx.x; }}
inline index_t item_step() {{ return (index_t)gridDim.x * BLOCK; }}

// The fastest axis comes first, and strides count elements.
struct Axes {{ index_t rank, extent[MAX_RANK], stride[MAX_RANK]; }};

inline index_t offset_of(const Axes& axes, index_t item) {{
    index_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < MAX_RANK; ++axis) {{
        if (axis + 1 == axes.rank) return offset + item * axes.stride[axis];
        const index_t rest = item / axes.extent[axis];
        offset += (item - rest * axes.extent[axis]) * axes.stride[axis];
        item = rest;
    }}
    return offset;
}}
"""


def axes_of(array: Any, part: slice = slice(None)) -> list[int]:
    """The fields of `Axes` for some of the array's axes, read in C order."""
    extents: list[int] = []
    strides: list[int] = []
    for extent, byte_stride in zip(array.shape[part][::-1], array.strides[part][::-1], strict=True):
        stride = byte_stride // array.itemsize
        if extents and stride == extents[-1] * strides[-1]:
            extents[-1] *= extent
        elif extent != 1:
            extents.append(extent)
            strides.append(stride)
    spare = MAX_RANK - len(extents)
    if spare < 0:
        raise DeclinedError(f"an array has more than {MAX_RANK} separate axes")
    return [max(len(extents), 1), *extents, *[1] * spare, *strides, *[0] * spare]


def launch(gpu: Gpu, source: str, name: str, threads: int, fields: Sequence[int]) -> None:
    """Run a kernel whose one parameter is a struct of 64-bit `fields`."""
    function = gpu.function(source, name)
    packed = (ctypes.c_longlong * len(fields))(*fields)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(packed))
    grid = min(-(-threads // BLOCK), MAX_BLOCKS), 1, 1
    driver.launchKernel(function.handle, *grid, BLOCK, 1, 1, 0, 0, ctypes.addressof(parameters), 0)
