"""Cuts a kernel's iteration space into tiles that stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator

from duarray.backend import Kernel, Load, Store, Window

TILE_BYTES = 1 << 19  # of the widest value; smaller tiles would queue for the interpreter lock
MANY_THREADS_TILE_BYTES = 1 << 20
MIN_RUN = 48  # NumPy's loops are slow over a last axis shorter than this
MAX_COLUMNS = 2048

Box = tuple[tuple[int, ...], tuple[int, ...]]  # origin and extents


def _memory_order(kernel: Kernel) -> list[int]:
    """The axes from slowest to fastest in the kernel's largest access."""
    accesses: list[Load | Store] = [*kernel.stores, *(s for s in kernel.steps if type(s) is Load)]

    def footprint(access: Load | Store) -> int:
        return math.prod([n for n, s in zip(kernel.shape, access.strides, strict=True) if s])

    strides = max(accesses, key=footprint).strides
    axes = range(len(kernel.shape))
    return sorted(axes, key=lambda axis: -abs(strides[axis])) if all(strides) else list(axes)


class Tiling:
    def __init__(self, kernel: Kernel, threads: int) -> None:
        self._shape = shape = kernel.shape
        bounds = [bound for step in kernel.steps if type(step) is Window for bound in step.bounds]
        self._edges = [  # of the windows, along each axis
            sorted({edge for bounded, *ends in bounds if bounded == axis for edge in ends})
            for axis in range(len(shape))
        ]
        order = _memory_order(kernel)
        tile_bytes = TILE_BYTES if threads <= 2 else MANY_THREADS_TILE_BYTES
        limit = tile_bytes // max([step.dtype.itemsize for step in kernel.steps])
        spans = {*kernel.varies, frozenset(kernel.outer)}
        spans.update(
            [frozenset(kernel.outer + kernel.inner) for s in kernel.stores if kernel.spans_inner(s)]
        )
        extents = list(shape)

        def volume() -> int:
            return max(math.prod([extents[axis] for axis in span]) for span in spans)

        row = math.prod([shape[axis] for axis in kernel.inner])
        by_columns = bool(kernel.inner) and order[-1] in kernel.outer
        may_split = kernel.splittable and row > (limit // MAX_COLUMNS if by_columns else limit)
        if by_columns and may_split:
            extents[order[-1]] = min(extents[order[-1]], MAX_COLUMNS)  # keeps partial sums small
        for axis in order:
            if volume() > limit and (axis in kernel.outer or (may_split and axis in kernel.inner)):
                pieces = -(-extents[axis] // max(1, extents[axis] * limit // volume()))
                pieces += -pieces % threads if pieces < 8 * threads else 0
                extents[axis] = -(-extents[axis] // pieces)
        self.extents = tuple(extents)
        self.split = any(extents[axis] < shape[axis] for axis in kernel.inner)
        if len(order) > 1 and extents[order[-1]] < MIN_RUN:
            longest = max(order, key=extents.__getitem__)
            order = [*(axis for axis in order if axis != longest), longest]
        self.order = tuple(order)  # of the axes in scratch memory
        self.count = math.prod([-(-n // e) for n, e in zip(shape, extents, strict=True)])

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
