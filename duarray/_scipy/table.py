"""The table of SciPy's functions that run on a device, and what they have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy

from duarray._array.array import duarray
from duarray._devices.transfers import asnumpy
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import LIBRARY, OnHost
from duarray._recording import operands
from duarray.backend import DeclinedError

Function = TypeVar("Function", bound=Callable[..., Any])


class Row(NamedTuple):
    """`function` has SciPy's signature. It raises `DeclinedError` to fall back, or `OnHost`."""

    function: Callable[..., Any]
    how: str
    may_grow: bool  # whether small operands can make large work


FUNCTIONS: dict[str, Row] = {}


def implements(
    path: str, *, how: str = LIBRARY, may_grow: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS[f"scipy.{path}"] = Row(function, how, may_grow)
        return function

    return register


def array_of(value: Any) -> Any:
    """An operand that a device could take. Anything else is SciPy's to take or refuse."""
    if type(value) not in (duarray, numpy.ndarray, list, tuple):
        raise OnHost
    array = operands.array_operand(value)
    if not array.size or not array.ndim:
        raise OnHost
    return array


def on_host(value: Any) -> Any:
    """A small argument as SciPy would see it."""
    return asnumpy(value) if type(value) is duarray else numpy.asarray(value)


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise DeclinedError(otherwise)


def require_finite(*arrays: Any) -> None:
    """SciPy's answers for other values depend on the order of its work, where it has any."""
    for array in arrays:
        require(array.dtype.kind not in "fc" or np.isfinite(array).all(), "a value is not finite")


def is_whole(value: Any) -> bool:
    return isinstance(value, (int, numpy.integer))


def exact_bound(array: Any, weights: Any) -> float:
    """No sum of these whole numbers, weighted by those, is larger."""
    largest = max(abs(int(array.max())), abs(int(array.min())))
    return largest * float(abs(weights.astype(float)).sum())
