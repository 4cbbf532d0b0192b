"""Products with a sparse matrix, and solves with a banded one."""

from __future__ import annotations

import importlib
from typing import Any

import cupy
import numpy
from numpy.linalg import LinAlgError

from duarray.backend import DeclinedError
from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

MIN_SIDES = 64  # each has one thread, which is far slower than the host's


@routine("scipy.sparse.csr_product")
def csr_product(gpu: Gpu, values: Any, columns: Any, starts: Any, dense: Any) -> Any:
    """Not cuSPARSE's, which takes long to load, and for which CuPy sorts the matrix in place."""
    rows, width = starts.size - 1, dense.size // len(dense)
    out = cupy.empty((rows, *dense.shape[1:]), dense.dtype)
    types = tuple([stored_type(array.dtype) for array in (values, columns, starts)])
    job = Job("sparse", "csr_product", types)
    job.launch(gpu, out.size, values, columns, starts, dense, out, rows, width)
    return out


def _substituted(gpu: Gpu, below: int, above: int, bands: Any, sides: Any) -> Any:
    """Factoring is sequential, so the host does it. `bands` is already there."""
    linalg = importlib.import_module("scipy.linalg")
    room = numpy.pad(bands, [(below, 0), (0, 0)])  # which swapping rows fills
    factors, pivots, status = linalg.get_lapack_funcs("gbtrf", [room])(room, below, above)
    if status:
        raise LinAlgError("singular matrix")
    out, (order, width) = sides.copy("C"), sides.shape
    given = cupy.asarray(numpy.ascontiguousarray(factors.T)), cupy.asarray(pivots.astype("i4"))
    job = Job("sparse", "substitute_bands", (stored_type(out.dtype),), 32)
    job.launch(gpu, width, *given, out, order, width, below, above)
    return out


def _fetched(bands: Any, sides: Any) -> Any:
    if sides.size < MIN_SIDES * len(sides):
        raise DeclinedError(f"it has fewer than {MIN_SIDES} right-hand sides")
    return bands.get()


@routine("scipy.linalg.solve_banded")
def solve_banded(gpu: Gpu, counts: tuple[int, int], bands: Any, sides: Any) -> Any:
    return _substituted(gpu, *counts, _fetched(bands, sides), sides)


@routine("scipy.linalg.solveh_banded")
def solveh_banded(gpu: Gpu, bands: Any, sides: Any, lower: bool) -> Any:
    half = _fetched(bands, sides)
    importlib.import_module("scipy.linalg").cholesky_banded(half, lower=lower)  # or it raises
    reach, (diagonal, *outer) = len(half) - 1, half if lower else half[::-1]
    mirrored = [numpy.roll(row.conj(), k if lower else -k) for k, row in enumerate(outer, 1)]
    uppers, lowers = (mirrored, outer) if lower else (outer, mirrored)
    whole = numpy.array([*uppers[::-1], diagonal.real, *lowers], half.dtype)
    return _substituted(gpu, reach, reach, whole, sides)
