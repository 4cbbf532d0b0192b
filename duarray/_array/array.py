"""The array type, which is in the core, and the ways in and out of it."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.typing import NDArray

from duarray._layout import Layout
from duarray._memory.devices import PLAIN_DEVICE, Device, current_device
from duarray._native.core import duarray, export, holding, managed, wrap
from duarray._settings import settings

__all__ = ["PLAIN_DEVICE", "current_device", "duarray", "export", "holding", "managed", "wrap"]

MIN_SIZE = settings.min_size
NUMBERS = frozenset([float, int, complex, bool, *(numpy.dtype(c).type for c in "?bBhHiIlLqQefdFD")])


def owner_of(array: duarray) -> duarray:
    return array if array._base is None else array._base


def view_of(array: duarray, layout: Layout) -> duarray:
    view = managed(array._buffer, layout)
    view._base = owner_of(array)
    return view


def change_layout(array: duarray, layout: Layout) -> None:
    array._become(managed(array._buffer, layout))


def export_to_keep(array: duarray) -> NDArray[Any]:
    """A real array that `array` itself may hold. One exported from it would keep it alive."""
    twin = managed(array._buffer, array._layout) if array._is_numeric else array
    return export(twin, writeable=True)


def adopt(real: NDArray[Any], device: Device = PLAIN_DEVICE) -> duarray:
    """`wrap` for memory that nobody else will use, whoever still refers to it."""
    array = wrap(real, device)
    if array._is_numeric:
        array._buffer.is_borrowed = False
    return array


def pin(array: duarray) -> NDArray[Any]:
    """Like `export`, for handing out an address."""
    real = export(array, writeable=True)
    array._note_address()
    return real


def stand_in(array: duarray) -> NDArray[Any]:
    """Zeros of the same shape and dtype that take no memory, for asking NumPy about the array."""
    cell = numpy.zeros(1, array.dtype)
    return numpy.ndarray(array.shape, array.dtype, cell, 0, (0,) * array.ndim)
