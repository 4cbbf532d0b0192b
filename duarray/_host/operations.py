"""Writes a kernel as operations over one tile. Each is one inner loop over some of its axes."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, final

import numpy

from duarray._host import folds
from duarray._host.tiling import Tiling
from duarray.backend import (
    Apply,
    Kernel,
    Load,
    Position,
    Reduce,
    Scalar,
    Store,
    Undefined,
    Window,
)
from duarray.backend._ops import CAST, COSTLY

INDEX = numpy.dtype(numpy.int64)
Axes = tuple[int, ...]
Box = frozenset[tuple[int, int]]
"""Bounds, each an axis and where its start and stop are among the launch's numbers."""
EVERYWHERE: Box = frozenset()


class Where(enum.IntEnum):
    """As in `program.h`."""

    MEMORY = 0
    SCRATCH = 1
    CELL = 2  # a scalar or a constant
    NUMBERS = 3
    COUNTED = 4  # its address is its value


@final
class Place:
    """Where a value lies. In scratch it is packed, with its `axes` in their order."""

    __slots__ = ("axes", "dtype", "index", "numbers", "where")

    def __init__(
        self, where: Where, dtype: numpy.dtype[Any], axes: Axes, index: int = 0, numbers: int = 0
    ) -> None:
        self.where, self.dtype, self.axes = where, dtype, axes
        self.index = index  # of its array, slot, cell or number
        self.numbers = numbers  # where its offset and strides are among the launch's


@final
class Operation:
    """`action` is an `Op` or the name of one of the core's own loops."""

    __slots__ = ("action", "axes", "box", "inputs", "outputs", "reduced", "step")

    def __init__(
        self,
        action: Any,
        inputs: Sequence[Place],
        outputs: Sequence[Place],
        axes: Axes,
        box: Box,
        step: int,
        reduced: Axes | None = None,
    ) -> None:
        self.action, self.inputs, self.outputs = action, inputs, outputs
        self.axes, self.box, self.step, self.reduced = axes, box, step, reduced


class Writer:
    """`phases` are the operations for each box of a leaf, for each leaf, and for each tile."""

    def __init__(self, kernel: Kernel, tiling: Tiling) -> None:
        self.numbers = [*kernel.shape, *tiling.extents, tiling.leaf, tiling.halvings]
        self.cells: list[tuple[numpy.dtype[Any], int | None, Any]] = []  # a scalar, or a constant
        self.totals: dict[int, list[Place]] = {}  # of the sweeps that are halved
        self.phases: tuple[list[Operation], ...] = [], [], []
        self._kernel, self._tiling = kernel, tiling
        self._axes = {v: tuple([a for a in tiling.order if a in v]) for v in set(kernel.varies)}
        self._bounds: dict[tuple[int, int], int] = {}
        loaded = {step.array for step in kernel.steps if type(step) is Load}
        self.updated = loaded.intersection([store.array for store in kernel.stores])
        early = [store for store in kernel.stores if tiling.inner and kernel.spans_inner(store)]
        if tiling.inner:
            self._write(self.phases[0], early, kernel.sweeps)
        self._write(self.phases[2], [s for s in kernel.stores if not (early and s in early)], [])

    def constant(self, dtype: numpy.dtype[Any], value: Any) -> Place:
        self.cells.append((dtype, None, value))
        return Place(Where.CELL, dtype, (), len(self.cells) - 1)

    def _axes_of(self, number: int) -> Axes:
        return self._axes[self._kernel.varies[number]]

    def _noted(self, *numbers: int) -> int:
        self.numbers += numbers
        return len(self.numbers) - len(numbers)

    def _in_memory(self, access: Load | Store, dtype: numpy.dtype[Any]) -> Place:
        axes = tuple([axis for axis in self._tiling.order if access.strides[axis]])
        numbers = self._noted(access.offset, *access.strides)
        return Place(Where.MEMORY, dtype, axes, access.array, numbers)

    def _is_packed(self, place: Place) -> bool:
        """Whether it runs on along its last axis, as vectors need."""
        if place.where is not Where.MEMORY or not place.axes:
            return True
        return self.numbers[place.numbers + 1 + place.axes[-1]] == 1

    def moves_along(self, place: Place, axis: int) -> bool:
        return axis in self._spelled_out(place.axes)

    def runs_on(self, place: Place, axis: int) -> bool:
        """Whether vectors along the axis can read it: it is packed that way, or does not move."""
        axes = self._spelled_out(place.axes)
        return axis not in axes or (axis == axes[-1] and self._is_packed(place))

    def _inside(self, window: Window, box: Box) -> Box:
        for _, *ends in window.bounds:
            if (key := (ends[0], ends[1])) not in self._bounds:
                self._bounds[key] = self._noted(*key)
        return box.union([(axis, self._bounds[start, stop]) for axis, start, stop in window.bounds])

    def _write(self, phase: list[Operation], stores: list[Store], sweeps: list[int]) -> None:
        kernel = self._kernel
        self._phase, self._sweeps = phase, sweeps
        self._values: dict[int, list[tuple[Box, Place]]] = defaultdict(list)
        self._into: dict[int, Place] = {}  # where a step is to be computed, if not anywhere
        self._pieces: set[int] = set()  # steps that a window computes in its own place
        targets = [self._in_memory(s, kernel.steps[s.value].dtype) for s in stores]
        for store, target in zip(stores, targets, strict=True):
            if store.array not in self.updated and self._is_packed(target):
                if target.axes == self._axes_of(store.value):
                    self._into[store.value] = target
        if len(stores) == 1 and not sweeps and self._may_update(stores[0], targets[0]):
            self._into[stores[0].value] = targets[0]
        for number, boxes in self._needs([*(store.value for store in stores), *sweeps]):
            for box in boxes if number not in self._pieces else ():
                self._values[number].append((box, self._evaluate(number, box)))
        values = [self._value(store.value, EVERYWHERE) for store in stores]
        if len(stores) > 1:
            values = [self._apart(v, s.value) for v, s in zip(values, stores, strict=True)]
        for store, value, target in zip(stores, values, targets, strict=True):
            if value is not target:
                self._add(CAST, [value], target, target.axes, EVERYWHERE, store.value)

    def _may_update(self, store: Store, target: Place) -> bool:
        """Whether a kernel's last op can write in place. Any path of NumPy's gives it the same."""
        step = self._kernel.steps[store.value]
        is_exact = type(step) is Apply and step.dtype.kind in step.op._cpu and step.op.cost < COSTLY
        return is_exact and target.axes == self._axes_of(store.value) and step.dtype.kind != "b"

    def _needs(self, targets: list[int]) -> list[tuple[int, list[Box]]]:
        """The steps in order, each with the boxes in which it is needed."""
        kernel, found = self._kernel, []
        readers: dict[int, list[tuple[int, Box]]] = defaultdict(list)
        for number in targets:
            readers[number].append((-1, EVERYWHERE))
        self._only_moved: set[int] = set()
        for number in range(max(targets, default=-1), -1, -1):
            if number not in readers:
                continue
            step, varies = kernel.steps[number], kernel.varies[number]
            wanted = dict.fromkeys([_along(box, varies) for _, box in readers[number]])
            boxes = [box for box in wanted if not any(other < box for other in wanted)]
            found.append((number, boxes))
            kinds = [type(kernel.steps[n]) if n >= 0 else None for n, _ in readers[number]]
            if Apply not in kinds:
                self._only_moved.add(number)
            if kinds == [Window] and _is_computed(step):
                if varies == kernel.varies[readers[number][0][0]]:
                    self._pieces.add(number)
            for box in boxes if number not in self.totals else ():
                if type(step) is Window:
                    readers[step.inside].append((number, self._inside(step, box)))
                    readers[step.outside].append((number, box))
                    continue
                for arg in step.args:
                    readers[arg].append((number, box))
                if type(step) is Reduce and (staged := self._staged(number, step)):
                    own = self._axes_of(step.args[0])
                    if self._spelled_out(staged) == own and not box:
                        place = Place(Where.SCRATCH, kernel.steps[step.args[0]].dtype, staged)
                        self._into.setdefault(step.args[0], place)
        return found[::-1]

    def _value(self, number: int, box: Box) -> Place:
        return next(place for own, place in self._values[number] if own <= box)

    def _apart(self, place: Place, number: int) -> Place:
        """Every load must see the memory as it was before any store."""
        is_updated = place.where is Where.MEMORY and place.index in self.updated
        return self._copied(place, place.axes, EVERYWHERE, number) if is_updated else place

    def _copied(self, place: Place, axes: Axes, box: Box, number: int) -> Place:
        copy = Place(Where.SCRATCH, place.dtype, axes)
        self._add(CAST, [place], copy, self._spelled_out(axes), box, number)
        return copy

    def _add(
        self, action: Any, inputs: Sequence[Place], output: Place, axes: Axes, box: Box, step: int
    ) -> None:
        self._phase.append(Operation(action, inputs, [output], axes, box, step))

    def _evaluate(self, number: int, box: Box) -> Place:
        step, axes = self._kernel.steps[number], self._axes_of(number)
        if type(step) is Scalar:
            self.cells.append((step.dtype, step.slot, None))
            return Place(Where.CELL, step.dtype, (), len(self.cells) - 1)
        if type(step) is Undefined:
            return self.constant(step.dtype, 1)
        if type(step) is Reduce:
            return (
                self.totals[number][0] if number in self.totals else self._fold(number, step, box)
            )
        if type(step) is Load and not step.lookups:
            place = self._in_memory(step, step.dtype)
            if number in self._only_moved or self._is_packed(place):
                return place
            return self._copied(place, axes, box, number)
        place = self._into.get(number) or Place(Where.SCRATCH, step.dtype, axes)
        self._compute(number, box, place)
        return place

    def _compute(self, number: int, box: Box, place: Place) -> None:
        step, axes = self._kernel.steps[number], self._axes_of(number)
        if type(step) is Apply:
            inputs, outputs = [self._value(arg, box) for arg in step.args], [place]
            if step.op.ufunc is numpy.power and inputs[1].where is not Where.CELL:
                if self._axes_of(step.args[1]) != axes:  # or NumPy would take it for a scalar
                    inputs[1] = self._copied(inputs[1], axes, box, number)
            if step.op.ufunc is not None and step.op.ufunc.nout > 1:
                loop = step.op.ufunc.resolve_dtypes((*[p.dtype for p in inputs], None, None))
                outputs = [Place(Where.SCRATCH, dtype, axes) for dtype in loop[-2:]]
                outputs[int(step.op.name[-1])] = place
            self._phase.append(Operation(step.op, inputs, outputs, axes, box, number))
        elif type(step) is Window:
            for piece, own in (step.outside, box), (step.inside, self._inside(step, box)):
                if piece in self._pieces:
                    self._compute(piece, own, place)
                elif type(self._kernel.steps[piece]) is not Undefined:
                    self._add(CAST, [self._value(piece, own)], place, axes, own, number)
        elif type(step) is Position:
            numbers = self._noted(step.offset, *step.strides)
            counter = Place(Where.COUNTED, numpy.dtype(numpy.uint8), axes, 0, numbers)
            self._add("position", [counter], place, axes, box, number)
        else:
            assert type(step) is Load
            self._gather(number, step, box, place)

    def _gather(self, number: int, step: Load, box: Box, place: Place) -> None:
        table, offset = self._in_memory(step, step.dtype), self.constant(INDEX, 0)
        for count, lookup in enumerate(step.lookups, 1):
            index = self._value(lookup.step, box)
            if index.dtype != INDEX:
                axes, given = self._axes_of(lookup.step), index
                index = Place(Where.SCRATCH, INDEX, axes)
                self._add(CAST, [given], index, axes, _along(box, axes), lookup.step)
            ends = [Place(Where.NUMBERS, INDEX, (), self._noted(n)) for n in lookup[1:]]
            inputs, axes = [index, *ends, offset, table], self._axes_of(number)
            if count == len(step.lookups):
                self._add("gather", inputs, place, axes, box, number)
            else:
                offset = Place(Where.SCRATCH, INDEX, axes)
                self._add("lookup", inputs, offset, axes, box, number)

    def _reduced(self, number: int, step: Reduce) -> Axes:
        """Inner axes that are halved together stand as one, which follows the kernel's own."""
        is_flattened = number in self._sweeps and len(step.axes) > 1
        return (len(self._kernel.shape),) if is_flattened else step.axes

    def _spelled_out(self, axes: Axes) -> Axes:
        flat = len(self._kernel.shape)
        return tuple([own for a in axes for own in (self._kernel.inner if a == flat else (a,))])

    def _staged(self, number: int, step: Reduce) -> Axes | None:
        """A layout in which the terms lie evenly, unless they are sure to as they are."""
        kept, reduced = self._axes_of(number), self._reduced(number, step)
        if step.op.ufunc is not None and len(step.axes) < 2:
            return None
        if step.op.ufunc is None or not kept or kept[-1] != self._axes_of(step.args[0])[-1]:
            return kept + reduced
        return kept[:-1] + reduced + kept[-1:]

    def _fold(self, number: int, step: Reduce, box: Box) -> Place:
        terms, axes = self._value(step.args[0], box), self._axes_of(number)
        staged = self._staged(number, step)
        if staged and terms.where is Where.SCRATCH:
            staged = None if terms.axes == staged else staged
        elif staged and step.op.ufunc is None and terms.axes == staged and self._is_packed(terms):
            staged = None
        if staged:
            terms = self._copied(terms, staged, box, number)
        outputs = [Place(Where.SCRATCH, step.dtype, axes)]
        if folds.way_of(step) is folds.Way.SEARCH:
            outputs.append(Place(Where.SCRATCH, terms.dtype, axes))
        reduced = self._reduced(number, step)
        phase = self._phase if reduced == step.axes else self.phases[1]
        phase.append(Operation(step.op, [terms], outputs, axes, box, number, reduced))
        if number in self._sweeps:
            self.totals[number] = outputs
        return outputs[0]


def _along(box: Box, axes: Any) -> Box:
    return frozenset([bound for bound in box if bound[0] in axes]) if box else box


def _is_computed(step: Any) -> bool:
    return type(step) in (Apply, Window, Position) or (type(step) is Load and bool(step.lookups))
