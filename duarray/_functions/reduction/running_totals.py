"""Has a device take the running totals along one axis."""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import managed
from duarray._dispatch import device_library
from duarray._dispatch.offloading import packed
from duarray._dispatch.sizing import SCAN_COST
from duarray._layout import DType
from duarray._recording import operands
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS

MAX_SERIAL_STEPS = 4096  # for one thread, unless the lanes are as many


def scan(ufunc: numpy.ufunc, array: Any, axis: int, dtype: DType) -> Any:
    """The running totals of an array that is not empty, laid out as the array is."""
    op, shape = ROWS[ufunc][0], array.shape
    if op.identity is None:
        if shape[axis] > max(MAX_SERIAL_STEPS, array.size // shape[axis]):
            raise DeclinedError("each step needs the one before")
        if ufunc is numpy.power and dtype.kind == "i":
            raise DeclinedError("an exponent may be negative")
    order = [0]
    if len(shape) > 1:
        order = layouts.iteration_order(len(shape), [operands.as_view(array).layout])
        array = array.transpose(order)
    widens = array.dtype == dtype or numpy.can_cast(array.dtype, dtype)
    array, place = packed(array, None if widens else dtype), order.index(axis)
    outer = math.prod(array.shape[:place])
    lanes = array.reshape(outer, shape[axis], array.size // outer // shape[axis])
    totals = device_library.call("accumulate", [lanes, op, dtype], SCAN_COST * array.size)
    return managed(totals._buffer, layouts.packed(dtype, shape, order))
