"""The planner's entry point: a pure function from a tape's structure to its kernels."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from duarray._planner import coordinates, footprint, postpone
from duarray._planner.dataflow import Dataflow, Node, is_blank
from duarray._planner.estimates import Estimates
from duarray._planner.schedule import Schedule
from duarray._planner.task import Argument, Task
from duarray._signature import MASKED_STORE, Signature

# How many cheap operations take as long as storing a value and loading it again.
HOST_BUDGET, DEVICE_BUDGET = 4, 24
MIN_STACKED = 3


class Reason(enum.Enum):
    EVERYTHING = 0  # every live value is wanted
    OBSERVATION = 1  # some values are wanted
    FULL = 2  # the tape has reached its limit
    EARLY = 3  # the device has nothing to do


class Request(NamedTuple):
    """All that a plan depends on, beside the tape's signatures and alias pattern."""

    live: tuple[bool, ...]  # for each buffer, whether anything but the tape refers to it
    reason: Reason
    wanted: tuple[int, ...]
    call_operands: tuple[int, ...]  # live, but probably only because they are a call's arguments
    accelerated: bool
    spare_bytes: int  # the memory that a plan may need beyond NumPy's

    def live_buffers(self) -> set[int]:
        return {buffer for buffer, is_live in enumerate(self.live) if is_live}


class Plan(NamedTuple):
    tasks: list[Task]
    kept: tuple[int, ...]  # the entries that stay on the tape
    touched: tuple[int | None, ...]  # the buffers that tasks number; None for a temporary


def plan(signatures: Sequence[Signature], alias_pattern: Sequence[int], request: Request) -> Plan:
    """`alias_pattern` numbers the buffers that the entries mention, in order."""
    cut = count = len(signatures)
    if request.reason in (Reason.FULL, Reason.EARLY):
        cut = postpone.cut_point(signatures, alias_pattern, request.live_buffers())
    try:
        tasks, kept = _tasks(signatures, alias_pattern, request, cut)
        if request.reason is Reason.EARLY:
            # Unless what follows the cut needs a kernel of its own anyway, waiting saves a pass.
            if len(_tasks(signatures, alias_pattern, request, count)[0]) <= len(tasks):
                tasks, kept = [], set(range(count))
    finally:
        coordinates.forget()
    return Plan(tasks, tuple(sorted(kept)), _renumber(tasks, len(request.live)))


def _renumber(tasks: list[Task], on_tape: int) -> tuple[int | None, ...]:
    """Number the tasks' buffers from 0. Gives their numbers on the tape."""
    last_task = {given.buffer: task for task in tasks for given in task.arguments}
    numbers = {buffer: number for number, buffer in enumerate(last_task)}
    for buffer, task in last_task.items():
        task.releases.append(numbers[buffer])
    for task in tasks:
        task.temporaries = {numbers[b]: size for b, size in task.sizes.items() if b >= on_tape}
        task.arguments = [Argument(numbers[given.buffer], *given[1:]) for given in task.arguments]
    return tuple([buffer if buffer < on_tape else None for buffer in numbers])


def _tasks(
    signatures: Sequence[Signature],
    alias_pattern: Sequence[int],
    request: Request,
    cut: int,
) -> tuple[list[Task], set[int]]:
    """The kernels for the entries before `cut`, and the entries that stay on the tape."""
    live = request.live_buffers()
    if cut < len(signatures):
        layouts = [layout for s in signatures[:cut] for layout in (s.out, *s.work.operands)]
        live.update(alias_pattern[len(layouts) - layouts.count(None) :])
    signatures, later = signatures[:cut], range(cut, len(signatures))
    lives, parts = footprint.lives(signatures, alias_pattern, live), 1
    while True:
        fences = footprint.fences(lives, cut, parts) if parts > 1 else set()
        tasks, kept = _fused(signatures, alias_pattern, request, live, fences)
        if parts >= cut or not footprint.is_excessive(tasks, lives, cut, request.spare_bytes):
            return tasks, kept.union(later)
        parts = min(2 * parts, cut)


def _fused(
    signatures: Sequence[Signature],
    alias_pattern: Sequence[int],
    request: Request,
    live: set[int],
    fences: set[int],
) -> tuple[list[Task], set[int]]:
    """The kernels, none of which reaches across a fence, and the entries that are postponed."""
    budget = DEVICE_BUDGET if request.accelerated else HOST_BUDGET
    unmasked: set[int] = set()
    while True:
        flow = Dataflow(signatures, alias_pattern, len(request.live), unmasked)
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
        schedule = Schedule(flow.nodes, estimates, budget, fences)
        wasteful = _wasteful_masks(flow.nodes, schedule)
        if not wasteful:
            break
        unmasked |= wasteful
    kept: set[int] = set()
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
