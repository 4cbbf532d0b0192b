"""Cuts a kernel's positions into tiles that stay in the cache, and picks its vectors' axis."""

from __future__ import annotations

import math
from collections.abc import Iterable

from duarray._host import folds
from duarray.backend import Apply, Kernel, Load, Reduce, Store

TILE_BYTES = 16 << 10  # of the widest value
SHORT_AXIS = 48  # a loop over fewer elements takes longer to call than to run
MIN_LANES = 64
LINE = 16  # elements; a tile takes so many along each axis that runs on in some memory
MIN_LEAF = 128  # NumPy's pairwise sum does not halve a shorter run
JOBS_PER_THREAD = 8
SCATTERED_COST = 8  # of a load, in cheap operations


def _footprint(kernel: Kernel, access: Load | Store) -> int:
    return math.prod([n for n, s in zip(kernel.shape, access.strides, strict=True) if s])


def _memory_order(kernel: Kernel, accesses: list[Load | Store]) -> list[int]:
    """The axes from slowest to fastest, each judged by the largest access that moves along it."""
    main = kernel.outer + kernel.inner
    if any(folds.goes_across(kernel.steps[number]) for number in kernel.sweeps):
        main = kernel.inner + kernel.outer
    order = [axis for axis in range(len(kernel.shape)) if axis not in main] + list(main)
    if len(order) > 1:
        largest = sorted(accesses, key=lambda access: -_footprint(kernel, access))
        pace = {a: next((abs(x.strides[a]) for x in largest if x.strides[a]), 1) for a in order}
        order.sort(key=lambda axis: -pace[axis])
    return order


class Tiling:
    """`outer` are the axes that are cut into tiles, and `inner` those that are halved into leaves.

    Values in scratch memory have their axes in `order`, so its last is that of the vectors.
    """

    def __init__(self, kernel: Kernel, threads: int) -> None:
        self._shape = shape = kernel.shape
        loads = [step for step in kernel.steps if type(step) is Load]
        accesses: list[Load | Store] = [*kernel.stores, *loads]
        by_memory = _memory_order(kernel, accesses)
        self.order = self._with_long_axes_last(by_memory)
        self.outer = [axis for axis in by_memory if axis in kernel.outer]
        sweeps = [kernel.steps[number] for number in kernel.sweeps]
        may_split = bool(kernel.inner) and kernel.splittable and folds.may_halve(sweeps)
        self.inner = list(kernel.inner) if may_split else []
        self._spans = {*kernel.varies, frozenset(kernel.outer + kernel.inner)}
        length = math.prod([shape[axis] for axis in self.inner])

        # The inner axes are cut as one, which stands in the place of their fastest.
        self.extents = [1 if axis in self.outer else n for axis, n in enumerate(shape)]
        self.leaf = min(length, MIN_LEAF if any(map(folds.is_pairwise, sweeps)) else LINE // 2)
        if len(shape) > 1:
            for access in accesses:
                moving = [axis for axis, stride in enumerate(access.strides) if stride]
                if len(moving) > 1:
                    self._widen(min(moving, key=lambda a: abs(access.strides[a])), LINE, length)
            self._widen(self.order[-1], MIN_LANES, length)
        limit = TILE_BYTES // max([step.dtype.itemsize for step in kernel.steps])
        if sweeps:  # their results take no room, and their rows should be long
            limit *= 2 if any(type(step) is Apply for step in kernel.steps) else 16
        for axis in reversed(by_memory):
            own = self.leaf if axis in self.inner else self.extents[axis]
            self._widen(axis, own * limit // self._volume(axis), length)
        for axis in self.outer:
            pieces = -(-shape[axis] // self.extents[axis])
            if pieces > 1 and self.extents[axis] > LINE:  # so that the last is no sliver
                self.extents[axis] = -(-shape[axis] // (pieces * LINE)) * LINE

        self.halvings = 0
        if self.inner and self.leaf >= length:
            self.inner, self.leaf = [], 1
        elif self.inner and not any(map(folds.is_carried, sweeps)):
            tiles = math.prod([-(-shape[axis] // self.extents[axis]) for axis in self.outer])
            wanted = (JOBS_PER_THREAD * threads // tiles).bit_length() - 1
            self.halvings = max(min(wanted, (length // (self.leaf + 16)).bit_length() - 1), 0)

    def _with_long_axes_last(self, axes: list[int]) -> list[int]:
        if len(axes) < 2:
            return axes
        long = [axis for axis in axes if self._shape[axis] >= SHORT_AXIS]
        long = long or [max(reversed(axes), key=self._shape.__getitem__)]
        return [axis for axis in axes if axis not in long] + long

    def _widen(self, axis: int, extent: int, length: int) -> None:
        if axis in self.inner:
            self.leaf = max(self.leaf, min(extent, length))
        elif axis in self.outer:
            self.extents[axis] = max(self.extents[axis], min(extent, self._shape[axis]))

    def _size(self, axes: Iterable[int]) -> int:
        size = math.prod([self.extents[axis] for axis in axes if axis not in self.inner])
        return size if set(axes).isdisjoint(self.inner) else size * self.leaf

    def _volume(self, axis: int) -> int:
        """Of the largest value that grows with the axis."""
        return max([self._size(axes) for axes in self._spans if axis in axes], default=1)


def work_of(kernel: Kernel) -> int:
    """In cheap operations on eight bytes."""
    weights = {frozenset(kernel.outer): 8 * len(kernel.stores)}
    for step, axes in zip(kernel.steps, kernel.varies, strict=True):
        cost = step.op.cost if type(step) is Apply else 1
        if type(step) is Load and axes and 1 not in step.strides:
            cost = SCATTERED_COST
        axes = axes.union(step.axes) if type(step) is Reduce else axes
        weights[axes] = weights.get(axes, 0) + cost * step.dtype.itemsize
    sizes = [math.prod([kernel.shape[axis] for axis in axes]) for axes in weights]
    return sum([size * weight for size, weight in zip(sizes, weights.values(), strict=True)]) // 8
