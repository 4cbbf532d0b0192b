"""Tidies a kernel's axes: unrolls the very short ones, and merges those that run on in memory."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from duarray._layout import Shape
from duarray.backend import Kernel, Load, Position, Reduce, Step, Store, Window, renumbered


class Steps(list[Step]):
    """A list of steps in which equal ones are shared."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[type, Step], int] = {}

    def add(self, step: Step) -> int:
        number = self._numbers.setdefault((type(step), step), len(self))
        if number == len(self):
            self.append(step)
        return number


def simplified(
    shape: Shape,
    outer: tuple[int, ...],
    inner: tuple[int, ...],
    unrolled: frozenset[int],
    steps: Sequence[Step],
    stores: Sequence[Store],
) -> Kernel:
    unrolled &= set(outer)
    if unrolled:
        steps, stores = _unroll(shape, sorted(unrolled), steps, stores)
        outer = tuple([axis for axis in outer if axis not in unrolled])
    if len(shape) < 2 and not unrolled:
        return Kernel(shape, outer, inner, tuple(steps), tuple(stores))
    return _merge_axes(list(shape), outer, inner, steps, stores)


def _unroll(
    shape: Shape, axes: list[int], steps: Sequence[Step], stores: Sequence[Store]
) -> tuple[Sequence[Step], list[Store]]:
    """Copy the kernel for each position along `axes`. What does not vary with them is shared."""
    copies, all_stores = Steps(), []
    for position in itertools.product(*[range(shape[axis]) for axis in axes]):
        fixed = dict(zip(axes, position, strict=True))
        numbers: list[int] = []
        for original in steps:
            step = renumbered(original, numbers.__getitem__)
            if type(step) is Load or type(step) is Position:
                offset, strides = _fix(step.offset, step.strides, fixed)
                step = step._replace(offset=offset, strides=strides)
            elif type(step) is Window:
                rest = tuple([bound for bound in step.bounds if bound[0] not in fixed])
                within = all(lo <= fixed.get(axis, lo) < hi for axis, lo, hi in step.bounds)
                if not (within and rest):
                    numbers.append(step.inside if within else step.outside)
                    continue
                step = step._replace(bounds=rest)
            numbers.append(copies.add(step))
        all_stores += [
            Store(store.array, *_fix(store.offset, store.strides, fixed), numbers[store.value])
            for store in stores
        ]
    return _pruned(copies, all_stores)


def _fix(offset: int, strides: Shape, fixed: dict[int, int]) -> tuple[int, Shape]:
    offset += sum([strides[axis] * position for axis, position in fixed.items()])
    return offset, tuple([0 if axis in fixed else s for axis, s in enumerate(strides)])


def _pruned(steps: Sequence[Step], stores: list[Store]) -> tuple[list[Step], list[Store]]:
    needed = {store.value for store in stores}
    for number in reversed(range(len(steps))):
        if number in needed:
            needed.update(steps[number].args)
    numbers = {old: new for new, old in enumerate(sorted(needed))}
    kept = [renumbered(steps[old], numbers.__getitem__) for old in numbers]
    return kept, [store._replace(value=numbers[store.value]) for store in stores]


def _merge_axes(
    shape: list[int],
    outer: tuple[int, ...],
    inner: tuple[int, ...],
    steps: Sequence[Step],
    stores: Sequence[Store],
) -> Kernel:
    strided = {s.strides for s in steps if type(s) is Load or type(s) is Position}
    strided.update([store.strides for store in stores])
    bounded = {bound[0] for step in steps if type(step) is Window for bound in step.bounds}

    def merge(axes: tuple[int, ...]) -> list[int]:
        kept = list(axes[:1])
        for fast in axes[1:]:
            slow = kept[-1]
            free = slow not in bounded and fast not in bounded
            if free and all(s[slow] == s[fast] * extents[fast] for s in strided):
                shape[fast] *= shape[kept.pop()]
            kept.append(fast)
        return kept

    extents = tuple(shape)
    new_outer, new_inner = merge(outer), merge(inner)
    serial = {a for s in steps if type(s) is Reduce and s.axes != inner for a in s.axes}
    order = [*new_outer, *new_inner, *sorted(serial)]
    place = {axis: number for number, axis in enumerate(order)}

    def moved(step: Step) -> Step:
        if type(step) is Load or type(step) is Position:
            return step._replace(strides=tuple([step.strides[axis] for axis in order]))
        if type(step) is Window:
            return step._replace(bounds=tuple([(place[a], lo, hi) for a, lo, hi in step.bounds]))
        if type(step) is Reduce:
            return step._replace(axes=tuple([place[a] for a in step.axes if a in place]))
        return step

    return Kernel(
        tuple([shape[axis] for axis in order]),
        tuple(range(len(new_outer))),
        tuple(range(len(new_outer), len(new_outer) + len(new_inner))),
        tuple(map(moved, steps)),
        tuple([s._replace(strides=tuple([s.strides[axis] for axis in order])) for s in stores]),
    )
