"""Makes the plan for a batch that no known plan serves, in the form that the core runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from duarray._native import core
from duarray._planner import plan as planner
from duarray._planner.task import Task
from duarray._signature import Signature

PREPARING_COST = 4  # in launches, for a host kernel whose sizes are new each time

_launches = core.Cache("kernels", 8192)
"""For each kernel, apart from its numbers: how each device has prepared it."""


def plan(batch: core.Batch, variants: core.Variants) -> tuple[core.Plan, core.Numbers]:
    return variants.add(batch.numbers.tolist(), functools.partial(plan_for, batch))


def plan_for(batch: core.Batch, numbers: Sequence[int]) -> tuple[core.Plan, list[int]]:
    """The plan, and its steps' numbers. The given numbers may be traced."""
    given = iter(numbers)
    signatures = [Signature(entry.form, given) for entry in batch.entries]
    reason, *rest = batch.request
    request = planner.Request(tuple(map(bool, batch.live)), planner.Reason(reason), *rest)
    tasks, kept, touched = planner.plan(signatures, batch.alias_pattern.tolist(), request)
    steps, outputs = [], list[int]()
    for task in tasks:
        start = len(outputs)
        outputs += task.give_up_numbers()
        steps.append(core.Step(task, start, len(outputs), _launches_of(task)))
    cost = len(steps) * (1 if core.trace_scratch() is None else PREPARING_COST)
    return core.Plan(tuple(steps), kept, touched, cost), outputs


def _launches_of(task: Task) -> dict[Any, core.Variants]:
    """A loop's iterations mostly have the same kernels, which a backend need only prepare once."""
    kernel = task.outline
    key = (
        *(kernel.outer, kernel.inner, kernel.steps, tuple(map(type, kernel.steps)), kernel.stores),
        *(len(kernel.shape), bool(kernel.matrix_factors), task.streams),
    )
    found: dict[Any, core.Variants] | None = _launches.get(key)
    return _launches.put(key, {}) if found is None else found
