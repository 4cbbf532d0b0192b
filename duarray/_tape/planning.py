"""Makes the plan for a batch that no known plan serves, in the form that the core runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from duarray._native import core
from duarray._planner import plan as planner
from duarray._planner.task import Task
from duarray._signature import Signature

_launches = core.Cache("kernels", 8192)
"""For each kernel, apart from its numbers: how each device has prepared it, and its account."""


def plan(batch: core.Batch, variants: core.Variants) -> tuple[core.Plan, core.Numbers]:
    return variants.add(batch.numbers.tolist(), functools.partial(plan_for, batch))


def plan_for(batch: core.Batch, numbers: Sequence[int]) -> tuple[core.Plan, list[int]]:
    """The plan, and its steps' numbers. The given numbers may be traced."""
    given = iter(numbers)
    signatures = [Signature(entry.form, given) for entry in batch.entries]
    reason, wanted, operands, accelerated = batch.request
    live, spare = tuple(map(bool, batch.live)), core.the_tape.max_retained_bytes
    request = planner.Request(live, planner.Reason(reason), wanted, operands, accelerated, spare)
    tasks, kept, touched = planner.plan(signatures, batch.alias_pattern.tolist(), request)
    steps, outputs = [], list[int]()
    for task in tasks:
        start = len(outputs)
        outputs += task.give_up_numbers()
        steps.append(core.Step(task, start, len(outputs), *_history_of(task)))
    return core.Plan(tuple(steps), kept, touched), outputs


def _history_of(task: Task) -> Any:
    """A loop's iterations mostly have the same kernels, which a backend need only prepare once."""
    kernel = task.outline
    key = (
        *(kernel.outer, kernel.inner, kernel.steps, tuple(map(type, kernel.steps)), kernel.stores),
        *(len(kernel.shape), bool(kernel.matrix_factors), task.streams),
    )
    return _launches.get(key) or _launches.put(key, ({}, core.Account()))
