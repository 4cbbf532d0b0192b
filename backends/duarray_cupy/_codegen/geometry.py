"""How a kernel's work is dealt out to threads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from duarray.backend import Apply, Kernel, Load, Position, Reduce, Store

BLOCK = 256
PACK_BYTES = 16
COUNTER_BYTES, PARTIAL_BYTES = 1 << 16, 4 << 20
MAX_SPLITS = 4096
PARTIALS_PER_LANE = 16  # that one block adds up; the last does so while the rest of the card waits
HELD_BYTES = 64  # of each value in a thread's registers, or twice that in a row that fills a block
MAX_HELD_LOADS = 4
MIN_CROSSWISE = 4
CHEAP_TO_REPEAT = 6  # operations for each row that every column's thread may as well do
MIN_ROWS_ACROSS = 16
MAX_TRIPS = 64  # longer serial runs would lose accuracy to rounding
MAX_SERIAL_STEPS = 4096  # for one thread, unless the rows are as many
UNROLL_BUDGET = 256  # cheap operations in one thread's batch; more only slows the compiler


class Batch(NamedTuple):
    """A thread takes `items` elements at a time: adjacent ones if `packed`, else interleaved."""

    items: int
    packed: bool


class Rows(NamedTuple):
    """A block is `rows` rows by `lanes` threads, and `splits` blocks share each row."""

    rows: int
    lanes: int
    by_columns: bool  # whether neighbouring threads take neighbouring rows
    splits: int


class Held(NamedTuple):
    """A whole row in registers: each of `lanes` threads has `items`, in runs of adjacent ones."""

    lanes: int
    items: int
    run: int
    blocks: int  # that should fit a multiprocessor's registers; the compiler would settle for fewer

    @property
    def batch(self) -> Batch:
        return Batch(self.items, packed=self.run > 1)


def accesses(kernel: Kernel) -> list[tuple[Load | Store, int]]:
    """Each load and store, with the size of its elements."""
    loads = [(s, s.dtype.itemsize) for s in kernel.steps if type(s) is Load]
    return [*loads, *[(s, kernel.steps[s.value].dtype.itemsize) for s in kernel.stores]]


def fits_32_bits(kernel: Kernel) -> bool:
    limit = 2**31 - 2**26  # leaves room for the last threads to step past the end
    reaches = [math.prod([kernel.shape[a] for a in kernel.outer + kernel.inner]), *kernel.shape]
    for item in (*kernel.steps, *kernel.stores):
        if isinstance(item, (Load, Store, Position)):
            spans = [abs(s) * n for s, n in zip(item.strides, kernel.shape, strict=True)]
            spans += [abs(k.stride) * k.extent + k.extent for k in getattr(item, "lookups", ())]
            reaches.append(abs(item.offset) + sum(spans))
    return all(reach < limit for reach in reaches)


def is_packable(access: Load | Store, axis: int, items: int) -> bool:
    """Whether `items` steps along `axis` are one aligned load or store."""
    if access.strides[axis] != 1 or getattr(access, "lookups", None) or access.offset % items:
        return False
    return not any(s % items for other, s in enumerate(access.strides) if other != axis)


def _most_items(kernel: Kernel, axes: Sequence[int]) -> int:
    """For a batch along `axes`."""
    main = set(kernel.outer + kernel.inner)
    cost = 1
    for step, varies in zip(kernel.steps, kernel.varies, strict=True):
        if not varies.isdisjoint(axes):
            repeats = math.prod([min(kernel.shape[axis], 16) for axis in varies - main])
            cost += repeats * (step.op.cost if type(step) is Apply else type(step) is Load)
    return _floor_power(max(UNROLL_BUDGET // cost, 1))


def axis_across_rows(kernel: Kernel, axes: Sequence[int], batch: Batch) -> int | None:
    """The axis along which a thread should take its elements, if not the last."""
    if batch.packed or len(axes) < 2:
        return None
    for access, _ in accesses(kernel):
        if abs(access.strides[axes[-1]]) > 1:
            for axis in axes[:-1]:
                if access.strides[axis] == 1 and kernel.shape[axis] >= MIN_ROWS_ACROSS:
                    return axis
    long_enough = min(kernel.shape[axes[-2]], kernel.shape[axes[-1]]) >= MIN_ROWS_ACROSS
    return axes[-2] if long_enough else None


def batch_across_rows(kernel: Kernel) -> Batch:
    """A thread's elements fill a 32-byte sector, if there are not too many of them."""
    widest = max([size for _, size in accesses(kernel)])
    most = _most_items(kernel, kernel.outer + kernel.inner)
    return Batch(min(max(2 * PACK_BYTES // widest, 2), 8, most), packed=False)


def _moving(kernel: Kernel, axis: int) -> list[tuple[Load | Store, int]]:
    return [
        (access, size)
        for access, size in accesses(kernel)
        if access.strides[axis] and not getattr(access, "lookups", None)
    ]


def pack_width(kernel: Kernel, axes: Sequence[int], most: int = PACK_BYTES) -> int:
    """How many adjacent elements along `axes` every load and store can take at once."""
    moving = _moving(kernel, axes[-1])
    items = min(PACK_BYTES // max([size for _, size in moving], default=PACK_BYTES), most)
    whole_rows = len(axes) == 1 or kernel.shape[axes[-1]] % items == 0
    return items if whole_rows and all(is_packable(a, axes[-1], items) for a, _ in moving) else 1


def batch_for(kernel: Kernel, axes: Sequence[int]) -> Batch:
    if not axes:
        return Batch(1, packed=False)
    most = _most_items(kernel, axes)
    if (items := pack_width(kernel, axes, most)) > 1:
        return Batch(items, packed=True)
    is_lone = len(_moving(kernel, axes[-1])) == 1 and kernel.inner
    return Batch(min(8 if is_lone else 4, most), packed=False)


def is_serial(kernel: Kernel) -> bool:
    """Whether one thread takes each row. A product's parts could be a zero and an infinity."""
    return any(
        type(step) is Reduce and step.op.ufunc is numpy.multiply and step.dtype.kind in "fc"
        for step in kernel.steps
    )


def is_too_serial(kernel: Kernel) -> bool:
    """Whether the host would be far quicker."""
    if not is_serial(kernel):
        return False
    count, length = (math.prod([kernel.shape[a] for a in x]) for x in (kernel.outer, kernel.inner))
    return length > MAX_SERIAL_STEPS and length > count


def rows_for(kernel: Kernel, batch: Batch, resident_threads: int) -> Rows:
    if is_serial(kernel):
        return Rows(BLOCK, lanes=1, by_columns=True, splits=1)
    count = math.prod([kernel.shape[axis] for axis in kernel.outer])
    batches = -(-math.prod([kernel.shape[axis] for axis in kernel.inner]) // batch.items)
    streams = [
        access.strides
        for access, _ in accesses(kernel)
        if any(access.strides[axis] for axis in kernel.inner)
        and all(access.strides[axis] for axis in kernel.outer[-1:])
    ]

    def fastest(strides: Sequence[int], axes: Sequence[int]) -> float:
        return min([abs(strides[axis]) for axis in axes if strides[axis]], default=math.inf)

    by_columns = any(fastest(s, kernel.outer) < fastest(s, kernel.inner) for s in streams[:1])
    to_fill = _ceiling_power(-(-resident_threads // count))
    if by_columns:
        lanes = max(BLOCK // _ceiling_power(count), min(to_fill, 4))
    else:
        # A row that is read again must still be in the cache, so few rows are open at a time.
        trips = 8 if kernel.splittable else 4
        lanes = (
            max(to_fill, _ceiling_power(batches // trips), min(batches, 8)) if streams else to_fill
        )
    lanes = min(_floor_power(lanes), _ceiling_power(batches), BLOCK)
    rows = BLOCK // lanes
    blocks = -(-count // rows)
    wanted = max(4 * resident_threads // (blocks * BLOCK), batches // (lanes * MAX_TRIPS))
    splits = splits_for(kernel, blocks, rows, min(wanted, batches // (4 * lanes)))
    return Rows(rows, lanes, by_columns, splits)


def splits_for(kernel: Kernel, blocks: int, rows: int, wanted: int) -> int:
    """How many blocks may share each row, given the workspace in which their results meet."""
    if not kernel.splittable:
        return 1
    # The levels of the tree above the first need a fifteenth as much again, and at most three.
    partials = PARTIAL_BYTES // (partial_bytes(kernel) * len(kernel.sweeps) * blocks * rows)
    counters = COUNTER_BYTES // (4 * blocks)
    room = min(
        partials - partials // PARTIALS_PER_LANE - 3, (counters - 3) * (PARTIALS_PER_LANE - 1)
    )
    return max(1, min(wanted, room, MAX_SPLITS))


def partial_bytes(kernel: Kernel) -> int:
    """Room for any of the kernel's totals. The largest is a complex128 with its position."""
    steps = [kernel.steps[number] for number in kernel.sweeps]
    plain = all(type(s) is Reduce and s.op.ufunc and s.dtype.kind != "c" for s in steps)
    return 8 if plain else 32


def held_row(kernel: Kernel, axes: Sequence[int], run: int) -> Held:
    """The threads for one row along `axes`, however many that takes."""
    length = math.prod([kernel.shape[axis] for axis in axes])
    moving = [s.dtype.itemsize for n, s in enumerate(kernel.steps) if axes[-1] in kernel.varies[n]]
    items = max(HELD_BYTES // max([4, *moving]), run)
    is_long = length > BLOCK * items
    if is_long:
        items *= 2
    elif length <= items and axes == kernel.inner:
        items = max(run, 4)  # a thread that walked a row of its own would read memory badly
    return Held(_ceiling_power(-(-length // items)), items, run, 2 if is_long else 4)


def held_between_sweeps(kernel: Kernel, batch: Batch, rows: Rows) -> Held | None:
    """How a row that is swept several times can stay in registers, if it can."""
    if kernel.splittable or rows.by_columns:
        return None
    held = held_row(kernel, kernel.inner, batch.items if batch.packed else 1)
    loads = [s for s in kernel.steps if type(s) is Load and s.strides[kernel.inner[-1]]]
    is_light = len(loads) <= MAX_HELD_LOADS and held.items <= 8 * _most_items(kernel, kernel.inner)
    return held if is_light and held.lanes <= BLOCK else None


def crossing_reductions(kernel: Kernel) -> list[int]:
    """Reductions that give one value for each inner position, over as many as the outer axis."""
    return [
        number
        for number, step in enumerate(kernel.steps)
        if type(step) is Reduce
        and kernel.varies[number] == set(kernel.inner)
        and [kernel.shape[axis] for axis in step.axes] == [kernel.shape[kernel.outer[0]]]
    ]


def is_crosswise(kernel: Kernel, rows: Rows) -> bool:
    """Whether the kernel folds the columns of a narrow matrix, and is better taken by rows."""
    if not (len(kernel.outer) == len(kernel.inner) == 1 and kernel.splittable) or is_serial(kernel):
        return False
    per_row = [
        step.op.cost
        for step, varies in zip(kernel.steps, kernel.varies, strict=True)
        if type(step) is Apply and varies == set(kernel.inner)
    ]
    shares_work = crossing_reductions(kernel) or (
        rows.by_columns and sum(per_row) > CHEAP_TO_REPEAT
    )
    return MIN_CROSSWISE < kernel.shape[kernel.outer[0]] <= BLOCK and bool(shares_work)


def has_rows(kernel: Kernel) -> bool:
    """Whether the inner axes need a loop of their own."""
    spanning = all(kernel.spans_inner(store) for store in kernel.stores)
    sweeping = any(type(s) is Reduce and s.axes == kernel.inner for s in kernel.steps)
    return bool(kernel.inner) and (sweeping or not spanning)


def _floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1


def _ceiling_power(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
