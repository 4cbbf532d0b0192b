"""Turns a kernel into the program that the core runs, which serves every size that it can."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy

from duarray._events import FLAGS
from duarray._host import folds, ledger, product, segments
from duarray._host.operations import Operation, Place, Where, Writer
from duarray._host.segments import Formula, Item, Segment
from duarray._host.tiling import Tiling, work_of
from duarray._native import core
from duarray._settings import settings
from duarray.backend import Kernel, Launch, Reduce
from duarray.backend._ops import CAST

CALL, SEGMENT = 0, 1  # as in `program.h`, before the ways of folding

# A processor may raise a flag to compare a NaN, which NumPy keeps quiet about.
_QUIET = frozenset(
    "equal not_equal less less_equal greater greater_equal maximum minimum isnan isinf isfinite "
    "sign where logical_and logical_or logical_xor logical_not absolute fabs negative "
    "argmin argmax".split()
)
_LOUD_IF_COMPLEX = "less", "greater", "absolute", "sign"
_FEATURES = getattr(numpy._core._multiarray_umath, "__cpu_features__", {})  # type: ignore[attr-defined]
_HAS_HALF = any(map(_FEATURES.get, ("F16C", "ASIMD")))


def prepare(kernel: Kernel) -> tuple[Any, list[int]]:
    """The launch and the numbers that it takes. The kernel's own may be traced."""
    if kernel.matrix_factors:
        return product.launch_for(kernel), kernel.numbers
    program, numbers, formulas = _translated(kernel)
    program.names_lines = True
    if ledger.credit(formulas, program, 0):
        program.on_work = functools.partial(ledger.credit, formulas)
    return program, numbers


def prepare_concrete(kernel: Kernel) -> Launch:
    """For a backend that pretends to be a device. It compiles nothing."""
    if kernel.matrix_factors:
        return functools.partial(product.launch_for(kernel), numbers=kernel.numbers)
    program, numbers, _ = _translated(kernel)
    return functools.partial(program, numbers=numbers)


def _translated(kernel: Kernel) -> tuple[core.TileProgram, list[int], list[tuple[int, Formula]]]:
    tiling = Tiling(kernel, settings.threads)
    writer = Writer(kernel, tiling)
    phases = segments.settled(
        [
            segments.gathered(phase, writer.runs_on, writer.updated, _HAS_HALF)
            for phase in writer.phases
        ]
    )
    totals = [place for places in writer.totals.values() for place in places]
    layouts: dict[tuple[int, ...], int] = {}
    slots = _allocate([item for phase in phases for item in phase], totals)
    places: dict[Place, int] = {}
    rows: list[tuple[Any, ...]] = []
    ends, formulas = [], []

    def numbered(given: Sequence[Place]) -> list[int]:
        return [places.setdefault(place, len(places)) for place in given]

    for phase in phases:
        for item in phase:
            if type(item) is Segment:
                first, formula = item.operations[0], item.formula(writer.moves_along)
                formulas.append((len(rows), formula))
                uniform = sum([is_same << bit for bit, (_, is_same) in enumerate(formula.inputs)])
                given = numbered([*item.inputs, *item.outputs])
                rows.append((SEGMENT, given, *_walk(first), (len(item.operations), uniform)))
            for each in item.operations if type(item) is Segment else [item]:
                assert type(each) is Operation
                kind, details = _details(each, kernel, writer)
                rows.append((kind, numbered([*each.inputs, *each.outputs]), *_walk(each), details))
        ends.append(len(rows))

    def layout_of(axes: tuple[int, ...]) -> int:
        return layouts.setdefault(axes, len(layouts))

    described = [
        (
            p.where,
            p.dtype.itemsize,
            p.index,
            layout_of(p.axes) if p.where is Where.SCRATCH else p.numbers,
        )
        for p in places
    ]
    slot_rows = [n for place in slots for n in (layout_of(place.axes), place.dtype.itemsize)]
    sweeps = [kernel.steps[number] for number in kernel.sweeps]
    program = core.TileProgram(
        *(len(kernel.shape), tiling.outer, tiling.inner, list(layouts), slot_rows, len(totals)),
        *(described, rows, ends, writer.cells, folds.halves_as_complex(sweeps), not writer.updated),
    )
    return program, [*writer.numbers, work_of(kernel)], formulas


def _walk(operation: Operation) -> tuple[Sequence[int], ...]:
    return operation.axes, operation.reduced or (), [n for bound in operation.box for n in bound]


def _details(operation: Operation, kernel: Kernel, writer: Writer) -> tuple[int, tuple[Any, ...]]:
    """Its loop and dtypes, the step and flags for a warning, and how a fold starts and goes on."""
    action, step = operation.action, kernel.steps[operation.step]
    dtypes = [place.dtype for place in (*operation.inputs, *operation.outputs)]
    is_own = getattr(step, "op", None) is action
    if is_own and action.name in _QUIET:
        is_own = dtypes[0].kind == "c" and action.name.startswith(_LOUD_IF_COMPLEX)
    if action is CAST and (dtypes[0].kind not in "fc" or dtypes[1].kind == "b"):
        is_own = is_own and dtypes[1].char == "e"
    warns = sum([FLAGS[key] for key in getattr(step, "warns", ())]) if is_own else 0
    loop = action if type(action) is str else action.ufunc or action.name
    if operation.reduced is None:
        return CALL, (loop, dtypes, operation.step, warns, -1, False, False)
    assert type(step) is Reduce
    identity, is_sweep = -1, operation.step in writer.totals
    if action.ufunc is not None and action.ufunc.identity is not None:
        identity = writer.constant(step.dtype, action.ufunc.identity).index
    is_carried = is_sweep and folds.is_carried(step)
    details = loop, dtypes[:1] * 3, operation.step, warns, identity, is_sweep, is_carried
    return folds.way_of(step), details


def _allocate(items: Sequence[Item], totals: Sequence[Place]) -> list[Place]:
    """Give each place in scratch a slot, and reuse the latest that nothing reads again.

    Gives a place of each slot's size. A segment's inputs last until its end.
    """
    touches: list[Sequence[Place]] = []
    for item in items:
        for each in item.operations if type(item) is Segment else [item]:
            touches.append([*each.inputs, *each.outputs])
        if type(item) is Segment:
            touches.append(list(item.inputs))
    last = {place: turn for turn, places in enumerate(touches) for place in places}
    slots, placed = list(totals), set(totals)
    for number, place in enumerate(totals):
        place.index, last[place] = number, -1
    free: dict[tuple[frozenset[int], int], list[int]] = {}
    for turn, places in enumerate(touches):
        own = {p: (frozenset(p.axes), p.dtype.itemsize) for p in places if p.where is Where.SCRATCH}
        for place, size in own.items():
            if place not in placed:
                placed.add(place)
                if free.get(size):
                    place.index = free[size].pop()
                else:
                    place.index = len(slots)
                    slots.append(place)
        for place, size in own.items():
            if last[place] == turn:
                free.setdefault(size, []).append(place.index)
    return slots
