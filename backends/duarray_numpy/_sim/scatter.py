"""Writes through an index array on the simulated device.

`places` numbers the positions along the first `rank` axes of `target` in C order, and counts back
from the end where it is negative. Each place takes one row of `values`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray.backend import Op


def _key(target: Any, places: Any, rank: int) -> Any:
    slots = target.shape[:rank]
    return numpy.unravel_index(places.ravel() % math.prod(slots), slots)


def scatter(target: Any, places: Any, values: Any, rank: int, ordered: bool) -> Any:
    if not ordered:  # a GPU keeps any one of the rows that share a place, so keep the wrong one
        places, values = places.ravel()[::-1], values[::-1]
    target.flags.writeable = True
    target[_key(target, places, rank)] = values
    return ()


def scatter_op(target: Any, places: Any, values: Any, rank: int, op: Op, loop: Any) -> Any:
    assert op.ufunc is not None
    target.flags.writeable = True
    with numpy.errstate(all="ignore"):
        op.ufunc.at(target, _key(target, places, rank), *[values] * (op.ufunc.nin - 1))
    return ()
