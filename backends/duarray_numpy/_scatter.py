"""Writes through an index array on the simulated device.

`places` numbers the positions along the first `rank` axes of `target` in C order, and counts back
from the end where it is negative. Each place takes one row of `values`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray.backend import Op


def _opened(target: Any, places: Any, values: Any, rank: int) -> tuple[Any, Any]:
    """Make the target writeable, and give NumPy's key with the rows that go with it."""
    target.flags.writeable = True
    slots = target.shape[:rank]
    key = numpy.unravel_index(places.ravel() % math.prod(slots), slots)
    return key, values.reshape(places.size, *target.shape[rank:])


def scatter(target: Any, places: Any, values: Any, rank: int, ordered: bool) -> Any:
    key, rows = _opened(target, places, values, rank)
    if not ordered:  # a GPU keeps any one of the rows that share a place, so keep the wrong one
        key, rows = tuple([index[::-1].copy() for index in key]), rows[::-1]
    target[key] = rows
    return ()


def scatter_op(target: Any, places: Any, values: Any, rank: int, op: Op, loop: Any) -> Any:
    key, rows = _opened(target, places, values, rank)
    assert op.ufunc is not None
    with numpy.errstate(all="ignore"):
        op.ufunc.at(target, key, *[rows] * (op.ufunc.nin - 1))
    return ()
