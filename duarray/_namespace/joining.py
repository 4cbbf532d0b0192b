"""Joining arrays, as stores into a new one. The planner turns those into index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._memory import layout as layouts
from duarray._namespace import creation, operands
from duarray._namespace.composed import compose
from duarray._namespace.registry import OnHost, implements


def _joined_order(arrays: Sequence[Any]) -> list[int]:
    described = [layouts.make(numpy.dtype("u1"), a.shape, a.strides, 0, 0) for a in arrays]
    return layouts.iteration_order(arrays[0].ndim, described)


@implements("concatenate")
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if type(arrays) not in (list, tuple) or (out is not None and dtype is not None):
        raise OnHost
    parts = [operands.array_operand(part) for part in arrays]
    if axis is None:
        if any(type(part) in operands.PYTHON_NUMBERS for part in arrays):
            raise OnHost  # they promote weakly
        parts, axis = [part.ravel() for part in parts], 0
    device = operands.common_device(operands.buffers_of([*parts, out]))
    total = sum([part.size for part in parts])
    if not parts[0].ndim or not operands.is_deferred(total // len(parts) or total, device, parts):
        raise OnHost
    axis = normalize_axis_index(axis, parts[0].ndim)
    wanted = dtype if out is None else getattr(out, "dtype", None)
    flat = [
        numpy.empty((*p.shape[:axis], 0, *p.shape[axis + 1 :])[: p.ndim], p.dtype) for p in parts
    ]
    probe = numpy.concatenate(flat, axis, dtype=wanted, casting=casting)  # NumPy's checks
    shape = (*probe.shape[:axis], sum([p.shape[axis] for p in parts]), *probe.shape[axis + 1 :])
    if not layouts.is_numeric(probe.dtype) or (out is not None and out.shape != shape):
        raise OnHost
    result: Any = creation.blank(layouts.packed(probe.dtype, shape, _joined_order(parts)), device)
    start = 0
    for part in parts:
        result[(*[slice(None)] * axis, slice(start, start := start + part.shape[axis]))] = part
    if out is None:
        return result
    creation.copyto(out, result)
    return out


compose("roll stack vstack hstack dstack column_stack append diff")
