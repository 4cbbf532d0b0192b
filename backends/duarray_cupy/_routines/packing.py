"""Copies in the layouts that CUDA's libraries take. CuPy's own would flush float32 subnormals."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import cupy
import numpy

from duarray.backend import DeclinedError
from duarray_cupy._codegen.parameters import DType, stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job

MAX_RANK = 12
MAX_LIBRARY_INDEX = 2**31 - 1
BLAS_PREFIX = {"f": "s", "d": "d", "F": "c", "D": "z"}


@functools.cache
def matrix_job(name: str, *dtypes: DType) -> Job:
    return Job("matrices", name, tuple(map(stored_type, dtypes)))


def packed(
    gpu: Gpu,
    array: Any,
    dtype: Any = None,
    shape: tuple[int, ...] | None = None,
    *,
    below: bool = True,
    above: bool = True,
    conjugate: bool = False,
    not_finite: Any = None,
) -> Any:
    """A C-ordered copy, cropped or padded with zeros to `shape`.

    `below` and `above` say which sides of the last two axes' diagonal are kept. The flag
    `not_finite` is set if an element that is kept is so.
    """
    result = cupy.empty(array.shape if shape is None else shape, dtype or array.dtype)
    axes = list(zip(result.shape, array.shape, array.strides, strict=True))[::-1]
    axes = axes[:2] + [axis for axis in axes[2:] if axis[0] > 1]
    if len(axes) > MAX_RANK:
        raise DeclinedError(f"an array has more than {MAX_RANK} axes")
    fields = [result, array.data.ptr, not_finite, result.size, len(axes), below, above, conjugate]
    fields += [number for axis in axes for number in axis] + [0] * 3 * (MAX_RANK - len(axes))
    matrix_job("pack_array", result.dtype, array.dtype).launch(gpu, result.size, *fields)
    return result


def converted(gpu: Gpu, array: Any, dtype: Any) -> Any:
    return array if array.dtype == dtype else packed(gpu, array, dtype)


def contiguous(gpu: Gpu, array: Any, dtype: Any = None) -> Any:
    """In C order. The array itself, if it already is."""
    dtype = array.dtype if dtype is None else numpy.dtype(dtype)
    return array if array.dtype == dtype and array.flags.c_contiguous else packed(gpu, array, dtype)


def common_batch(a: Any, b: Any) -> tuple[int, ...]:
    """The shape that two stacks broadcast to. NumPy's function stops at 32 dimensions."""
    extents = itertools.zip_longest(a.shape[-3::-1], b.shape[-3::-1], fillvalue=1)
    return tuple(map(max, extents))[::-1]


def new_flag() -> Any:
    return cupy.zeros((), numpy.int32)


def check_library_limit(*counts: int) -> None:
    if max(counts) > MAX_LIBRARY_INDEX:
        raise DeclinedError("CUDA's libraries count in 32 bits")
