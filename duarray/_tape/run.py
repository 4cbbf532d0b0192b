"""Runs a plan's kernels in order. A run that fails or is interrupted goes on where it stopped."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._intent import READ, WRITE
from duarray._memory import devices, faults, sharing, streams
from duarray._memory.buffer import Buffer, allocate, new_buffer
from duarray._memory.devices import Accelerator
from duarray._planner.plan import Plan
from duarray._planner.task import Task
from duarray._tape import placement
from duarray.backend import DeclinedError, DeviceLostError, Launch

_aliases_of, _host_work_of = operator.attrgetter("aliases"), operator.attrgetter("host_work")


class Run:
    __slots__ = ("_buffers", "_next", "_ran_out_of_memory", "_scalars", "_tasks")

    def __init__(self, plan: Plan, buffers: Sequence[Buffer], scalars: Sequence[Any]) -> None:
        self._tasks, self._scalars, self._next = plan.tasks, scalars, 0
        self._ran_out_of_memory = False
        # Only what a kernel touches is held, so that dead inputs are freed as the run goes.
        self._buffers: list[Any] = [*plan.pick_touched([*buffers, None])]

    def step(self) -> bool:
        """Run the next kernel, if there is one. True if more are left."""
        if self._ran_out_of_memory:
            self._drop_unwanted()
        if self._next == len(self._tasks):
            return False
        task, held = self._tasks[self._next], self._buffers
        for number, nbytes, _, _ in task.temporaries:
            held[number] = held[number] or new_buffer(nbytes, task.device)
        buffers, scalars = [*task.pick_buffers(held)], task.pick_scalars(self._scalars)
        _events.running_line = task.line
        try:
            try:
                _execute(task, buffers, scalars)
            except DeviceLostError as error:
                _go_on_after_loss(task, buffers, scalars, error)
            self._next += 1
            for number in task.releases:
                held[number] = None
        except MemoryError as error:
            import traceback

            self._ran_out_of_memory = True
            buffers.clear()  # a traceback that the user keeps must not make them look wanted
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            _events.running_line = None
        return self._next < len(self._tasks)

    def _drop_unwanted(self) -> None:
        """Deleting a result that does not fit must let all other work go on."""
        unwanted = next(map(sys.getrefcount, [Buffer()]))
        counts = list(map(sys.getrefcount, self._buffers))
        wanted = {n for n, count in enumerate(counts) if count > unwanted and self._buffers[n]}
        kept = []
        for task in reversed(self._tasks[self._next :]):
            if any(given.intent is not READ and given.buffer in wanted for given in task.arguments):
                kept.append(task)
                wanted.update([given.buffer for given in task.arguments])
        self._tasks, self._next, self._ran_out_of_memory = kept[::-1], 0, False


def _execute(task: Task, buffers: list[Buffer], scalars: Sequence[Any]) -> None:
    place, host_work = placement.choose(
        task.device, task.pick_inputs(buffers), task.size, task.work
    )
    shared = [*filter(_aliases_of, buffers)]
    if shared and any(map(sharing.is_shared, _written(task, buffers))):
        place = None
    if place is not None:
        try:
            (_launch_on_stream if task.streams else _launch)(task, place, buffers, scalars)
        except (DeclinedError, MemoryError) as reason:
            _events.report("fallback", 1, f"kernel: {reason}")
            place = None
        finally:
            for buffer in shared:
                sharing.distrust_device_copy(buffer)
    if place is None and not _zeroed_by_system(task, buffers[0], scalars):
        (_launch_beside_aliases if shared else _launch)(task, None, buffers, scalars)
        placement.note_host_kernel(task.size, task.work * task.itemsize)
    if host_work or any(map(_host_work_of, buffers)):
        for buffer in buffers:
            buffer.host_work = host_work


def _written(task: Task, buffers: list[Buffer]) -> list[Buffer]:
    return [b for b, given in zip(buffers, task.arguments, strict=True) if given.intent is not READ]


def _launch_on_stream(
    task: Task, place: Accelerator, buffers: list[Buffer], scalars: Sequence[Any]
) -> None:
    with streams.ordered(place, buffers, _written(task, buffers), task.streams):
        _launch(task, place, buffers, scalars)


def _launch_beside_aliases(
    task: Task, place: None, buffers: list[Buffer], scalars: Sequence[Any]
) -> None:
    """Another thread may have taken an alias since this was recorded, and be writing through it.

    A buffer that the kernel would replace whole gets only the bytes that the kernel changed.
    """
    stand_ins, originals = {}, {}
    for buffer, given in zip(buffers, task.arguments, strict=True):
        if given.out_of_place and sharing.is_shared(buffer):
            originals[buffer] = buffer.acquire(place, WRITE).copy()
            stand_ins[buffer] = new_buffer(buffer.nbytes, buffer.device)
            stand_ins[buffer].replace(place, originals[buffer])
    _launch(task, place, [stand_ins.get(buffer, buffer) for buffer in buffers], scalars)
    for buffer, before in originals.items():
        after = stand_ins[buffer].acquire(place, READ)
        numpy.copyto(buffer.acquire(place, WRITE), after, where=after != before)


def _go_on_after_loss(
    task: Task, buffers: list[Buffer], scalars: Sequence[Any], error: DeviceLostError
) -> None:
    """Run the task on the host or, if an operand went with the device, give up its results too."""
    lost = [k for each in task.pick_inputs(buffers) if type(k := each.hook) is faults.Lost]
    if lost and any(map(sharing.is_shared, _written(task, buffers))):
        _events.warn_later(f"A write to memory that NumPy shares was not made. {error}")
    elif lost:
        for buffer in _written(task, buffers):
            lost[0].claim(buffer)
    else:
        _events.warn_later(f"Work goes on on the host. {error}")
        _launch(task, None, buffers, scalars)


def _zeroed_by_system(task: Task, buffer: Buffer, scalars: Sequence[Any]) -> bool:
    """As in NumPy, large zeros take no memory and no time until their pages are touched."""
    if not task.is_fill or buffer.host is not None:
        return False
    if any(numpy.array(scalars[0], task.kernel.steps[0].dtype).tobytes()):
        return False
    buffer.replace(None, numpy.zeros(buffer.nbytes, numpy.uint8))
    return True


def _prepared(task: Task, place: Accelerator | None) -> Launch:
    launch = task.launches.get(place) or task.refusals.get(place)
    if launch is None:
        backend, index = (place.backend, place.index) if place else (devices.host_backend(), 0)
        try:
            if task.origin and backend.can_shift:
                launch = backend.shifted(_prepared(task.origin, place), task.shifts)
            else:
                with _events.timed(None, 1, task.name, place):
                    kernel = task.kernel if backend.can_shift else task.exact_kernel()
                    launch = backend.prepare(index, kernel)
            task.launches[place] = launch
        except DeclinedError as reason:
            launch = task.refusals[place] = str(reason)
    elif place and _events.listeners:
        _events.report("cache_hit")
    if isinstance(launch, str):
        raise DeclinedError(launch)
    return launch


def _launch(
    task: Task, place: Accelerator | None, buffers: list[Buffer], scalars: Sequence[Any]
) -> None:
    launch = task.launches.get(place)
    if launch is None or _events.listeners:
        launch = _prepared(task, place)
    memories: list[Any] = []
    replacements: list[tuple[Buffer, Any]] = []
    for number, (_, nbytes, intent, out_of_place) in enumerate(task.arguments):
        buffer = buffers[number]
        if not out_of_place:
            memories.append(buffer.acquire(place, intent, buffers))
        elif place is None:
            memories.append(numpy.empty(nbytes, numpy.uint8))
            replacements.append((buffer, memories[-1]))
        else:
            copy = allocate(place, nbytes, buffers)
            memories.append(copy.memory)
            replacements.append((buffer, copy))
    if _events.listeners:
        with _events.timed("kernel", 1, task.name, place):
            launch(memories, scalars)
    else:
        launch(memories, scalars)
    for buffer, memory in replacements:
        buffer.replace(place, memory)
