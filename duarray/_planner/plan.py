"""The planner's entry point: a pure function from a tape's structure to its kernels."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from duarray._intent import OVERWRITE
from duarray._picking import Picker, picker
from duarray._planner import postpone
from duarray._planner.dataflow import Dataflow, Node, is_blank
from duarray._planner.estimates import Estimates
from duarray._planner.schedule import Schedule
from duarray._planner.task import Argument, Task
from duarray._signature import MASKED_STORE, Signature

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
    """All that a plan depends on, beside the tape's signatures and alias pattern."""

    live: tuple[bool, ...]  # for each buffer, whether anything but the tape refers to it
    reason: Reason
    wanted: tuple[int, ...]
    call_operands: tuple[int, ...]  # live, but probably only because they are a call's arguments
    accelerated: bool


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
    alias_pattern: Sequence[int],
    request: Request,
    owners: Sequence[int] = (),
) -> Plan:
    """With `owners`, the alias pattern numbers segments of those buffers."""
    cut, on_tape = len(signatures), len(request.live)
    owners = owners or range(on_tape)
    request = request._replace(live=tuple([request.live[owner] for owner in owners]))
    if request.reason in (Reason.FULL, Reason.EARLY):
        cut = postpone.cut_point(signatures, alias_pattern, request.live)
    tasks, kept = _tasks(signatures, alias_pattern, owners, request, cut)
    if request.reason is Reason.EARLY:
        # Unless what follows the cut needs a kernel of its own anyway, waiting saves a pass.
        if len(_tasks(signatures, alias_pattern, owners, request, len(signatures))[0]) <= len(
            tasks
        ):
            tasks, kept = [], set(range(len(signatures)))
    touched = _renumber(tasks, owners, on_tape)
    _share_launches(tasks)
    return Plan(tasks, picker(sorted(kept)), picker(touched))


def _share_launches(tasks: list[Task]) -> None:
    """A loop's iterations mostly have the same kernels, which a backend need only prepare once."""
    firsts: dict[tuple[Any, ...], Task] = {}
    for task in tasks if len(tasks) > 2 else ():
        kernel = task.kernel
        key = kernel.shape, kernel.outer, kernel.inner, kernel.steps, kernel.stores
        first = firsts.setdefault(
            (*key, kernel.matrix_factors, task.streams, task.allocations()), task
        )
        task.launches, task.refusals = first.launches, first.refusals


def _renumber(tasks: list[Task], owners: Sequence[int], on_tape: int) -> list[int]:
    """Number the tasks' buffers from 0. Gives their old numbers, and `on_tape` for temporaries."""

    def buffer_of(segment: int) -> int:
        return owners[segment] if segment < len(owners) else segment

    last_task = {buffer_of(segment): task for task in tasks for segment in task.segments}
    numbers = {buffer: number for number, buffer in enumerate(last_task)}
    for buffer, task in last_task.items():
        task.releases.append(numbers[buffer])
    for task in tasks:
        old = task.arguments
        task.arguments = [Argument(numbers[buffer_of(given.buffer)], *given[1:]) for given in old]
        task.pick_buffers = picker([given.buffer for given in task.arguments])
        inputs = {
            given.buffer: place
            for place, given in enumerate(task.arguments)
            if given.intent is not OVERWRITE
        }
        task.pick_inputs = picker(list(inputs.values()))
        task.temporaries = [
            new
            for new, given in zip(task.arguments, old, strict=True)
            if given.buffer >= len(owners)
        ]
    return [min(buffer, on_tape) for buffer in numbers]


def _tasks(
    signatures: Sequence[Signature],
    alias_pattern: Sequence[int],
    owners: Sequence[int],
    request: Request,
    cut: int,
) -> tuple[list[Task], set[int]]:
    """The kernels for the entries before `cut`, and the entries that stay on the tape."""
    live = {buffer for buffer, is_live in enumerate(request.live) if is_live}
    if cut < len(signatures):
        layouts = [layout for s in signatures[:cut] for layout in (s.out, *s.work.operands)]
        live.update(alias_pattern[len(layouts) - layouts.count(None) :])
    budget = DEVICE_BUDGET if request.accelerated else HOST_BUDGET
    unmasked: set[int] = set()
    while True:
        flow = Dataflow(signatures[:cut], alias_pattern, owners, unmasked)
        estimates = Estimates(flow, budget)
        staying: dict[int, set[int]] = {}
        if request.reason is not Reason.EVERYTHING:
            observing = request.reason is Reason.OBSERVATION
            staying = postpone.postponed(
                flow, live, request.wanted, request.call_operands, observing=observing
            )
        for buffer in live.difference(staying):
            for node in flow.visible.get(buffer, ()):
                node.materialized = True
        schedule = Schedule(flow.nodes, estimates, budget)
        wasteful = _wasteful_masks(flow.nodes, schedule)
        if not wasteful:
            break
        unmasked |= wasteful
    kept = set(range(cut, len(signatures)))
    for buffer, entries in staying.items():
        if flow.visible[buffer][0] not in schedule.home:
            kept |= entries
    return [Task(group) for group in reversed(schedule.groups)], kept


def _wasteful_masks(nodes: list[Node], schedule: Schedule) -> set[int]:
    """The entries of stored masked stores that would do less as stores in place."""
    wasteful: set[int] = set()
    for node in nodes:
        if node.work.kind is not MASKED_STORE or node not in schedule.home:
            continue
        chain = [node]
        while (below := chain[-1].reads[1].source) and below.work.kind is MASKED_STORE:
            if below in schedule.home:
                break
            chain.append(below)
        pieces = [masked.reads[0].source.out for masked in chain if masked.reads[0].source]
        if below is None or below in schedule.home:
            # The rest of the buffer is already in memory, and is copied only to avoid a race.
            covered = sum(piece.size for piece in pieces)
            if node not in schedule.home[node].out_of_place or 2 * covered < node.out.size:
                wasteful.update(masked.entry for masked in chain)
        elif is_blank(below) and len(pieces) >= MIN_STACKED and len({p.shape for p in pieces}) == 1:
            wasteful.update(masked.entry for masked in chain)  # side by side, they share work
    return wasteful
