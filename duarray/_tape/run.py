"""Runs a step that the core cannot simply launch: it needs a place, a compile or some care."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from duarray import _events
from duarray._host import program as host_program
from duarray._intent import OVERWRITE, READ
from duarray._memory import faults, sharing, streams
from duarray._memory.buffer import NoRoomError, making_room
from duarray._memory.devices import Accelerator
from duarray._native import core
from duarray._native.core import Buffer
from duarray._planner.task import Task
from duarray._tape import placement
from duarray.backend import DeclinedError, DeviceLostError, Kernel

MAX_VARIANTS = 128  # of one kernel; a program may well copy or add arrays of so many kinds

_concrete = core.Cache("launches", 8192)
"""Those of backends that prepare a kernel for each of its sizes and offsets."""
_failed = core.Cache("failures", 64)
"""The steps whose error on a device has reached the program."""


class _Job(NamedTuple):
    step: core.Step
    task: Task
    buffers: list[Buffer]
    scalars: list[Any]
    numbers: tuple[int, ...]  # the kernel's

    def with_intent_other_than(self, intent: Any) -> list[Buffer]:
        pairs = zip(self.buffers, self.task.arguments, strict=True)
        return list(
            dict.fromkeys([buffer for buffer, given in pairs if given.intent is not intent])
        )

    @property
    def inputs(self) -> list[Buffer]:
        return self.with_intent_other_than(OVERWRITE)

    @property
    def written(self) -> list[Buffer]:
        return self.with_intent_other_than(READ)


def execute(
    step: core.Step,
    buffers: list[Buffer],
    scalars: list[Any],
    numbers: tuple[int, ...],
    failure: Exception | None,
) -> None:
    """`failure` is what the core's own launch raised, if it has tried one."""
    task = step.task
    job = _Job(step, task, buffers, scalars, numbers[2 + len(task.temporaries) :])
    _events.running_line = task.line
    try:
        wants_room = isinstance(failure, MemoryError) and type(failure) is not NoRoomError
        if failure is None or wants_room:
            _place_and_launch(job, *numbers[:2])
        elif _falls_back(job, failure):
            _launch_on_host(job)
        else:
            raise failure
    except DeviceLostError as error:
        _go_on_after_loss(job, error)
    finally:
        _events.running_line = failure = None


def _place_and_launch(job: _Job, size: int, work: int) -> None:
    task, account = job.task, job.step.account
    place = placement.choose(
        task.device, job.inputs, size, work, account, task.float64_share, job.buffers
    )
    if place is not None:
        shared = sharing.open_to_writes(job.buffers)
        try:
            if job.task.streams:
                with streams.ordered(place, job.buffers, job.written, job.task.streams):
                    making_room(place, job.buffers, _launch, job, place)
            else:
                making_room(place, job.buffers, _launch, job, place)
        except Exception as error:
            if not _falls_back(job, error):
                raise
            place = None
        finally:
            for buffer in shared:
                sharing.distrust_device_copy(buffer)
    if place is None:
        _launch_on_host(job)


def _falls_back(job: _Job, error: Exception) -> bool:
    """Whether the host takes over a kernel that has failed on a device.

    An unexpected error is raised only once, since all later work waits behind this kernel.
    """
    if isinstance(error, DeviceLostError):
        return False
    if not isinstance(error, (DeclinedError, MemoryError)):
        if _failed.get(job.step) is None:
            _failed.put(job.step, True)
            return False
        _events.warn_later(f"A kernel failed again, so it runs on the host: {error!r}")
    _events.report("fallback", 1, f"kernel: {error}")
    return True


def _launch_on_host(job: _Job) -> None:
    if not _zeroed_by_system(job):
        _launch(job, None)


def _go_on_after_loss(job: _Job, error: DeviceLostError) -> None:
    """Run the task on the host or, if an operand went with the device, give up its results too."""
    lost = [hook for each in job.inputs if type(hook := each.hook) is faults.Lost]
    if lost:
        for buffer in job.written:
            lost[0].claim(buffer)
    else:
        _events.warn_later(f"Work goes on on the host. {error}")
        _launch(job, None)


def _zeroed_by_system(job: _Job) -> bool:
    """As in NumPy, large zeros take no memory and no time until their pages are touched."""
    buffer = job.buffers[0]
    if not job.task.is_fill or buffer.block is not None:
        return False
    if any(numpy.array(job.scalars[0], job.task.outline.steps[0].dtype).tobytes()):
        return False
    buffer.replace(None, numpy.zeros(buffer.nbytes, numpy.uint8))
    return True


def _launch(job: _Job, place: Accelerator | None) -> None:
    launch, numbers = _prepared(job, place)
    if isinstance(launch, str):
        raise DeclinedError(launch)
    if _events.listeners:
        launch = _timed(launch, job.task.name(job.numbers), place)
    core.launch_kernel(job.step, place, job.buffers, job.scalars, launch, numbers)


def later_kernels() -> list[Kernel]:
    return [
        step.task.outline.with_numbers(numbers[2 + len(step.task.temporaries) :])
        for step, numbers in core.later_steps()
        if not any(step.launches)
    ]


def _timed(launch: Any, name: str, place: Accelerator | None) -> Any:
    def timed(*arguments: Any) -> None:
        with _events.timed("kernel", 1, name, place):
            launch(*arguments)

    return timed


def _prepared(job: _Job, place: Accelerator | None) -> tuple[Any, core.Numbers]:
    """The launch, or why the device declined the kernel, and the numbers that it takes."""
    variants = job.step.launches.get(place)
    if variants is None:
        variants = job.step.launches[place] = core.Variants(MAX_VARIANTS)
    found = variants.find(job.numbers)
    if found is not None:
        if place is not None and not isinstance(found[0], str):
            _events.report("cache_hit")
        return found

    def prepare(numbers: Sequence[int]) -> tuple[Any, Sequence[int]]:
        if place is None:
            return host_program.prepare(job.task.outline.with_numbers(numbers))
        backend, index = place.backend, place.index
        try:
            if backend.takes_numbers:
                return backend.prepare_open(index, job.task.outline.with_numbers(numbers))
            key = variants, job.numbers
            return _concrete.get(key) or _concrete.put(
                key, (backend.prepare(index, job.task.outline.with_numbers(numbers)), ())
            )
        except DeclinedError as reason:
            return str(reason), ()

    with _events.timed(None, 1, job.task.name(job.numbers) if _events.listeners else "", place):
        return variants.add(list(job.numbers), prepare, not place or place.backend.takes_numbers)
