"""The planner's entry point: a pure function from a tape's structure to its kernels."""

from __future__ import annotations

import enum
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, final

from duarray._memory.buffer import OVERWRITE, READ, WRITE, Intent
from duarray._memory.layout import DType
from duarray._picking import Picker, picker
from duarray._planner import postpone
from duarray._planner.dataflow import Dataflow, Node, is_blank
from duarray._planner.estimates import Estimates, product_work
from duarray._planner.lowering import Lowering
from duarray._planner.schedule import Group, Schedule
from duarray._planner.signature import WINDOW, Signature
from duarray.backend import Apply, Kernel, Launch, Load, Reduce

# How many cheap operations take as long as storing a value and loading it again.
HOST_BUDGET, DEVICE_BUDGET = 4, 24
MIN_STACKED = 3


class Reason(enum.Enum):
    EVERYTHING = "every live value is wanted"
    OBSERVATION = "some values are wanted"
    FULL = "the tape has reached its limit"
    EARLY = "the device has nothing to do"

    __hash__ = object.__hash__


class Request(NamedTuple):
    """All that a plan depends on, beside the tape's signatures and wiring."""

    live: tuple[bool, ...]  # for each buffer, whether anything but the tape refers to it
    reason: Reason
    wanted: tuple[int, ...]
    fleeting: tuple[int, ...]  # live, but probably only because they are a call's arguments
    accelerated: bool


class Argument(NamedTuple):
    buffer: int
    nbytes: int
    intent: Intent
    renamed: bool  # written to new memory, which then replaces the buffer's


@final
class Task:
    """One kernel of a plan, and how to find its arguments."""

    def __init__(self, group: Group) -> None:
        lowering = Lowering(group)
        self.kernel, self.scalars = lowering.kernel, lowering.scalars
        self.device, self.streams = group.device, group.streams
        self.line = group.stored[0][0].signature.line
        whole = {
            node.buffer: node.out.whole for node, _ in group.stored if node not in group.renamed
        }
        self.arguments: list[Argument] = []
        for buffer, renamed in lowering.arrays:
            intent = WRITE if buffer in whole else READ
            if renamed or (whole.get(buffer) and buffer not in lowering.loaded):
                intent = OVERWRITE
            self.arguments.append(Argument(buffer, lowering.sizes[buffer], intent, renamed))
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
        allocations = [(given.buffer, given.renamed) for given in self.arguments]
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


class Plan(NamedTuple):
    tasks: list[Task]
    pick_kept: Picker  # the entries that stay on the tape
    pick_touched: Picker  # the buffers that tasks number, from the tape's and a last `None`

    def shifted(self, shifts: Sequence[int]) -> Plan:
        # The planner's temporaries are numbered after the segments.
        every = defaultdict(int, enumerate(shifts))
        return Plan([task.shifted(every) for task in self.tasks], *self[1:])


def plan(
    signatures: Sequence[Signature],
    wiring: Sequence[int],
    request: Request,
    owners: Sequence[int] = (),
) -> Plan:
    """With `owners`, the wiring numbers segments of those buffers."""
    cut, on_tape = len(signatures), len(request.live)
    owners = owners or range(on_tape)
    request = request._replace(live=tuple([request.live[owner] for owner in owners]))
    if request.reason in (Reason.FULL, Reason.EARLY):
        cut = postpone.cut_point(signatures, wiring, request.live)
    tasks, kept = _tasks(signatures, wiring, owners, request, cut)
    if request.reason is Reason.EARLY:
        # Unless what follows the cut needs a kernel of its own anyway, waiting saves a pass.
        if len(_tasks(signatures, wiring, owners, request, len(signatures))[0]) <= len(tasks):
            tasks, kept = [], set(range(len(signatures)))
    for task in tasks:
        task.arguments = [
            given._replace(buffer=owners[given.buffer]) if given.buffer < len(owners) else given
            for given in task.arguments
        ]
    touched = _renumber(tasks, on_tape)
    _share_launches(tasks)
    return Plan(tasks, picker(sorted(kept)), picker(touched))


def _share_launches(tasks: list[Task]) -> None:
    """A loop's turns mostly have the same kernels, which a backend need only prepare once."""
    firsts: dict[tuple[Any, ...], Task] = {}
    for task in tasks if len(tasks) > 2 else ():
        kernel = task.kernel
        key = kernel.shape, kernel.outer, kernel.inner, kernel.steps, kernel.stores
        first = firsts.setdefault(
            (*key, kernel.matrix_factors, task.streams, task.allocations()), task
        )
        task.launches, task.refusals = first.launches, first.refusals


def _renumber(tasks: list[Task], on_tape: int) -> list[int]:
    """Number the tasks' buffers from 0. Gives their old numbers, and `on_tape` for temporaries."""
    last_task = {argument.buffer: task for task in tasks for argument in task.arguments}
    numbers = {buffer: number for number, buffer in enumerate(last_task)}
    for buffer, task in last_task.items():
        task.releases.append(numbers[buffer])
    for task in tasks:
        old = task.arguments
        task.arguments = [Argument(numbers[given.buffer], *given[1:]) for given in old]
        task.pick_buffers = picker([given.buffer for given in task.arguments])
        inputs = {
            given.buffer: place
            for place, given in enumerate(task.arguments)
            if given.intent is not OVERWRITE
        }
        task.pick_inputs = picker(list(inputs.values()))
        task.temporaries = [
            new for new, given in zip(task.arguments, old, strict=True) if given.buffer >= on_tape
        ]
    return [min(buffer, on_tape) for buffer in numbers]


def _tasks(
    signatures: Sequence[Signature],
    wiring: Sequence[int],
    owners: Sequence[int],
    request: Request,
    cut: int,
) -> tuple[list[Task], set[int]]:
    """The kernels for the entries before `cut`, and the entries that stay on the tape."""
    live = {buffer for buffer, is_live in enumerate(request.live) if is_live}
    if cut < len(signatures):
        layouts = [layout for s in signatures[:cut] for layout in (s.out, *s.work.operands)]
        live.update(wiring[len(layouts) - layouts.count(None) :])
    budget = DEVICE_BUDGET if request.accelerated else HOST_BUDGET
    no_window: set[int] = set()
    while True:
        flow = Dataflow(signatures[:cut], wiring, owners, no_window)
        estimates = Estimates(flow, budget)
        staying: dict[int, set[int]] = {}
        if request.reason is not Reason.EVERYTHING:
            observing = request.reason is Reason.OBSERVATION
            staying = postpone.postponed(
                flow, live, request.wanted, request.fleeting, observing=observing
            )
        for buffer in live.difference(staying):
            for node in flow.visible.get(buffer, ()):
                node.pinned = True
        schedule = Schedule(flow.nodes, estimates, budget)
        wasteful = _wasteful_windows(flow.nodes, schedule)
        if not wasteful:
            break
        no_window |= wasteful
    kept = set(range(cut, len(signatures)))
    for buffer, entries in staying.items():
        if flow.visible[buffer][0] not in schedule.home:
            kept |= entries
    return [Task(group) for group in reversed(schedule.groups)], kept


def _wasteful_windows(nodes: list[Node], schedule: Schedule) -> set[int]:
    """The entries of stored windows that would do less as stores in place."""
    wasteful: set[int] = set()
    for node in nodes:
        if node.work.kind is not WINDOW or node not in schedule.home:
            continue
        chain = [node]
        while (below := chain[-1].reads[1].source) and below.work.kind is WINDOW:
            if below in schedule.home:
                break
            chain.append(below)
        pieces = [window.reads[0].source.out for window in chain if window.reads[0].source]
        if below is None or below in schedule.home:
            # The rest of the buffer is already in memory, and is copied only to avoid a race.
            covered = sum(piece.size for piece in pieces)
            if node not in schedule.home[node].renamed or 2 * covered < node.out.size:
                wasteful.update(window.entry for window in chain)
        elif is_blank(below) and len(pieces) >= MIN_STACKED and len({p.shape for p in pieces}) == 1:
            wasteful.update(window.entry for window in chain)  # side by side, they share work
    return wasteful
