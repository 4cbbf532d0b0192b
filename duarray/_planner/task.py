"""One kernel of a plan, with what it takes to launch it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, final

from duarray._intent import OVERWRITE, READ, WRITE, Intent
from duarray._native.core import example
from duarray._planner.estimates import FLOPS_PER_CHEAP_OP, product_work
from duarray._planner.lowering import Lowering
from duarray._planner.schedule import Group
from duarray.backend import Apply, Kernel, Load, Reduce


class Argument(NamedTuple):
    buffer: int
    intent: Intent
    out_of_place: bool  # written to new memory, which then replaces the buffer's


@final
class Task:
    """One kernel of a plan, and how to find its arguments."""

    outline: Kernel
    """The kernel with 1 for each of its numbers that is not 0."""

    def __init__(self, group: Group) -> None:
        lowering = Lowering(group)
        self.kernel, self.scalars, self.sizes = lowering.kernel, lowering.scalars, lowering.sizes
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
            self.arguments.append(Argument(buffer, intent, out_of_place))
        only_scalar = len(self.kernel.steps) == 1 == len(self.scalars) == len(self.arguments)
        self.is_fill = only_scalar and self.arguments[0].intent is OVERWRITE
        self.float64_share = _float64_share(self.kernel)
        self.temporaries: dict[int, int] = {}  # the sizes of buffers that no tape entry mentions
        self.releases: list[int] = []  # buffers that no later task touches

    def give_up_numbers(self) -> list[int]:
        """Its size, its work, its temporaries' sizes and the kernel's numbers. It keeps none."""
        kernel, numbers = self.kernel, self.kernel.numbers
        size, work = math.prod(kernel.shape), _work(kernel)
        if kernel.matrix_factors:
            size = work = product_work(size, kernel.shape[2])
        sizes, self.temporaries = self.temporaries.values(), dict.fromkeys(self.temporaries, 0)
        self.outline = kernel.with_numbers([int(example(number) != 0) for number in numbers])
        del self.kernel, self.sizes
        return [size, work, *sizes, *numbers]

    def name(self, numbers: Sequence[int]) -> str:
        if self.outline.matrix_factors:
            return "matmul"
        steps, shape = self.outline.steps, tuple(numbers[: len(self.outline.shape)])
        names = dict.fromkeys(s.op.name for s in steps if type(s) is Apply or type(s) is Reduce)
        return f"{'_'.join(list(names)[:4]) or 'copy'} over {shape}"


def _float64_share(kernel: Kernel) -> float:
    """About how many operations on float64 a device does for each cheap one of the host's."""
    if kernel.matrix_factors:
        return FLOPS_PER_CHEAP_OP / 2 * (kernel.steps[0].dtype.char == "d")
    computed = [step.dtype.char in "dD" for step in kernel.steps if type(step) in (Apply, Reduce)]
    return sum(computed) / len(kernel.steps)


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
