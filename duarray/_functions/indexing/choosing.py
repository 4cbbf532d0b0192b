"""Elementwise choices between arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._dispatch import device_library
from duarray._dispatch.numpy_creation import compose_creating
from duarray._dispatch.numpy_source import by_numpy
from duarray._dispatch.registry import ALWAYS, OnHost, implements, may_grow
from duarray._functions.indexing import bounds, nonzero, taking
from duarray._recording import elementwise, operands
from duarray._recording.elementwise import BOOL
from duarray.backend._ops import WHERE

MAX_CHOICES = 63  # NumPy's own limit


@implements("where", when=may_grow, replayed=ALWAYS, takes_numbers=True)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero.nonzero(condition)
    if len(choices) != 2:
        raise OnHost  # NumPy has the error
    values = [operands.operand(value) for value in (condition, *choices)]
    shape = operands.broadcast_shapes(*map(operands.shape_of, values))
    device = operands.common_device(operands.buffers_of(values))
    if not operands.is_deferred(math.prod(shape), device, values):
        raise OnHost
    dtype = _common_dtype(values[1:])
    for place in (1, 2):
        if type(values[place]) is int:
            # Whether one that does not fit wraps, rounds or raises depends on NumPy's version.
            values[place] = numpy.where(True, values[place], numpy.zeros((), dtype))[()]
    return elementwise.compute(WHERE, values, (BOOL, dtype, dtype), dtype, shape, device)


def _common_dtype(values: list[Any]) -> Any:
    return numpy.result_type(*[getattr(value, "dtype", value) for value in values])


@implements("choose", "ndarray.choose")
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    index = taking.as_integers(a, "safe")
    if not isinstance(choices, (list, tuple, numpy.ndarray)) or not 0 < len(choices) <= MAX_CHOICES:
        raise OnHost  # NumPy has the error
    values = [operands.operand(choice) for choice in choices]
    shape = operands.broadcast_shapes(*map(operands.shape_of, [index, *values]))
    device, dtype = (
        device_library.offload_device(math.prod(shape), [index, *values]),
        _common_dtype(values),
    )
    index = taking.confined(index, len(values), mode)
    if mode == "raise" and not bounds.is_within(index, 0, len(values)):
        raise ValueError("invalid entry in choice array")
    for place, value in enumerate(values):
        if type(value) is int:
            values[place] = numpy.choose(0, [value, numpy.zeros((), dtype)])
    result, loop, layout = values[-1], (BOOL, dtype, dtype), layouts.packed(dtype, shape)
    for place, value in enumerate(values[:-1] or values):
        arguments = [index == place, value, result]
        result = elementwise.compute(WHERE, arguments, loop, dtype, shape, device, layout)
    return taking.delivered(result, out)


implements("clip", replayed=ALWAYS, takes_numbers=True)(by_numpy("clip"))
compose_creating("select piecewise")
