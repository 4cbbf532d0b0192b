"""Runs a statement's entries at once, one NumPy call each, while fusing would not pay."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._intent import OVERWRITE, READ, WRITE
from duarray._memory.buffer import Buffer
from duarray._signature import EMPTY, MAP, REDUCE
from duarray._tape import placement
from duarray._tape.structure import Entry
from duarray.backend._ops import CAST


def suits(entry: Entry) -> bool:
    """Whether the entry is middling work on ordinary host memory."""
    signature = entry[0]
    if signature.device.accelerator is not None or not placement.is_middling(signature.size):
        return False
    for item in entry:
        if type(item) is Buffer and (item.copy is not None or item.hook is not None):
            return False
    return True


def is_one_call(entry: Entry) -> bool:
    return entry[0].work.kind in (MAP, REDUCE, EMPTY)


def run(entry: Entry) -> None:
    signature, target, *operands = entry
    kind, op, _, layouts, loop, result, axes = signature.work
    placement.note_unfused_op(signature.size, op.cost if op else 0)
    values: list[Any] = []
    is_apart = True
    for place, layout in enumerate(layouts):
        operand, dtype = operands[place], loop[place]
        if layout is None:
            values.append(numpy.array(operand, dtype))
            continue
        value = layout.over(operand.acquire(None, READ))
        if layout.dtype != dtype:
            CAST.host(value, out=(value := numpy.empty_like(value, dtype)))
        elif operand is target and layout is not signature.out:
            is_apart = False
        values.append(value)
    out = signature.out.over(target.acquire(None, OVERWRITE if signature.fresh else WRITE))
    if kind is EMPTY:
        return
    is_direct = is_apart and (out.dtype == result or op is CAST)
    made = out if is_direct else numpy.empty(out.shape, result)
    if kind is MAP:
        op.host(*values, out=made)
    elif op.ufunc is None:
        made[...] = op.host(values[0], axes[0], keepdims=True)
    else:
        op.ufunc.reduce(values[0], axes, result.type, out=made, keepdims=True)
    if not is_direct:
        CAST.host(made, out=out)
