"""Writes through an index array, with the same result on every run.

`places` numbers the positions along the first `rank` axes of `target` in C order, and counts back
from the end where it is negative. Each place takes one row of `values`.
"""

from __future__ import annotations

import functools
import math
from string import Template
from typing import Any

import cupy
import numpy

from duarray.backend import DeclinedError, Op
from duarray_cupy._codegen.parameters import DType, stored_type, value_type
from duarray_cupy._codegen.writer import spell
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.packing import converted
from duarray_cupy._routines.table import routine

MAX_RANK = 8  # of `StridedAxes`
CLAIMS_PER_INDEX = 2  # half of the hash table stays empty, which keeps the probes short

UPDATE = Template("""\
struct Update {
    static void apply(${cell}& cell, ${value} value) {
        const ${left_type} left = ${left};
        const auto right = value_of(value);
        const ${result_type} result = ${result};
        store(cell, ${stored});
    }
};""")


def _bits_type(itemsize: int) -> str:
    if itemsize == 16:
        return "Pack<unsigned long long, 2>"
    return value_type(numpy.dtype(f"u{itemsize}"))


@functools.cache
def storing_jobs(itemsize: int, claim: DType) -> tuple[Job, Job]:
    """The job that finds the last index for each place, and the one that writes."""
    types = _bits_type(itemsize), value_type(claim)
    return Job("scatter", "ClaimPlaces", types[1:]), Job("scatter", "Scatter", types)


def adding_job(itemsize: int) -> Job:
    return Job("scatter", "ScatterAdd", (_bits_type(itemsize),))


def _converted(expression: str, dtype: DType) -> str:
    if dtype.char == "e":
        return f"round_to_half(convert<double>({expression}))"
    return f"convert<{value_type(dtype)}>({expression})"


@functools.cache
def updating_job(op: Op, cell: DType, loop: tuple[DType, ...]) -> Job:
    result_type, types = value_type(loop[-1]), (stored_type(cell), stored_type(loop[-2]))
    result = spell(op, loop[0], ["left", "right"], result_type)
    update = UPDATE.substitute(
        cell=types[0],
        value=types[1],
        left_type=value_type(loop[0]),
        left=_converted("value_of(cell)", loop[0]),
        result_type=result_type,
        result=_converted(result, loop[-1]) if loop[-1].char == "e" else result,
        stored=_converted("result", cell),
    )
    return Job("scatter", "ScatterInOrder", (*types, "Update"), definitions=update)


def _axes(array: Any, part: slice) -> list[int]:
    """The fields of `StridedAxes` for some of the array's axes."""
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


def _rows(target: Any, values: Any, rank: int) -> list[int]:
    """The fields of `ScatteredRows`."""
    return [
        *(target.data.ptr, values.data.ptr),
        *(math.prod(values.shape[1:]), values.strides[0] // values.itemsize),
        *_axes(target, slice(rank)),
        *_axes(target, slice(rank, None)),
        *_axes(values, slice(1, None)),
    ]


@routine("scatter")
def scatter(gpu: Gpu, target: Any, places: Any, values: Any, rank: int, ordered: bool) -> Any:
    """With `ordered`, the last of the rows that share a place wins. Otherwise any may."""
    rows, slots = _rows(target, values, rank), math.prod(target.shape[:rank])
    claim = numpy.dtype(numpy.uint32 if places.size < 2**32 else numpy.uint64)
    claiming, writing = storing_jobs(target.itemsize, claim)
    capacity = min(slots, CLAIMS_PER_INDEX * places.size)
    claimed = places, places.size, slots, cupy.zeros(capacity, claim) if ordered else None, capacity
    if ordered:
        claiming.launch(gpu, places.size, *claimed)
    writing.launch(gpu, values.size, *rows, *claimed)
    return ()


@routine("scatter_op")
def scatter_op(
    gpu: Gpu, target: Any, places: Any, values: Any, rank: int, op: Op, loop: tuple[DType, ...]
) -> Any:
    """`ufunc.at`, for places that are not negative."""
    slots = math.prod(target.shape[:rank])
    fields = [*_rows(target, values, rank), places, places.size, slots]
    wide_integers = target.dtype.kind in "iu" and target.itemsize >= 4
    if op.ufunc is numpy.add and wide_integers and values.dtype == target.dtype:
        adding_job(target.itemsize).launch(gpu, values.size, *fields)
    else:
        job = updating_job(op, target.dtype, loop)
        keys = converted(
            gpu, places.ravel(), numpy.min_scalar_type(slots)
        )  # fewer bits sort faster
        job.launch(gpu, values.size, *fields, cupy.argsort(keys))
    return ()
