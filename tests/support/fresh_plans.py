"""Plans each batch again on plain integers, when a plan with guards is about to serve it.

The two plans usually have the same kernels. They need not, since choices of cost have no guards,
and then both are run on copies of the batch's memory.
"""

import contextlib
import itertools
from collections import Counter
from typing import NamedTuple

import numpy

from duarray._host.program import prepare_concrete
from duarray._intent import READ, UNINITIALIZED
from duarray._native import core
from duarray._planner import plan as planner
from duarray._signature import Signature
from duarray._tape import planning


class Launch(NamedTuple):
    parts: tuple  # the kernel's, so that launches can be compared
    arguments: list  # (buffer, intent, out of place); a temporary's number is negative
    scalars: list
    temporaries: dict


def _launches(tasks, touched, numbers):
    """Each task's kernel with its numbers, and what it is launched on."""
    given, found = iter(numbers), []
    names = [-1 - number if place is None else place for number, place in enumerate(touched)]
    for task in tasks:
        _, _, *sizes = itertools.islice(given, 2 + len(task.temporaries))
        kernel = task.outline.with_numbers(given)
        parts = kernel.shape, kernel.outer, kernel.inner, kernel.steps, kernel.stores
        arguments = [(names[buffer], *rest) for buffer, *rest in task.arguments]
        temporaries = dict(zip([names[each] for each in task.temporaries], sizes, strict=True))
        found.append((kernel, Launch(parts, arguments, task.scalars, temporaries)))
    return found


def _of_plan(plan, numbers):
    return _launches([step.task for step in plan.steps], plan.touched, numbers)


def _run(launches, memory, scalars):
    held = dict(core.held_warnings)
    for kernel, launch in launches:
        for buffer, size in launch.temporaries.items():
            memory.setdefault(buffer, numpy.zeros(size, numpy.uint8))
        given = [memory[b].copy() if is_new else memory[b] for b, _, is_new in launch.arguments]
        prepare_concrete(kernel)(given, [scalars[place] for place in launch.scalars])
        for (buffer, _, is_new), each in zip(launch.arguments, given, strict=True):
            if is_new:
                memory[buffer] = each
    core.held_warnings.clear()
    core.held_warnings.update(held)


def _finish(batch, kept, memory):
    """Run the entries that a plan leaves on the tape, each by itself."""
    numbers, mentions = iter(batch.numbers.tolist()), iter(batch.alias_pattern.tolist())
    request = planner.Request(
        (True,) * len(batch.buffers), planner.Reason.EVERYTHING, (), (), False, 0
    )
    for place, entry in enumerate(batch.entries):
        signature = Signature(entry.form, numbers)
        scalars = [each for each in entry.operands if type(each) is not core.Buffer]
        pattern = list(itertools.islice(mentions, 1 + len(entry.operands) - len(scalars)))
        if place in kept:
            tasks, _, touched = planner.plan([signature], pattern, request)
            outputs = [number for task in tasks for number in task.give_up_numbers()]
            own = {buffer: each for buffer, each in memory.items() if buffer >= 0}
            _run(_launches(tasks, touched, outputs), own, scalars)
            memory.update(own)


def _result(batch, plan, launches):
    memory = {
        place: numpy.zeros(buffer.nbytes, numpy.uint8)
        if buffer.state is UNINITIALIZED
        else numpy.array(buffer.acquire(None, READ))
        for place, buffer in enumerate(batch.buffers)
    }
    _run(launches, memory, batch.scalars)
    _finish(batch, plan.kept, memory)
    return [memory[place].tobytes() for place, is_live in enumerate(batch.live) if is_live]


@contextlib.contextmanager
def checking_every_hit():
    """Gives a count of the hits. A difference is raised at the end, so that no flush fails."""
    tally, failures = Counter(), []

    def on_hit(batch, plan, numbers):
        fresh, fresh_numbers = planning.plan_for(batch, batch.numbers.tolist())
        ours, theirs = _of_plan(plan, numbers.tolist()), _of_plan(fresh, fresh_numbers)
        described = [
            (each.kept, [launch for _, launch in launches])
            for each, launches in ((plan, ours), (fresh, theirs))
        ]
        tally["same" if described[0] == described[1] else "unlike"] += 1
        if described[0] != described[1]:
            try:
                assert _result(batch, plan, ours) == _result(batch, fresh, theirs)
            except Exception as error:
                failures.append((error, *described))

    before, core.the_tape.on_hit = core.the_tape.on_hit, on_hit
    try:
        yield tally
    finally:
        core.the_tape.on_hit = before
    for error, ours, theirs in failures:
        raise AssertionError(f"A known plan gives\n{ours}\nand a fresh one\n{theirs}") from error
