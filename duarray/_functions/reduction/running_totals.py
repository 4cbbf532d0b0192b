"""Has a device take the running totals along one axis."""

from __future__ import annotations

import math
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import managed
from duarray._dispatch import device_library
from duarray._dispatch.offloading import np, packed
from duarray._dispatch.sizing import SCAN_COST
from duarray._layout import DType
from duarray._recording import operands
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS

MAX_SERIAL_STEPS = 4096  # for one thread, unless the lanes are as many


def is_serial_enough(size: int, length: int) -> bool:
    """Whether one thread for each lane of that length is still quick."""
    return length <= MAX_SERIAL_STEPS or length * length <= size


def scan(ufunc: numpy.ufunc, array: Any, axis: int, dtype: DType) -> Any:
    """The running totals of an array that is not empty, laid out as the array is."""
    op, shape = ROWS[ufunc][0], array.shape
    may_be_serial = is_serial_enough(array.size, shape[axis])
    is_product = ufunc is numpy.multiply and dtype.kind in "fc"
    if op.identity is None:
        if not may_be_serial:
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
    name = "accumulate_in_order" if is_product and may_be_serial else "accumulate"
    totals = device_library.call(name, [lanes, op, dtype], SCAN_COST * array.size)
    if is_product and not may_be_serial and not _stays_in_range(totals):
        raise DeclinedError("a product leaves the range of its dtype, so its order matters")
    return managed(totals._buffer, layouts.packed(dtype, shape, order))


def _stays_in_range(products: Any) -> bool:
    """A device multiplies stretches apart, and each stretch's product is a ratio of two totals."""
    with numpy.errstate(all="ignore"):
        sizes = np.abs(products)
        least, most = sizes.min(keepdims=True), sizes.max(keepdims=True)
        return bool(least >= np.maximum(most, 1) * numpy.finfo(products.dtype).tiny)
