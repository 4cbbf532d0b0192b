"""One kernel of a plan, with what it takes to launch it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, final

from duarray._intent import OVERWRITE, READ, WRITE, Intent
from duarray._layout import DType
from duarray._picking import Picker, picker
from duarray._planner.estimates import product_work
from duarray._planner.lowering import Lowering
from duarray._planner.schedule import Group
from duarray.backend import Apply, Kernel, Launch, Load, Reduce


class Argument(NamedTuple):
    buffer: int
    nbytes: int
    intent: Intent
    out_of_place: bool  # written to new memory, which then replaces the buffer's


@final
class Task:
    """One kernel of a plan, and how to find its arguments."""

    def __init__(self, group: Group) -> None:
        lowering = Lowering(group)
        self.kernel, self.scalars = lowering.kernel, lowering.scalars
        self.device, self.streams = group.device, group.streams
        self.line = group.stored[0][0].signature.line
        whole = {
            node.buffer: node.out.whole
            for node, _ in group.stored
            if node not in group.out_of_place
        }
        self.arguments: list[Argument] = []
        for buffer, out_of_place in lowering.arrays:
            intent = WRITE if buffer in whole else READ
            if out_of_place or (whole.get(buffer) and buffer not in lowering.loaded):
                intent = OVERWRITE
            self.arguments.append(Argument(buffer, lowering.sizes[buffer], intent, out_of_place))
        self.pick_scalars = picker(self.scalars)
        self.pick_buffers: Picker
        self.pick_inputs: Picker
        only_scalar = len(self.kernel.steps) == 1 == len(self.scalars) == len(self.arguments)
        self.is_fill = only_scalar and self.arguments[0].intent is OVERWRITE
        self.size = math.prod(self.kernel.shape)
        self.work = _work(self.kernel)
        if self.kernel.matrix_factors:
            self.size = self.work = product_work(self.size, self.kernel.shape[2])
        self.itemsize = max([step.dtype.itemsize for step in self.kernel.steps])
        self.temporaries: list[Argument] = []  # the arguments that no tape entry mentions
        self.releases: list[int] = []  # buffers that no later task touches
        self.launches: dict[Any, Launch] = {}  # by device
        self.refusals: dict[Any, str] = {}  # why a device declined it
        self.segments = [given.buffer for given in self.arguments]  # before they are renumbered
        self.origin: Task | None = None  # the task that this is a shifted copy of
        self.shifts: Sequence[int] = ()  # in bytes, for each argument

    def shifted(self, shifts: Mapping[int, int]) -> Task:
        """This task with each segment so many bytes further on."""
        own = [shifts[segment] for segment in self.segments]
        if not any(own):
            return self
        task = object.__new__(Task)
        task.__dict__.update(self.__dict__, origin=self, shifts=own, launches={}, refusals={})
        return task

    def allocations(self) -> tuple[int, ...]:
        """For each argument, the first one that is in the same allocation."""
        firsts: dict[tuple[int, bool], int] = {}
        allocations = [(given.buffer, given.out_of_place) for given in self.arguments]
        return tuple(map(firsts.setdefault, allocations, count()))

    def exact_kernel(self) -> Kernel:
        """The kernel with its shifts in its offsets, and one array for each allocation."""
        kernel, shifts = self.kernel, self.shifts or [0] * len(self.arguments)
        firsts = self.allocations()
        if not self.shifts and len(set(firsts)) == len(firsts):
            return kernel

        def moved(access: Any, dtype: DType) -> Any:
            offset = access.offset + shifts[access.array] // dtype.itemsize
            return access._replace(array=firsts[access.array], offset=offset)

        steps = [moved(s, s.dtype) if type(s) is Load else s for s in kernel.steps]
        stores = [moved(store, steps[store.value].dtype) for store in kernel.stores]
        exact = Kernel(kernel.shape, kernel.outer, kernel.inner, tuple(steps), tuple(stores))
        if kernel.matrix_factors:
            left, right = [moved(factor, factor.dtype) for factor in kernel.matrix_factors]
            exact.matrix_factors = left, right
        return exact

    @property
    def name(self) -> str:
        if self.kernel.matrix_factors:
            return "matmul"
        steps = self.kernel.steps
        names = dict.fromkeys(s.op.name for s in steps if type(s) is Apply or type(s) is Reduce)
        return f"{'_'.join(list(names)[:4]) or 'copy'} over {self.kernel.shape}"


def _work(kernel: Kernel) -> int:
    """The kernel's cost on the host, in cheap operations on one element."""
    sizes = {axes: math.prod([kernel.shape[axis] for axis in axes]) for axes in set(kernel.varies)}
    total = sum(
        math.prod([n for n, stride in zip(kernel.shape, store.strides, strict=True) if stride])
        for store in kernel.stores
    )
    for step, axes in zip(kernel.steps, kernel.varies, strict=True):
        if type(step) is Apply:
            total += step.op.cost * sizes[axes]
        elif type(step) is Reduce:
            total += sizes[kernel.varies[step.args[0]]]
        elif type(step) is Load:
            total += sizes[axes]
    return total
