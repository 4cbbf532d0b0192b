"""Takes values out of an array without moving more than it must."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray import _threads
from duarray._array.array import duarray, stand_in
from duarray._intent import DEVICE, READ
from duarray._memory.buffer import read_device
from duarray._native.core import Buffer, small_op_stays
from duarray._tape import tape

WHOLE_DOWNLOAD_BYTES = 1 << 16  # a buffer this small takes no longer than one of its elements
MAX_PARTIAL_SHARE = 16


def values(array: duarray, call_operands: Sequence[Buffer] = ()) -> NDArray[Any]:
    """The values as a real array, to be read within this statement and not kept.

    A small part of a large device buffer comes by itself, until so many have that it all should.
    `call_operands` are the operands of the reduction that made the array, if one just did.
    """
    if not array._is_numeric:
        return array._real  # type: ignore[no-any-return]
    buffer, layout = array._buffer, array._layout
    if not layout.size:
        return tape.host_view(buffer, layout, READ)
    if _threads.has_company():
        tape.await_value(buffer, call_operands)
    with tape.lock:
        tape.compute((buffer,), call_operands)
        if (
            buffer.nbytes > WHOLE_DOWNLOAD_BYTES
            and buffer.state is DEVICE
            and buffer.nbytes > MAX_PARTIAL_SHARE * (span := layout.high - layout.low)
            and small_op_stays(buffer.nbytes, span)
        ):
            part = numpy.empty(span, numpy.uint8)
            read_device(buffer, layout.low, part)
            start = layout.offset - layout.low
            return numpy.ndarray(layout.shape, layout.dtype, part, start, layout.strides)
        return layout.over(buffer.acquire(None, READ))


def element(array: duarray) -> Any:
    """The NumPy scalar in a 0-d array."""
    return values(array)[()]


def one_value(array: duarray) -> NDArray[Any]:
    """For a conversion to a number. That fails by shape alone, so a large array need not move."""
    return stand_in(array) if array._is_numeric and array.size > 1 else values(array)


def store_object(objects: NDArray[Any], key: Any, value: Any) -> None:
    if type(value) is duarray and not value.ndim:
        # Some versions of NumPy store the element of a 0-d array, and others the array.
        objects[key] = real = values(value)
        if objects[key] is not real:
            return
    objects[key] = value
