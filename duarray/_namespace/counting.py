"""Scans and counts."""

from __future__ import annotations

from typing import Any

from duarray._namespace import operands, routines
from duarray._namespace.composed import compose
from duarray._namespace.registry import LIBRARY, OnHost, implements


@implements("ndarray.cumsum", how=LIBRARY)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
    if out is not None:
        raise OnHost
    return routines.call("cumsum", [operands.array_operand(a)], axis=axis, dtype=dtype)


@implements("bincount", how=LIBRARY)
def bincount(x: Any, /, weights: None = None, minlength: int = 0) -> Any:
    if weights is not None:
        raise OnHost
    return routines.call("bincount", [operands.array_operand(x)], minlength=minlength)


compose("cumsum", how=LIBRARY)
