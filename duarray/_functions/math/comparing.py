"""Comparisons of whole arrays."""

from __future__ import annotations

from typing import Any

from duarray._dispatch.numpy_source import compose
from duarray._dispatch.registry import implements
from duarray._recording import operands


@implements("array_equiv")
def array_equiv(a1: Any, a2: Any) -> bool:
    a1, a2 = operands.array_operand(a1), operands.array_operand(a2)
    try:
        operands.broadcast_shapes(a1.shape, a2.shape)
    except ValueError:
        return False
    return bool((a1 == a2).all())


compose("isclose allclose array_equal")
