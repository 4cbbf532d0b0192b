"""Matrix and vector products."""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray._namespace import elementwise, operands, reductions, routines
from duarray._namespace.composed import compose
from duarray._namespace.registry import LIBRARY, OnHost, implements, may_grow
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS

FLOPS_PER_CHEAP_OP = 32  # BLAS runs from registers, on every core


def _vector_product(a: Any, b: Any, dtype: Any) -> Any:
    """A reduction, so that the work that makes its operands fuses into it."""
    device = operands.common_device(operands.buffers_of([a, b]))
    if not operands.is_deferred(a.size, device, [a, b]):
        raise OnHost
    wide = numpy.dtype(numpy.float32) if dtype == numpy.float16 else dtype
    multiply = ROWS[numpy.multiply][0]
    total = reductions.fold(
        numpy.add, elementwise.compute(multiply, [a, b], (wide, wide), wide, a.shape, device)
    )
    return dtype.type(reductions.finish(total, (0,), False, None, [a, b]))


@implements("matmul", how=LIBRARY, when=may_grow)
def matmul(a: Any, b: Any, /) -> Any:
    a, b = operands.array_operand(a), operands.array_operand(b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise OnHost  # NumPy has the error
    dtype = numpy.result_type(a.dtype, b.dtype)
    if a.ndim == b.ndim == 1:
        return _vector_product(a, b, dtype)
    batch = math.prod(operands.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
    flops = 2 * batch * math.prod(a.shape[-2:]) * (b.shape[-1] if b.ndim > 1 else 1)
    return routines.call("matmul", [a, b], flops // FLOPS_PER_CHEAP_OP)


@implements("dot", "ndarray.dot", how=LIBRARY, when=may_grow)
def dot(a: Any, b: Any) -> Any:
    a, b = operands.array_operand(a), operands.array_operand(b)
    if not (a.ndim and 0 < b.ndim <= 2):
        raise DeclinedError("an operand has no or more than two dimensions")
    return matmul(a, b)


compose("outer", when=may_grow)
