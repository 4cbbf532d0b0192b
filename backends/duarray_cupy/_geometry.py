"""How a kernel's work is dealt out to threads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from duarray.backend import Apply, Kernel, Load, Position, Reduce, Store

BLOCK = 256
PACK_BYTES = 16
COUNTER_BYTES, PARTIAL_BYTES = 1 << 16, 4 << 20
PARTIAL_SLOT = 32  # the largest accumulator: a complex128 with its position
MAX_SPLITS = 4096
MAX_PARTIALS_PER_LANE = 32  # the last block adds them up while the rest of the card waits
MIN_ROWS_ACROSS = 16
MAX_TRIPS = 64  # longer serial runs would lose accuracy to rounding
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
    return max(reaches) < limit


def is_packable(access: Load | Store, axis: int, items: int) -> bool:
    """Whether `items` steps along `axis` are one aligned load or store."""
    if access.strides[axis] != 1 or getattr(access, "lookups", None) or access.offset % items:
        return False
    return not any(s % items for other, s in enumerate(access.strides) if other != axis)


def _most_items(kernel: Kernel) -> int:
    main = set(kernel.outer + kernel.inner)
    cost = 1
    for step, varies in zip(kernel.steps, kernel.varies, strict=True):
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
    return Batch(min(max(2 * PACK_BYTES // widest, 2), 8, _most_items(kernel)), packed=False)


def batch_for(kernel: Kernel, axes: Sequence[int]) -> Batch:
    if not axes:
        return Batch(1, packed=False)
    most = _most_items(kernel)
    moving = [
        (access, size)
        for access, size in accesses(kernel)
        if access.strides[axes[-1]] and not getattr(access, "lookups", None)
    ]
    items = min(PACK_BYTES // max([size for _, size in moving], default=PACK_BYTES), most)
    whole_rows = len(axes) == 1 or kernel.shape[axes[-1]] % items == 0
    if items > 1 and whole_rows and all(is_packable(a, axes[-1], items) for a, _ in moving):
        return Batch(items, packed=True)
    return Batch(min(8 if len(moving) == 1 and kernel.inner else 4, most), packed=False)


def rows_for(kernel: Kernel, batch: Batch, resident_threads: int) -> Rows:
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
    blocks, splits = -(-count // rows), 1
    if kernel.splittable and blocks <= COUNTER_BYTES // 4:
        room = PARTIAL_BYTES // (PARTIAL_SLOT * len(kernel.sweeps) * blocks * rows)
        wanted = max(4 * resident_threads // (blocks * BLOCK), batches // (lanes * MAX_TRIPS))
        wanted = min(
            wanted, max(resident_threads // (blocks * BLOCK), MAX_PARTIALS_PER_LANE * lanes)
        )
        splits = max(1, min(wanted, batches // (4 * lanes), room, MAX_SPLITS))
    return Rows(rows, lanes, by_columns, splits)


def has_rows(kernel: Kernel) -> bool:
    """Whether the inner axes need a loop of their own."""
    spanning = all(kernel.spans_inner(store) for store in kernel.stores)
    sweeping = any(type(s) is Reduce and s.axes == kernel.inner for s in kernel.steps)
    return bool(kernel.inner) and (sweeping or not spanning)


def _floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1


def _ceiling_power(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
