"""Cuts a kernel's iteration space into tiles that stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator

from duarray.backend import Apply, Kernel, Load, Reduce, Store, Window

TILE_BYTES = 1 << 19  # of the widest value; smaller tiles would queue for the interpreter lock
LARGE_TILE_BYTES = 1 << 20  # for more threads, or for a kernel that gains little from the cache
FEW_STEPS = 24
MIN_RUN = 48  # NumPy's loops are slow over a last axis shorter than this
MAX_COLUMNS = 2048
MIN_THREADED_CALL = 12_000  # threads would spend shorter calls waking each other for the lock
MIN_UNBUFFERED, BUFFER_SIZE = 256, 8192  # elements
STREAMED_FACTOR = 3  # how much larger a tile's inputs may be, which take no scratch memory
MAX_STREAMED = 400_000  # elements; BLAS would start its own threads for more

Box = tuple[tuple[int, ...], tuple[int, ...]]  # origin and extents


def _memory_order(kernel: Kernel) -> list[int]:
    """The axes from slowest to fastest in the kernel's largest access."""
    accesses: list[Load | Store] = [*kernel.stores, *(s for s in kernel.steps if type(s) is Load)]

    def footprint(access: Load | Store) -> int:
        return math.prod([n for n, s in zip(kernel.shape, access.strides, strict=True) if s])

    main = [*kernel.outer, *kernel.inner]
    widest = max(accesses, key=lambda a: (footprint(a), all(a.strides[axis] for axis in main)))
    order = sorted({*main, *[axis for axes in kernel.varies for axis in axes]})
    if all(widest.strides[axis] for axis in order):
        order.sort(key=lambda axis: -abs(widest.strides[axis]))
    elif all(widest.strides[axis] for axis in main):
        order[: len(main)] = sorted(main, key=lambda axis: -abs(widest.strides[axis]))
    return [axis for axis in range(len(kernel.shape)) if axis not in order] + order


def _is_flat(kernel: Kernel, order: list[int]) -> bool:
    """Whether a short last axis does no harm: NumPy can merge it away, or BLAS sums it."""
    for step, axes in zip(kernel.steps, kernel.varies, strict=True):
        given = [kernel.varies[arg] for arg in step.args if kernel.varies[arg]]
        if type(step) is Reduce:
            is_sum = step.op.name == "add" and step.dtype.char in "fd" and len(step.axes) == 1
            if not is_sum or len(given) != len(step.args) or len(given[0]) > 2:
                return False
        elif len(axes) > 1 and (type(step) is Window or any(each != axes for each in given)):
            return False
        if type(step) is Load and len(axes) > 1 and any(step.strides):
            strides = [step.strides[axis] for axis in order if axis in axes]
            extents = [kernel.shape[axis] for axis in order if axis in axes]
            if strides != [math.prod(extents[n:]) for n in range(1, len(extents) + 1)]:
                return False
    return bool(kernel.inner)


def _mean_call(kernel: Kernel, extents: list[int]) -> float:
    """The work of a tile's average NumPy call, in cheap operations on one element."""
    calls = [
        math.prod([extents[axis] for axis in axes.union(*[kernel.varies[a] for a in step.args])])
        * (step.op.cost if type(step) is Apply else 1)
        for step, axes in zip(kernel.steps, kernel.varies, strict=True)
        if step.args and (axes or type(step) is Reduce)
    ]
    return sum(calls) / len(calls) if calls else math.inf


class Tiling:
    def __init__(self, kernel: Kernel, threads: int) -> None:
        self._shape = shape = kernel.shape
        bounds = [bound for step in kernel.steps if type(step) is Window for bound in step.bounds]
        self._edges = [  # of the masks, along each axis
            sorted({edge for bounded, *ends in bounds if bounded == axis for edge in ends})
            for axis in range(len(shape))
        ]
        order = _memory_order(kernel)
        tile_bytes = (
            TILE_BYTES if threads <= 2 and len(kernel.steps) > FEW_STEPS else LARGE_TILE_BYTES
        )
        limit = tile_bytes // max([step.dtype.itemsize for step in kernel.steps])
        is_flat = _is_flat(kernel, order)
        spans = {frozenset(kernel.outer)}
        streams: set[frozenset[int]] = {frozenset()}
        for step, axes in zip(kernel.steps, kernel.varies, strict=True):
            (streams if is_flat and type(step) is Load and not step.lookups else spans).add(axes)
        factor = min(STREAMED_FACTOR, max(MAX_STREAMED // limit, 1))
        spans.update(
            [frozenset(kernel.outer + kernel.inner) for s in kernel.stores if kernel.spans_inner(s)]
        )
        extents = list(shape)

        def volume() -> int:
            stored, streamed = (
                max([math.prod([extents[axis] for axis in axes]) for axes in each])
                for each in (spans, streams)
            )
            return max(stored, streamed // factor)

        row = math.prod([shape[axis] for axis in kernel.inner])
        fastest = [axis for axis in order if axis in kernel.outer + kernel.inner][-1:]
        by_columns = bool(kernel.inner) and fastest[0] in kernel.outer
        may_split = kernel.splittable and row > (limit // MAX_COLUMNS if by_columns else limit)
        if by_columns and may_split:
            extents[fastest[0]] = min(shape[fastest[0]], MAX_COLUMNS)  # keeps partial sums small
        for axis in order:
            if volume() > limit and (axis in kernel.outer or (may_split and axis in kernel.inner)):
                pieces = -(-extents[axis] // max(1, extents[axis] * limit // volume()))
                pieces += -pieces % threads if pieces < 8 * threads else 0
                extents[axis] = -(-extents[axis] // pieces)
        self.extents = tuple(extents)
        self.split = any(extents[axis] < shape[axis] for axis in kernel.inner)
        if len(order) > 1 and extents[order[-1]] < MIN_RUN and not is_flat:
            longest = max(order, key=extents.__getitem__)
            order = [*(axis for axis in order if axis != longest), longest]
        self.order = tuple(order)  # of the axes in scratch memory
        # With a longer buffer, NumPy would copy the rows of a tile in order to join them.
        run = extents[order[-1]] if len(order) > 1 else 0
        self.buffer_size = (
            run // 32 * 16 if MIN_UNBUFFERED <= run < 2 * BUFFER_SIZE else BUFFER_SIZE
        )
        self.count = math.prod([-(-n // e) for n, e in zip(shape, extents, strict=True)])
        self.threads = self.count if _mean_call(kernel, extents) >= MIN_THREADED_CALL else 1

    def tiles(self) -> Iterator[tuple[Box, Hashable]]:
        """Each tile, with a key that is the same for those that one program can compute."""
        starts = [range(0, n, step) for n, step in zip(self._shape, self.extents, strict=True)]
        sizes = [[min(r.step, r.stop - start) for start in r] for r in starts]
        kinds = [
            [_kind(start, size, edges) for start, size in zip(axis_starts, axis_sizes, strict=True)]
            for axis_starts, axis_sizes, edges in zip(starts, sizes, self._edges, strict=True)
        ]
        boxes = zip(itertools.product(*starts), itertools.product(*sizes), strict=True)
        return zip(boxes, itertools.product(*kinds), strict=True)


def _kind(start: int, size: int, edges: list[int]) -> tuple[int, ...]:
    return size, *[min(max(edge - start, 0), size) for edge in edges]
