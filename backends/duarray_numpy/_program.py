"""The NumPy calls that compute one shape of tile, with their scratch memory worked out once.

Every value is an array with one dimension for each kernel axis, of extent 1 where it does not vary.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from duarray.backend import (
    Apply,
    Kernel,
    Load,
    Position,
    Reduce,
    Scalar,
    Step,
    Store,
    Undefined,
    Window,
)
from duarray_numpy import _calls
from duarray_numpy._calls import Call

Region = tuple[tuple[int, int], ...]  # start and stop on each axis, from the tile's origin
ALIGNMENT = 64


class MemoryView(NamedTuple):
    """A slot that each tile points at its own part of an argument. Offsets count bytes."""

    slot: int
    array: int
    dtype: numpy.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    pace: tuple[int, ...]  # how the offset moves with the tile's origin


class Instruction(NamedTuple):
    function: Call
    operands: tuple[int, ...]
    out: int
    step: int
    in_place: bool = False  # whether `out` may be the memory of an operand


class Program:
    """Slots hold the values. `masks` gives each mask's bounds within the tile, or None.

    With `partial`, it computes the stores that span the inner axes and the tile's share of each
    sweep. With `given`, those sweeps are loaded from extra arguments and the other stores are made.
    """

    def __init__(
        self,
        kernel: Kernel,
        order: tuple[int, ...],
        extents: tuple[int, ...],
        masks: Mapping[int, Region | None],
        *,
        partial: bool = False,
        given: Mapping[int, Load] | None = None,
    ) -> None:
        self.instructions: list[Instruction] = []
        self.views: list[MemoryView] = []
        self.counters: list[tuple[int, int, tuple[int, ...]]] = []  # slot, offset and pace
        self.scalars: list[tuple[int, int, numpy.dtype[Any]]] = []  # slot, scalar and dtype
        self.wholes: list[tuple[int, int, numpy.dtype[Any]]] = []  # slot, array and dtype
        self.constants: dict[int, Any] = {}
        self.scratch: dict[int, tuple[tuple[int, ...], numpy.dtype[Any]]] = {}
        self.parts: dict[int, tuple[int, Any]] = {}  # slots that are a slice of a scratch slot
        self.results: list[int] = []
        self.slot_count = 0
        self._kernel, self._order, self._masks = kernel, order, masks
        self._steps = [(given or {}).get(n, step) for n, step in enumerate(kernel.steps)]
        self._given = given or {}
        self._partial = partial
        self._whole: Region = tuple([(0, extent) for extent in extents])
        self._slots: dict[tuple[int, Region], int] = {}
        readers = [(n, s) for n, s in enumerate(kernel.steps) if not _is_for_blas(s)]
        self._read_by_ufuncs = {arg for _, step in readers for arg in step.args}
        self._broadcast = {
            a for n, s in readers for a in s.args if kernel.varies[a] < kernel.varies[n]
        }
        stores = kernel.stores
        if partial or given:
            stores = tuple([s for s in stores if kernel.spans_inner(s) == partial])
        sweeps = kernel.sweeps if partial else []
        self._evaluate([*(store.value for store in stores), *sweeps], self._whole)
        for number in sweeps:
            self._keep_partial(number)
        self._store(stores)
        self.offsets, self.scratch_bytes = self._allocate()

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def _shape(self, axes: frozenset[int], region: Region) -> tuple[int, ...]:
        return tuple([region[a][1] - region[a][0] if a in axes else 1 for a in self._order])

    def _key(self, number: int, region: Region) -> tuple[int, Region]:
        axes = self._kernel.varies[number]
        return number, tuple([ends for axis, ends in enumerate(region) if axis in axes])

    def _slot(self, number: int, region: Region) -> int | None:
        """The slot of a step over `region`, which may be a slice of one over the whole tile."""
        key = self._key(number, region)
        if key not in self._slots:
            whole = self._slots.get(self._key(number, self._whole))
            if whole not in self.scratch:
                return None
            axes = self._kernel.varies[number]
            index = tuple([slice(*region[a]) if a in axes else slice(None) for a in self._order])
            self._slots[key] = self._new_slot()
            self.parts[self._slots[key]] = whole, index
        return self._slots[key]

    def _operands(self, numbers: Sequence[int], region: Region) -> tuple[int, ...]:
        return tuple([self._slots[self._key(number, region)] for number in numbers])

    def _pieces(self, number: int, region: Region) -> list[tuple[int, Region]]:
        """A chain of masked stores as the steps to lay down, bottom first, and where each goes."""
        pieces = []
        while type(step := self._steps[number]) is Window:
            bounds = self._masks[number]
            box = bounds and tuple(
                [(max(a, c), min(b, d)) for (a, b), (c, d) in zip(bounds, region, strict=True)]
            )
            if box == region:
                number = step.inside
                continue
            if box and all(start < stop for start, stop in box):
                pieces.append((step.inside, box))
            number = step.outside
        if type(step) is not Undefined or not pieces:
            pieces.append((number, region))
        return pieces[::-1]

    def _evaluate(self, targets: Sequence[int], region: Region) -> None:
        needed: set[int] = set()
        waiting = list(targets)
        while waiting:
            number = waiting.pop()
            if number not in needed and self._slot(number, region) is None:
                needed.add(number)
                if type(self._steps[number]) is Window:
                    waiting += [n for n, box in self._pieces(number, region) if box == region]
                else:
                    waiting += self._steps[number].args
        for number in sorted(needed):
            self._slots[self._key(number, region)] = self._emit(number, region)

    def _call(
        self,
        function: Call,
        operands: tuple[int, ...],
        number: int,
        region: Region,
        dtype: numpy.dtype[Any] | None = None,
    ) -> int:
        slot, step = self._new_slot(), self._steps[number]
        shape = self._shape(self._kernel.varies[number], region)
        self.scratch[slot] = shape, step.dtype if dtype is None else dtype
        in_place = isinstance(function, numpy.ufunc)
        self.instructions.append(Instruction(function, operands, slot, number, in_place))
        return slot

    def _emit(self, number: int, region: Region) -> int:
        step = self._steps[number]
        if type(step) is Apply:
            return self._call(_calls.apply(step), self._operands(step.args, region), number, region)
        if type(step) is Load:
            return self._load(step, number, region)
        if type(step) is Reduce:
            return self._reduce(step, number, region)
        if type(step) is Window:
            return self._masked(number, region)
        slot = self._new_slot()
        if type(step) is Scalar:
            self.scalars.append((slot, step.slot, step.dtype))
        elif type(step) is Position:
            shape = self._shape(self._kernel.varies[number], region)
            self.constants[slot] = _calls.count([step.strides[a] for a in self._order], shape)
            return self._call(numpy.add, (slot, self._counter(step, region)), number, region)
        else:
            self.constants[slot] = numpy.ones((), step.dtype)
        return slot

    def _counter(self, step: Load | Position, region: Region) -> int:
        slot = self._new_slot()
        self.counters.append((slot, _start(step, region), step.strides))
        return slot

    def _view(self, access: Load | Store, dtype: numpy.dtype[Any], region: Region) -> MemoryView:
        axes = frozenset([axis for axis, stride in enumerate(access.strides) if stride])
        pace = tuple([stride * dtype.itemsize for stride in access.strides])
        strides = tuple([pace[axis] for axis in self._order])
        offset, shape = _start(access, region) * dtype.itemsize, self._shape(axes, region)
        self.views.append(
            MemoryView(self._new_slot(), access.array, dtype, shape, strides, offset, pace)
        )
        return self.views[-1]

    def _load(self, step: Load, number: int, region: Region) -> int:
        if step.lookups:
            memory = self._new_slot()
            self.wholes.append((memory, step.array, step.dtype))
            strides = [step.strides[axis] for axis in self._order]
            moving = frozenset([axis for axis, stride in enumerate(step.strides) if stride])
            gather = _calls.gather(step.lookups, strides, self._shape(moving, region))
            operands = (memory, self._counter(step, region), *self._operands(step.args, region))
            return self._call(gather, operands, number, region)
        view = self._view(step, step.dtype, region)
        scattered = view.strides and view.strides[-1] not in (0, step.dtype.itemsize)
        spread = sum([extent > 1 for extent in view.shape]) > 1 or number in self._broadcast
        if scattered and (spread or view.strides[-1] < 0) and number in self._read_by_ufuncs:
            return self._call(_calls.copy, (view.slot,), number, region)  # ufuncs then use SIMD
        return view.slot

    def _masked(self, number: int, region: Region) -> int:
        pieces, axes = self._pieces(number, region), self._kernel.varies[number]
        places, operands = [], []
        for piece, box in pieces:
            self._evaluate([piece], box)
            operands.append(self._slots[self._key(piece, box)])
            ends = [(b[0] - r[0], b[1] - r[0]) for b, r in zip(box, region, strict=True)]
            places.append(
                tuple([slice(*ends[a]) if a in axes else slice(None) for a in self._order])
            )
        if pieces[0][1] == region and len(pieces) == 1 and self._kernel.varies[piece] == axes:
            return operands[0]
        return self._call(_calls.assemble(places), tuple(operands), number, region)

    def _reduced(self, step: Reduce, region: Region) -> tuple[tuple[int, ...], tuple[int, ...]]:
        axes = tuple([self._order.index(axis) for axis in step.axes])
        return axes, self._shape(self._kernel.varies[step.args[0]] | set(step.axes), region)

    def _reduce(self, step: Reduce, number: int, region: Region) -> int:
        operands, (axes, shape) = self._operands(step.args, region), self._reduced(step, region)
        if len(operands) == 2:
            return self._call(_calls.sum_of_products(axes[0], shape), operands, number, region)
        fold = _calls.reduce(step.op, step.dtype, axes, shape)
        # Partial sums of float16 must not round or overflow where NumPy's running total would not.
        wide = self._partial and step.dtype == numpy.float16 and step.axes == self._kernel.inner
        dtype = numpy.dtype(numpy.float32) if wide else None
        return self._call(fold, operands, number, region, dtype)

    def _keep_partial(self, number: int) -> None:
        step, region = self._steps[number], self._whole
        assert type(step) is Reduce
        self.results += self._operands([number], region)
        if step.op.ufunc is None:
            axes, shape = self._reduced(step, region)
            operands = self._operands([step.args[0], number], region)
            dtype = self._steps[step.args[0]].dtype
            best = self._call(_calls.best_value(axes[0], shape), operands, number, region, dtype)
            self.results.append(best)

    def _store(self, stores: Sequence[Store]) -> None:
        """Write the results last of all, or straight from their ufunc where nothing can tell."""
        loads = {view.slot: view.array for view in self.views}
        stored = {store.array for store in stores}
        values = []
        for store in stores:
            (slot,) = self._operands([store.value], self._whole)
            if len(stores) > 1 and loads.get(slot) in stored:
                slot = self._call(_calls.copy, (slot,), store.value, self._whole)
            values.append(slot)
        for store, slot in zip(stores, values, strict=True):
            view = self._view(store, self._steps[store.value].dtype, self._whole)
            if not self._write_directly(slot, view, loads, values):
                self.instructions.append(Instruction(_calls.copy, (slot,), view.slot, store.value))

    def _write_directly(
        self, slot: int, view: MemoryView, loads: dict[int, int], values: list[int]
    ) -> bool:
        sliced = any(whole == slot for whole, _ in self.parts.values())
        if slot not in self.scratch or values.count(slot) > 1 or sliced:
            return False
        # NumPy 2.4's isfinite is wrong into a strided `out` on AVX-512.
        if self.scratch[slot][0] != view.shape or view.strides[-1:] != (view.dtype.itemsize,):
            return False
        place = next(n for n, made in enumerate(self.instructions) if made.out == slot)
        later = self.instructions[place + self.instructions[place].in_place :]
        if any(loads.get(operand) == view.array for made in later for operand in made.operands):
            return False
        del self.scratch[slot]
        self.views[-1] = view._replace(slot=slot)
        return True

    def _allocate(self) -> tuple[dict[int, int], int]:
        """Give each scratch slot a place in the arena, reusing those that nothing reads again."""
        last_use = dict.fromkeys(self.results, len(self.instructions))
        for place, instruction in reversed(list(enumerate(self.instructions))):
            for operand in instruction.operands:
                last_use.setdefault(self.parts.get(operand, (operand,))[0], place)
        dying: dict[int, list[int]] = {}
        for slot, place in last_use.items():
            if slot in self.scratch:
                dying.setdefault(place, []).append(slot)
        offsets: dict[int, int] = {}
        free: dict[int, list[int]] = {}
        top = 0
        for place, made in enumerate(self.instructions):
            done = dying.get(place, [])
            if made.out in self.scratch:
                whole_only = made.in_place and not any(o in self.parts for o in made.operands)
                twins = [
                    s for s in done if whole_only and self.scratch[s] == self.scratch[made.out]
                ]
                size = self._size(made.out)
                if twins:
                    done.remove(twins[0])
                    offsets[made.out] = offsets[twins[0]]
                elif free.get(size):
                    offsets[made.out] = free[size].pop()
                else:
                    offsets[made.out], top = top, top + size
            for slot in done:
                free.setdefault(self._size(slot), []).append(offsets[slot])
        return offsets, top

    def _size(self, slot: int) -> int:
        shape, dtype = self.scratch[slot]
        return -(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT


def _is_for_blas(step: Step) -> bool:
    return type(step) is Reduce and len(step.args) == 2


def _start(access: Load | Position | Store, region: Region) -> int:
    return access.offset + sum(
        [s * ends[0] for s, ends in zip(access.strides, region, strict=True)]
    )
