"""Runs a kernel tile by tile on the thread pool."""

from __future__ import annotations

import operator
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from duarray.backend import Kernel, Load, Reduce, Services, Window
from duarray_numpy._calls import Array
from duarray_numpy._program import ALIGNMENT, Program, Region
from duarray_numpy._rewriting import for_host
from duarray_numpy._tiling import Box, Tiling

MAX_KEPT_SCRATCH = 64 << 20
ERRSTATE_KEY = {
    "divide by zero": "divide",
    "overflow": "over",
    "underflow": "under",
    "invalid value": "invalid",
}

Partials = dict[Box, list[Array]]
_local = threading.local()


def _scratch(nbytes: int) -> Array:
    """This thread's arena. It starts on a cache line, which SIMD loops need for full speed."""
    arena: Array | None = getattr(_local, "arena", None)
    if arena is None or arena.size < nbytes:
        block = numpy.empty(nbytes + ALIGNMENT, numpy.uint8)
        arena = block[-block.ctypes.data % ALIGNMENT :]
        if nbytes <= MAX_KEPT_SCRATCH:
            _local.arena = arena
    return arena


class TiledKernel:
    def __init__(self, kernel: Kernel, services: Services) -> None:
        self.kernel = kernel = for_host(kernel)
        self.services = services
        self._tiling = Tiling(kernel, services.threads)
        self.buffer_size = self._tiling.buffer_size
        self._masks = [(n, s) for n, s in enumerate(kernel.steps) if type(s) is Window]
        boxes = {key: box for box, key in self._tiling.tiles()}
        self._programs = {key: self._program(box) for key, box in boxes.items()}
        self._last_program: Program | None = None
        loaded = {step.array for step in kernel.steps if type(step) is Load}
        self.can_restart = loaded.isdisjoint([store.array for store in kernel.stores])

    def __call__(self, memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        tiling = self._tiling
        tiles = iter(list(tiling.tiles()))
        partials: Partials = {}

        # Memory is taken before any tile runs: an update that failed halfway could not be repeated.
        nbytes = max([program.scratch_bytes for program in self._programs.values()])
        arenas = {threading.get_ident(): _scratch(nbytes)}

        def work() -> None:
            try:
                arena = arenas.get(threading.get_ident())
                arena = _scratch(nbytes) if arena is None else arena
            except MemoryError:
                return  # the first thread has its memory, and does the rest
            worker = _Worker(self, memories, scalars, arena)
            worker.run(tiles, self._programs, partials if tiling.split else None)

        self.services.run_together(work, tiling.threads)
        if tiling.split:
            self._finish(partials, memories, scalars)

    def _program(self, box: Box, given: Mapping[int, Load] | None = None) -> Program:
        masks = {number: _clip(step, box) for number, step in self._masks}
        partial = self._tiling.split and given is None
        return Program(self.kernel, self._tiling.order, box[1], masks, partial=partial, given=given)

    def _finish(self, partials: Partials, memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        """Combine the tiles' shares of each sweep in a fixed order, then do what follows them."""
        kernel, order = self.kernel, self._tiling.order
        rows: dict[tuple[int, ...], list[Box]] = {}
        for box in sorted(partials):
            rows.setdefault(tuple([box[0][axis] for axis in kernel.outer]), []).append(box)
        extra: list[Array] = []
        given, result = {}, 0
        for number in kernel.sweeps:
            step, axes = kernel.steps[number], kernel.varies[number]
            assert type(step) is Reduce
            total = numpy.empty([kernel.shape[a] if a in axes else 1 for a in order], step.dtype)
            for boxes in rows.values():
                origin, extents = boxes[0]
                place = [
                    slice(origin[a], origin[a] + extents[a]) if a in axes else slice(None)
                    for a in order
                ]
                with numpy.errstate(all="ignore"):
                    total[tuple(place)] = _combine(step, boxes, partials, result)
            result += 1 if step.op.ufunc else 2
            strides = [total.strides[order.index(a)] // total.itemsize for a in range(len(order))]
            moving = tuple([s if axis in axes else 0 for axis, s in enumerate(strides)])
            given[number] = Load(step.dtype, len(memories) + len(extra), 0, moving)
            extra.append(total.reshape(-1).view(numpy.uint8))
        everything = ((0,) * len(kernel.shape), kernel.shape)
        program = self._last_program = self._last_program or self._program(everything, given)
        worker = _Worker(self, [*memories, *extra], scalars, _scratch(program.scratch_bytes))
        worker.run(iter([(everything, None)]), {None: program}, None)


def _clip(masked: Window, box: Box) -> Region | None:
    origin, extents = box
    region = [(0, extent) for extent in extents]
    for axis, start, stop in masked.bounds:
        region[axis] = max(start - origin[axis], 0), min(stop - origin[axis], extents[axis])
        if region[axis][0] >= region[axis][1]:
            return None
    return tuple(region)


def _combine(step: Reduce, boxes: list[Box], partials: Partials, result: int) -> Array:
    # Stacked along the last axis, so that NumPy sums them pairwise.
    shares = numpy.stack([partials[box][result] for box in boxes], axis=-1)
    if step.op.ufunc is not None:
        return step.op.ufunc.reduce(shares, -1, shares.dtype.type)  # type: ignore[no-any-return]
    values = numpy.stack([partials[box][result + 1] for box in boxes], axis=-1)
    positions = shares + [box[0][step.axes[0]] for box in boxes]
    return numpy.take_along_axis(positions, step.op.host(values, -1, keepdims=True), -1)[..., 0]


class _Worker:
    """One thread's share of one launch."""

    def __init__(
        self, owner: TiledKernel, memories: Sequence[Any], scalars: Sequence[Any], arena: Array
    ) -> None:
        self._owner, self._memories, self._scalars, self._arena = owner, memories, scalars, arena
        self._bound: dict[Program, list[Any]] = {}
        self._step = 0

    def run(
        self,
        tiles: Iterator[tuple[Box, Hashable]],
        programs: Mapping[Hashable, Program],
        partials: Partials | None,
    ) -> None:
        memories, ndarray, multiply = self._memories, numpy.ndarray, operator.mul
        with numpy.errstate(all="call", call=self._on_float_error):
            numpy.setbufsize(self._owner.buffer_size)  # until the end of this block
            for box, key in tiles:
                if self._owner.can_restart:
                    self._owner.services.check_for_ctrl_c()
                program = programs[key]
                slots = self._bound.get(program) or self._bind(program)
                origin, fetch = box[0], slots.__getitem__
                for slot, array, dtype, shape, strides, offset, pace in program.views:
                    offset += sum(map(multiply, origin, pace))
                    slots[slot] = ndarray(shape, dtype, memories[array], offset, strides)
                for slot, offset, pace in program.counters:
                    slots[slot] = offset + sum(map(multiply, origin, pace))
                for function, operands, out, self._step, _ in program.instructions:
                    function(*map(fetch, operands), out=slots[out])
                if partials is not None:
                    partials[box] = [slots[slot].copy() for slot in program.results]

    def _bind(self, program: Program) -> list[Any]:
        slots: list[Any] = [None] * program.slot_count
        for slot, (shape, dtype) in program.scratch.items():
            slots[slot] = numpy.ndarray(shape, dtype, self._arena, program.offsets[slot])
        for slot, (whole, index) in program.parts.items():
            slots[slot] = slots[whole][index]
        for slot, value in program.constants.items():
            slots[slot] = value
        for slot, scalar, dtype in program.scalars:
            slots[slot] = numpy.array(self._scalars[scalar], dtype)
        for slot, array, dtype in program.wholes:
            memory = self._memories[array]
            slots[slot] = numpy.ndarray(memory.size // dtype.itemsize, dtype, memory)
        self._bound[program] = slots
        return slots

    def _on_float_error(self, kind: str, flags: int) -> None:
        step: Any = self._owner.kernel.steps[self._step]
        if ERRSTATE_KEY[kind] in getattr(step, "warns", ()):
            name = "reduce" if type(step) is Reduce else getattr(step.op.ufunc, "__name__", "cast")
            self._owner.services.warn(f"{kind} encountered in {name}")
