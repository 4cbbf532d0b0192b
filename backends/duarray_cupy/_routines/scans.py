"""Running totals by any op that can reduce."""

from __future__ import annotations

import functools
from string import Template
from typing import Any

import cupy
import numpy

from duarray.backend import Op
from duarray_cupy._codegen.parameters import DType, stored_type, value_type
from duarray_cupy._codegen.writer import spell
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

# These do not depend on the card, so neither does the order of operations.
TILE, THREADS = 2048, 256  # of `scan_rows`
ENOUGH_BLOCKS, ENOUGH_THREADS = 2048, 1 << 17
MIN_TILES_TO_SPLIT = 4
MIN_COLUMN_CHUNK = 128
MAX_SHORT_ROW, STAGED_BYTES = 384, 24576  # of `scan_short_rows`

MERGE = Template("""\
struct Merge {
    ${type} operator()(${type} a, ${type} b) const { return ${merged}; }
};""")


@functools.lru_cache(1024)
def job_for(name: str, op: Op, source: DType, result: DType, in_order: bool) -> tuple[Job, DType]:
    """The kernel, and the dtype of its totals."""
    total = result
    if not in_order and op.ufunc is numpy.add and result.char in "efF":
        total = numpy.promote_types(result, "d")  # else a sum of positive terms could decrease
    merged = spell(op, total, ("a", "b"), value_type(total))
    if total.char == "e":
        merged, total = f"round_to_half({merged})", numpy.dtype("f")
    types = (stored_type(source), stored_type(result), value_type(total), "Merge")
    definitions = MERGE.substitute(type=value_type(total), merged=merged)
    return Job("scan", name, types, THREADS, definitions), total


@routine("accumulate")
def accumulate(gpu: Gpu, array: Any, op: Op, dtype: DType, is_serial: bool = False) -> Any:
    """Along the middle one of three axes. An op with no identity is applied strictly in order."""
    may_split = op.identity is not None and not is_serial
    outer, length, inner = array.shape
    out = cupy.ndarray(array.shape, dtype)
    if inner == 1 and length <= MAX_SHORT_ROW:
        job, total = job_for("scan_short_rows", op, array.dtype, dtype, True)
        rows = STAGED_BYTES // total.itemsize // (length | 1)
        job.launch(gpu, -(-outer // rows) * THREADS, array, out, None, None, *array.shape, rows, 1)
        return out
    by_rows = may_split and inner == 1
    if by_rows:
        tiles = -(-length // TILE)
        chunk = TILE * max(-(-tiles * outer // ENOUGH_BLOCKS), MIN_TILES_TO_SPLIT)
    elif may_split:
        chunk = max(-(-array.size // ENOUGH_THREADS), MIN_COLUMN_CHUNK)
    else:
        chunk = length
    chunks = -(-length // chunk)
    name, in_order = ("scan_rows", False) if by_rows else ("scan_columns", chunks == 1)
    job, total = job_for(name, op, array.dtype, dtype, in_order)
    threads = outer * chunks * (THREADS if by_rows else inner)
    geometry = outer, length, inner, chunk, chunks
    carries = None
    if chunks > 1:
        totals = cupy.ndarray((outer, chunks, inner), total)
        job.launch(gpu, threads, array, None, totals, None, *geometry)
        carries = accumulate(gpu, totals, op, total)
    job.launch(gpu, threads, array, out, None, carries, *geometry)
    return out


routine("accumulate_in_order")(functools.partial(accumulate, is_serial=True))
