"""Functions that write over a whole array."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._array.array import duarray
from duarray._dispatch.registry import OnHost, implements
from duarray._recording import elementwise, operands


@implements("copyto")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if type(dst) not in (duarray, numpy.ndarray):
        raise OnHost  # NumPy has the error
    target, value = operands.operand(dst), operands.operand(src)
    cell = numpy.empty((), target.dtype)
    if type(value) is not duarray:
        numpy.copyto(cell, value, casting)
        value = cell[()]
    elif not numpy.can_cast(value.dtype, target.dtype, casting):
        numpy.copyto(cell, numpy.zeros((), value.dtype), casting)  # raises
    if where is True:
        elementwise.assign(target, value)
        return
    mask = operands.array_operand(where)
    shapes = target.shape, mask.shape, operands.shape_of(value)
    if mask.dtype != bool or operands.broadcast_shapes(*shapes) != target.shape:
        raise OnHost
    device = operands.common_device(operands.buffers_of([target, mask]))
    if not operands.is_deferred(target.size, device, [mask, value], target):
        raise OnHost
    elementwise.check_writeable(target, "assignment destination")
    elementwise.warn_if_complex(value.dtype, target.dtype)
    elementwise.store_where(target, value, mask, device)


@implements("ndarray.fill")
def fill(array: Any, value: Any) -> None:
    cell = numpy.empty((), array.dtype)
    cell.fill(value)
    elementwise.assign(operands.operand(array), cell)
