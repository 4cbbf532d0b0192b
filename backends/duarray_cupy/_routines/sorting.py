"""Sorts of integer keys along the last axis, and searches."""

from __future__ import annotations

from typing import Any

import cupy
import numpy

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

TILE, THREADS = 4096, 512  # of `sort_rows`


def _in_shared_memory(gpu: Gpu, keys: Any, result: Any, order: Any) -> None:
    length = keys.shape[-1]
    rows, bits = keys.size // length, (length - 1).bit_length()
    job = Job("sort", "sort_rows", (stored_type(keys.dtype), str(TILE)), THREADS)
    blocks = -(-rows // (TILE >> bits))
    job.launch(gpu, blocks * THREADS, keys, result, order, rows, length, bits)


# CuPy's sorts are stable too. Floats never reach them: they would put a negative NaN first.
@routine("sort_keys")
def sort_keys(gpu: Gpu, keys: Any) -> Any:
    if keys.shape[-1] > TILE:
        return cupy.sort(keys)
    result = cupy.ndarray(keys.shape, keys.dtype)
    _in_shared_memory(gpu, keys, result, None)
    return result


@routine("argsort_keys")
def argsort_keys(gpu: Gpu, keys: Any) -> Any:
    if keys.shape[-1] > TILE:
        return cupy.argsort(keys)
    order = cupy.ndarray(keys.shape, numpy.intp)
    _in_shared_memory(gpu, keys, None, order)
    return order


@routine("searchsorted")
def searchsorted(gpu: Gpu, a: Any, v: Any, side: str) -> Any:
    out = cupy.ndarray(v.shape, numpy.intp)
    job = Job("search", "search_sorted", (stored_type(a.dtype),))
    job.launch(gpu, v.size, a, v, out, a.size, v.size, side == "right")
    return out


@routine("interp")
def interp(gpu: Gpu, x: Any, xp: Any, fp: Any) -> Any:
    out = cupy.ndarray(x.shape, x.dtype)
    job = Job("search", "interpolate", (stored_type(x.dtype),))
    job.launch(gpu, x.size, x, xp, fp, out, xp.size, x.size)
    return out
