"""Checks index arrays before their statement returns, and as rarely as it can."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._array import host_access
from duarray._array.array import duarray
from duarray._functions.reduction import reductions
from duarray._layout import Layout
from duarray._recording import operands
from duarray._tape import tape

_LIMITS = {char: (numpy.iinfo(char).min, numpy.iinfo(char).max) for char in "bBhHiIlLqQ"}


def signed(index: Any) -> Any:
    """NumPy indexes with int64, in which the largest uint64 values are negative."""
    return index.view(numpy.int64) if index.dtype == numpy.uint64 else index


def is_known_within(index: duarray, low: int, high: int) -> bool:
    """Whether low <= index < high, as far as can be told without looking at the values."""
    least, greatest = _remembered(index) or _LIMITS[index.dtype.char]
    return not index.size or (low <= least and greatest < high)


def is_within(index: duarray, low: int, high: int) -> bool:
    if is_known_within(index, low, high):
        return True
    least, greatest = extremes(index)
    return low <= least and greatest < high


def check(index: Any, axis: int, extent: int) -> None:
    """Raise NumPy's IndexError if an index is out of range."""
    if not is_within(index, -extent, extent):
        flat = index.ravel()
        value = flat[((flat < -extent) | (flat >= extent)).argmax()]
        raise IndexError(f"index {value} is out of bounds for axis {axis} with size {extent}")


def remember(array: duarray, found: Any) -> None:
    """Note a finished array's bounds or true positions, which hold until its buffer is written."""
    if array._is_numeric and not array._buffer.has_aliases:
        array._buffer.finding = array._layout, found


def finding(array: duarray) -> tuple[Layout, Any] | None:
    """What was remembered of a view of the array's buffer, if it still holds."""
    if not array._is_numeric:
        return None
    buffer = array._buffer
    known = buffer.finding
    return (
        None if not known or buffer.has_aliases or buffer.is_pending(readers_too=False) else known
    )


def _remembered(index: duarray) -> tuple[int, int] | None:
    known = finding(index)
    if known is None or type(known[1]) is not tuple:
        return None
    layout = index._layout
    covers = known[0] is layout or (known[0].whole and known[0].dtype == layout.dtype)
    return known[1] if covers else None


def extremes(index: duarray) -> tuple[int, int]:
    """The least and the greatest value of an integer array that is not empty."""
    device = operands.common_device(operands.buffers_of([index]))
    with tape.lock:
        if index._is_at_hand or not operands.is_deferred(index.size, device, [index]):
            real = host_access.values(index)
            least, greatest = int(real.min()), int(real.max())
        else:
            ends = [reductions.fold(ufunc, index) for ufunc in (numpy.minimum, numpy.maximum)]
            tape.compute(operands.buffers_of([*ends, index]))
            least, greatest = (int(host_access.values(end).item()) for end in ends)
        remember(index, (least, greatest))
    return least, greatest
