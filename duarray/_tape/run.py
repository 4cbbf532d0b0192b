"""Runs a plan's kernels in order. A run that fails or is interrupted goes on where it stopped."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._memory import devices, faults, sharing, streams
from duarray._memory.buffer import READ, WRITE, Buffer, allocate, new_buffer
from duarray._memory.devices import Accelerator
from duarray._planner.plan import Plan, Task
from duarray._tape import placement
from duarray.backend import DeclinedError, DeviceLostError, Launch


class Run:
    def __init__(self, plan: Plan, buffers: list[Buffer], scalars: Sequence[Any]) -> None:
        self._tasks, self._scalars, self._next = plan.tasks, scalars, 0
        self._ran_out_of_memory = False
        # Only what a kernel touches is held, so that dead inputs are freed as the run goes.
        self._buffers = {n: buffers[n] for n in plan.touched if n < len(buffers)}

    def step(self) -> bool:
        """Run the next kernel, if there is one."""
        if self._ran_out_of_memory:
            self._drop_unwanted()
        if self._next == len(self._tasks):
            return False
        task = self._tasks[self._next]
        buffers = []
        for argument in task.arguments:
            if argument.buffer not in self._buffers:
                self._buffers[argument.buffer] = new_buffer(argument.nbytes, task.device)
            buffers.append(self._buffers[argument.buffer])
        _events.running_line = task.line
        try:
            scalars = list(map(self._scalars.__getitem__, task.scalars))
            try:
                _execute(task, buffers, scalars)
            except DeviceLostError as error:
                _go_on_after_loss(task, buffers, scalars, error)
            self._next += 1
            for number in task.releases:
                del self._buffers[number]
        except MemoryError as error:
            import traceback

            self._ran_out_of_memory = True
            buffers.clear()  # a traceback that the user keeps must not make them look wanted
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            _events.running_line = None
        return True

    def _drop_unwanted(self) -> None:
        """Deleting a result that does not fit must let all other work go on."""
        alone = {0: Buffer()}
        unwanted = next(map(sys.getrefcount, alone.values()))
        counts = map(sys.getrefcount, self._buffers.values())
        wanted = {number for number, n in zip(self._buffers, counts, strict=True) if n > unwanted}
        kept = []
        for task in reversed(self._tasks[self._next :]):
            if any(given.intent is not READ and given.buffer in wanted for given in task.arguments):
                kept.append(task)
                wanted.update([given.buffer for given in task.arguments])
        self._tasks, self._next, self._ran_out_of_memory = kept[::-1], 0, False


def _execute(task: Task, buffers: list[Buffer], scalars: list[Any]) -> None:
    inputs = [buffers[place] for place in task.inputs]
    place, rent = placement.choose(task.device, inputs, task.size, task.work)
    shared = [buffer for buffer in buffers if buffer.aliases]
    if shared and any(
        argument.intent is not READ and sharing.is_shared(buffer)
        for buffer, argument in zip(buffers, task.arguments, strict=True)
    ):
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
    for buffer in buffers:
        if buffer.rent != rent:
            buffer.rent = rent


def _written(task: Task, buffers: list[Buffer]) -> list[Buffer]:
    return [b for b, given in zip(buffers, task.arguments, strict=True) if given.intent is not READ]


def _launch_on_stream(
    task: Task, place: Accelerator, buffers: list[Buffer], scalars: list[Any]
) -> None:
    with streams.ordered(place, buffers, _written(task, buffers), task.streams):
        _launch(task, place, buffers, scalars)


def _launch_beside_aliases(
    task: Task, place: None, buffers: list[Buffer], scalars: list[Any]
) -> None:
    """Another thread may have taken an alias since this was recorded, and be writing through it.

    A buffer that the kernel would replace whole gets only the bytes that the kernel changed.
    """
    stand_ins, originals = {}, {}
    for buffer, given in zip(buffers, task.arguments, strict=True):
        if given.renamed and sharing.is_shared(buffer):
            originals[buffer] = buffer.acquire(place, WRITE).copy()
            stand_ins[buffer] = new_buffer(buffer.nbytes, buffer.device)
            stand_ins[buffer].replace(place, originals[buffer])
    _launch(task, place, [stand_ins.get(buffer, buffer) for buffer in buffers], scalars)
    for buffer, before in originals.items():
        after = stand_ins[buffer].acquire(place, READ)
        numpy.copyto(buffer.acquire(place, WRITE), after, where=after != before)


def _go_on_after_loss(
    task: Task, buffers: list[Buffer], scalars: list[Any], error: DeviceLostError
) -> None:
    """Run the task on the host or, if an operand went with the device, give up its results too."""
    lost = [k for place in task.inputs if type(k := buffers[place].keeper) is faults.Lost]
    if lost and any(map(sharing.is_shared, _written(task, buffers))):
        _events.warn_later(f"A write to memory that NumPy shares was not made. {error}")
    elif lost:
        for buffer in _written(task, buffers):
            lost[0].claim(buffer)
    else:
        _events.warn_later(f"Work goes on on the host. {error}")
        _launch(task, None, buffers, scalars)


def _zeroed_by_system(task: Task, buffer: Buffer, scalars: list[Any]) -> bool:
    """As in NumPy, large zeros take no memory and no time until their pages are touched."""
    if not task.is_fill or buffer.host is not None:
        return False
    if any(numpy.array(scalars[0], task.kernel.steps[0].dtype).tobytes()):
        return False
    buffer.replace(None, numpy.zeros(buffer.nbytes, numpy.uint8))
    return True


def _prepared(task: Task, place: Accelerator | None) -> Launch:
    launch = task.launches.get(place)
    if launch is None:
        backend, index = (place.backend, place.index) if place else (devices.host_backend(), 0)
        try:
            with _events.timed(None, 1, task.name, place):
                launch = backend.prepare(index, task.kernel)
        except DeclinedError as reason:
            launch = str(reason)
        task.launches[place] = launch
    elif place and _events.listeners:
        _events.report("cache_hit")
    if isinstance(launch, str):
        raise DeclinedError(launch)
    return launch


def _launch(
    task: Task, place: Accelerator | None, buffers: list[Buffer], scalars: list[Any]
) -> None:
    launch = _prepared(task, place)
    memories: list[Any] = []
    replacements = []
    for buffer, argument in zip(buffers, task.arguments, strict=True):
        if not argument.renamed:
            memories.append(buffer.acquire(place, argument.intent, buffers))
        elif place is None:
            memories.append(numpy.empty(argument.nbytes, numpy.uint8))
            replacements.append((buffer, memories[-1]))
        else:
            copy = allocate(place, argument.nbytes, buffers)
            memories.append(copy.memory)
            replacements.append((buffer, copy))
    if _events.listeners:
        with _events.timed("kernel", 1, task.name, place):
            launch(memories, scalars)
    else:
        launch(memories, scalars)
    for buffer, memory in replacements:
        buffer.replace(place, memory)
