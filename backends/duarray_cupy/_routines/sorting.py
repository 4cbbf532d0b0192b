"""Sorts of integer keys along the last axis, and searches."""

from __future__ import annotations

from typing import Any

import cupy
import numpy

from duarray_cupy._gpu import Gpu
from duarray_cupy._parameters import stored_type
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import by_cupy, routine

# Both are stable. Floats never reach them: they would put a negative NaN first.
by_cupy("sort_keys", cupy.sort)
by_cupy("argsort_keys", cupy.argsort)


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
