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

from duarray.backend import Op
from duarray_cupy._gpu import Gpu
from duarray_cupy._parameters import DType, stored_type, value_type
from duarray_cupy._routines.addressing import PRELUDE, axes_of, launch
from duarray_cupy._routines.table import routine
from duarray_cupy._writer import spell

SOURCE = Template("""\
#include "complex.cuh"

namespace duarray {

${prelude}
using Cell = ${cell};
using Value = ${value};
using Claim = unsigned long long;

struct Job {
    Cell* target;
    const Value* values;
    const index_t* places;
    index_t count, width, slots;
    Axes slot_axes, row_axes, value_axes;
    union { Claim* claims; const index_t* order; };
    index_t capacity;
};

inline index_t place_of(const Job& job, index_t i) {
    const index_t place = job.places[i];
    return place < 0 ? place + job.slots : place;
}

inline Cell& cell_at(const Job& job, index_t place, index_t column) {
    return job.target[offset_of(job.slot_axes, place) + offset_of(job.row_axes, column)];
}

inline Value value_at(const Job& job, index_t i, index_t column) {
    return job.values[offset_of(job.value_axes, i * job.width + column)];
}

// A claim is 1 + the last i that names a place. With fewer claims than places, they are hashed.
inline bool is_hashed(const Job& job) { return job.capacity < job.slots; }

inline index_t first_probe(const Job& job, index_t place) {
    return is_hashed(job) ? __umul64hi(place * 0x9e3779b97f4a7c15ull, job.capacity) : place;
}

inline index_t next_probe(const Job& job, index_t probe) {
    return probe + 1 < job.capacity ? probe + 1 : 0;
}

inline bool is_claim_on(const Job& job, Claim claim, index_t place) {
    return !is_hashed(job) || place_of(job, claim - 1) == place;
}

${kernel}
}
""")

CLAIM = """\
extern "C" __global__ void claim(const Job job) {
    // Later indices go first, so that most of the earlier ones need only read.
    for (index_t i = job.count - 1 - first_item(); i >= 0; i -= item_step()) {
        const index_t place = place_of(job, i);
        const Claim mine = i + 1;
        for (index_t probe = first_probe(job, place);; probe = next_probe(job, probe)) {
            Claim seen = *(volatile Claim*)(job.claims + probe);
            if (!seen && !(seen = atomicCAS(job.claims + probe, 0ull, mine))) break;
            if (!is_claim_on(job, seen, place)) continue;
            if (seen < mine) atomicMax(job.claims + probe, mine);
            break;
        }
    }
}
"""

SCATTER = """\
extern "C" __global__ void scatter(const Job job) {
    for (index_t item = first_item(); item < job.count * job.width; item += item_step()) {
        const index_t i = item / job.width, column = item - i * job.width, place = place_of(job, i);
        if (job.claims) {
            index_t probe = first_probe(job, place);
            while (!is_claim_on(job, job.claims[probe], place)) probe = next_probe(job, probe);
            if (job.claims[probe] != i + 1) continue;
        }
        cell_at(job, place, column) = value_at(job, i, column);
    }
}
"""

ADD_INTEGERS = """\
extern "C" __global__ void add_integers(const Job job) {
    for (index_t item = first_item(); item < job.count * job.width; item += item_step()) {
        const index_t i = item / job.width, column = item - i * job.width;
        atomicAdd(&cell_at(job, place_of(job, i), column), value_at(job, i, column));
    }
}
"""

ACCUMULATE = Template("""\
// `order` sorts the places stably. The first thread of each run folds all of it, in NumPy's order.
extern "C" __global__ void accumulate(const Job job) {
    constexpr int DEPTH = 16;
    for (index_t item = first_item(); item < job.count * job.width; item += item_step()) {
        const index_t first = item / job.width, column = item - first * job.width;
        const index_t place = job.places[job.order[first]];
        const auto in_run = [&](index_t j) {
            return j >= 0 && j < job.count && job.places[job.order[j]] == place;
        };
        if (in_run(first - 1)) continue;
        index_t last = first, jump = 1;
        for (; in_run(last + jump); jump *= 2) last += jump;
        while (jump /= 2) last += in_run(last + jump) ? jump : 0;
        Cell cell = cell_at(job, place, column);
        const auto take = [&](Value value) {
            const ${left_type} left = ${left};
            const auto right = value_of(value);
            const ${result_type} result = ${result};
            store(cell, ${stored});
        };
        index_t j = first;
        for (; j + DEPTH - 1 <= last; j += DEPTH) {
            Value batch[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) batch[k] = value_at(job, job.order[j + k], column);
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) take(batch[k]);
        }
        for (; j <= last; ++j) take(value_at(job, job.order[j], column));
        cell_at(job, place, column) = cell;
    }
}
""")

CLAIMS_PER_INDEX = 2
"""The hash table's size. Half of it stays empty, which keeps the probes short."""


@functools.cache
def source_of(kernel: str, cell: str, value: str) -> str:
    return SOURCE.substitute(prelude=PRELUDE, cell=cell, value=value, kernel=kernel)


def bits_type(itemsize: int) -> str:
    if itemsize == 16:
        return "Pack<unsigned long long, 2>"
    return value_type(numpy.dtype(f"u{itemsize}"))


def _converted(expression: str, dtype: DType) -> str:
    if dtype.char == "e":
        return f"round_to_half(convert<double>({expression}))"
    return f"convert<{value_type(dtype)}>({expression})"


@functools.cache
def accumulation(op: Op, cell: DType, loop: tuple[DType, ...]) -> str:
    result_type = value_type(loop[-1])
    result = spell(op, loop[0], ["left", "right"], result_type)
    kernel = ACCUMULATE.substitute(
        left_type=value_type(loop[0]),
        left=_converted("value_of(cell)", loop[0]),
        result_type=result_type,
        result=_converted(result, loop[-1]) if loop[-1].char == "e" else result,
        stored=_converted("result", cell),
    )
    return source_of(kernel, stored_type(cell), stored_type(loop[-2]))


def _job(target: Any, places: Any, values: Any, rank: int) -> tuple[list[int], int]:
    """The fields of `Job` but its last two, and how many elements are written."""
    slots, width = math.prod(target.shape[:rank]), math.prod(target.shape[rank:])
    pointers = [target.data.ptr, values.data.ptr, places.data.ptr]
    axes = [*axes_of(target, slice(rank)), *axes_of(target, slice(rank, None)), *axes_of(values)]
    return [*pointers, places.size, width, slots, *axes], places.size * width


@routine("scatter")
def scatter(gpu: Gpu, target: Any, places: Any, values: Any, rank: int, ordered: bool) -> Any:
    """With `ordered`, the last of the rows that share a place wins. Otherwise any may."""
    job, items = _job(target, places, values, rank)
    if ordered:
        capacity = min(math.prod(target.shape[:rank]), CLAIMS_PER_INDEX * places.size)
        claims = cupy.zeros(capacity, numpy.uint64)
        job += [claims.data.ptr, capacity]
        launch(gpu, source_of(CLAIM, "char", "char"), "claim", places.size, job)
    else:
        job += [0, 0]
    bits = bits_type(target.itemsize)
    launch(gpu, source_of(SCATTER, bits, bits), "scatter", items, job)
    return ()


@routine("scatter_op")
def scatter_op(
    gpu: Gpu, target: Any, places: Any, values: Any, rank: int, op: Op, loop: tuple[DType, ...]
) -> Any:
    """`ufunc.at`, for places that are not negative."""
    job, items = _job(target, places, values, rank)
    wide_integers = target.dtype.kind in "iu" and target.itemsize >= 4
    if op.ufunc is numpy.add and wide_integers and values.dtype == target.dtype:
        bits = bits_type(target.itemsize)
        launch(gpu, source_of(ADD_INTEGERS, bits, bits), "add_integers", items, [*job, 0, 0])
    else:
        source, order = accumulation(op, target.dtype, loop), cupy.argsort(places.ravel())
        launch(gpu, source, "accumulate", items, [*job, order.data.ptr, 0])
    return ()
