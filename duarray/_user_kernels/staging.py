"""Gets a user's arrays to where a kernel can read and write them, and its writes back again."""

from __future__ import annotations

import operator
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from duarray import _layout as layouts
from duarray._array.array import adopt, duarray, export
from duarray._intent import DEVICE
from duarray._layout import RawMemory, address_of, is_numeric
from duarray._memory.devices import AUTO
from duarray._native.core import Buffer
from duarray._tape.library import View


class _Visible(NamedTuple):
    """An argument in host memory that outside code can see, and the addresses that go with it."""

    low: int
    high: int
    position: int
    real: NDArray[Any]


class Staged:
    """Arguments with a `View` for each array. Made and used under the tape's lock.

    Memory that NumPy can see goes through a private copy. Arguments that overlap share one, so
    that the kernel sees them overlap too. With `as_pointers` the kernel knows no shapes, and may
    reach all of the allocation that a view is part of.
    """

    def __init__(self, args: Sequence[Any], writes: Container[int], *, as_pointers: bool) -> None:
        self.args = list(args)
        self.written: list[Buffer] = []
        self._returning: list[tuple[Buffer, int, NDArray[numpy.uint8]]] = []  # with what it held
        self._as_pointers = as_pointers
        visible = []
        for position, value in enumerate(args):
            if type(value) is duarray and _is_private(value):
                self.args[position] = View(value._buffer, value._layout)
                if position in writes:
                    self.written.append(value._buffer)
            elif isinstance(value, numpy.ndarray):
                visible.append(self._located(position, _real(value, position in writes)))
        for group in _overlapping(visible):
            self._copy(group, writes)

    def _located(self, position: int, real: NDArray[Any]) -> _Visible:
        if not is_numeric(real.dtype):
            if not (self._as_pointers and real.dtype.names and real.flags.forc):
                raise TypeError(f"A kernel cannot take an array of dtype {real.dtype}.")
            real = real.ravel("K").view(numpy.uint8)  # NumPy refuses records that hold objects
        low, high = _bounds(real)
        if self._as_pointers and real.size and type(real.base) is numpy.ndarray:
            base_low, base_high = _bounds(real.base)
            low, high = min(low, base_low), max(high, base_high)
        return _Visible(low, high, position, real)

    def _copy(self, group: list[_Visible], writes: Container[int]) -> None:
        low, high = group[0].low, max([member.high for member in group])
        widest = max([member.real for member in group], key=operator.attrgetter("itemsize"))
        padding = (low - address_of(widest)) % widest.itemsize
        content = numpy.zeros(max(padding + high - low, 1), numpy.uint8)
        content[padding : padding + high - low] = _bytes_between(low, high)
        buffer, origin = adopt(content, AUTO)._buffer, low - padding
        for member in group:
            real, offset = member.real, address_of(member.real) - origin
            layout = layouts.make(real.dtype, real.shape, real.strides, offset, buffer.nbytes)
            if real.size and not layout.is_aligned():
                raise ValueError("A kernel cannot take an unaligned array. Pass a copy of it.")
            self.args[member.position] = View(buffer, layout)
        if any(member.position in writes and member.real.size for member in group):
            self.written.append(buffer)
            self._returning.append((buffer, origin, content.copy()))

    def write_back(self) -> None:
        """Write the bytes that the kernel changed. Someone else may be writing the others."""
        for buffer, origin, before in self._returning:
            if buffer.state is DEVICE:
                buffer.evict()
            after = buffer.host
            assert after is not None
            numpy.copyto(_bytes_between(origin, origin + after.size), after, where=after != before)


def _is_private(array: duarray) -> bool:
    return bool(array.size) and array._is_numeric and not array._buffer.is_shared()


def _real(array: Any, writeable: bool) -> Any:
    return export(array, writeable=writeable) if type(array) is duarray else array


def _bounds(real: NDArray[Any]) -> tuple[int, int]:
    return layouts.span(real.shape, real.strides, real.itemsize, address_of(real))


def _bytes_between(low: int, high: int) -> NDArray[numpy.uint8]:
    return numpy.asarray(RawMemory(low, high - low))


def _overlapping(visible: list[_Visible]) -> list[list[_Visible]]:
    groups: list[list[_Visible]] = []
    end = -1
    for member in sorted(visible, key=operator.attrgetter("low")):
        if member.low >= end:
            groups.append([])
        groups[-1].append(member)
        end = max(end, member.high)
    return groups
