"""Where a view's elements lie in its buffer. Only metadata: nothing here touches memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, final

import numpy
from numpy.typing import NDArray

from duarray._native import core

DType = numpy.dtype[Any]
Shape = tuple[int, ...]

_NUMERIC = frozenset("?bBhHiIlLqQefdFD")
_UNMAPPED_ADDRESS = 1 << 12


def is_numeric(dtype: DType) -> bool:
    """Whether kernels can hold this dtype. Arrays of any other stay with NumPy."""
    return dtype.char in _NUMERIC and dtype.isnative and not dtype.metadata and not dtype.names


@final
class Layout:
    """An immutable view description. `make` interns it, so identity is a cheap cache key.

    The offset, the strides and `capacity`, the size of the whole buffer, count bytes.
    """

    __slots__ = (
        *("capacity", "cells", "dense", "dtype", "high", "low"),
        *("offset", "shape", "size", "strides", "whole", "writeable"),
    )

    def __init__(
        self,
        dtype: DType,
        shape: Shape,
        strides: Shape,
        offset: int,
        capacity: int,
        writeable: bool,
    ) -> None:
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.offset, self.capacity, self.writeable = offset, capacity, writeable
        self.size = math.prod(shape)
        self.low, self.high = span(shape, strides, dtype.itemsize, offset)
        moving = [(n, s) for n, s in zip(shape, strides, strict=True) if n != 1]
        # Equal for two layouts that put the same elements at the same positions.
        self.cells = (dtype.itemsize, offset, shape, tuple(moving))
        self.dense = self.high - self.low == self.size * dtype.itemsize and self.is_injective()
        self.whole = self.dense and self.high - self.low == capacity

    def __repr__(self) -> str:
        return f"Layout({self.dtype}, {self.shape}, strides={self.strides}, offset={self.offset})"

    def view(self, shape: Shape, strides: Shape, offset: int | None = None) -> Layout:
        offset = self.offset if offset is None else offset
        return make(self.dtype, shape, strides, offset, self.capacity, self.writeable)

    def with_writeable(self, writeable: bool) -> Layout:
        return make(self.dtype, self.shape, self.strides, self.offset, self.capacity, writeable)

    def transposed(self, axes: Sequence[int]) -> Layout:
        return self.view(
            tuple([self.shape[a] for a in axes]), tuple([self.strides[a] for a in axes])
        )

    def broadcast(self, shape: Shape) -> Layout:
        """This layout seen with `shape`, which the caller knows it broadcasts to."""
        if shape == self.shape:
            return self
        own = [s if n != 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        return self.view(shape, (0,) * (len(shape) - len(own)) + tuple(own))

    def is_injective(self) -> bool:
        """True only if no two elements share memory."""
        reach = self.dtype.itemsize
        for stride, extent in sorted([(abs(s), n) for n, s in self.cells[3]]):
            if stride < reach:
                return not self.size
            reach += stride * (extent - 1)
        return True

    def is_aligned(self) -> bool:
        itemsize = self.dtype.itemsize
        return not (self.offset % itemsize or any(s % itemsize for _, s in self.cells[3]))

    def is_contiguous(self, order: str) -> bool:
        expected = self.dtype.itemsize
        for extent, stride in self.cells[3][:: -1 if order == "C" else 1]:
            if stride != expected:
                return not self.size
            expected *= extent
        return True

    def over(self, memory: NDArray[numpy.uint8]) -> NDArray[Any]:
        """The real NumPy view that this layout describes in `memory`."""
        offset = self.offset if self.size else 0
        return numpy.ndarray(self.shape, self.dtype, memory, offset, self.strides)


_interned = core.Cache("layouts", 65_536)


def make(
    dtype: DType, shape: Shape, strides: Shape, offset: int, capacity: int, writeable: bool = True
) -> Layout:
    key = (dtype.char, shape, strides, offset, capacity, writeable)
    traced = core.trace_scratch()  # such integers must not outlive their plan
    layout: Layout | None = (_interned if traced is None else traced).get(key)
    if layout is None:
        layout = Layout(numpy.dtype(dtype.char), *key[1:])
        if traced is None:
            _interned.put(key, layout)
        else:
            traced[key] = layout
    return layout


make_layout = make


def span(shape: Shape, strides: Shape, itemsize: int, offset: int = 0) -> tuple[int, int]:
    """The first byte that a view touches, and the one after its last."""
    low, high = offset, offset + itemsize
    for extent, stride in zip(shape, strides, strict=True):
        if not extent:
            return offset, offset
        if stride < 0:
            low += stride * (extent - 1)
        else:
            high += stride * (extent - 1)
    return low, high


def packed(dtype: DType, shape: Shape, axes: Sequence[int] | None = None) -> Layout:
    """The layout of a new array whose `axes` go from slowest to fastest; C order by default."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(range(len(shape)) if axes is None else axes):
        strides[axis] = stride
        stride *= shape[axis]
    return make(dtype, shape, tuple(strides) if stride else (0,) * len(shape), 0, stride)


def iteration_order(ndim: int, operands: Sequence[Layout]) -> list[int]:
    """The axes, slowest first, in the order that NumPy gives the result of a ufunc.

    The operands are already broadcast. Where they disagree or have no say, C order stands.
    """
    all_strides = [
        [abs(s) if n != 1 else 0 for n, s in zip(layout.shape, layout.strides, strict=True)]
        for layout in operands
    ]
    fastest_first: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(fastest_first)
        for candidate in reversed(range(place)):
            other = fastest_first[candidate]
            votes = [s[other] > s[axis] for s in all_strides if s[axis] and s[other]]
            if votes and not all(votes):
                break
            if votes:
                place = candidate
        fastest_first.insert(place, axis)
    return fastest_first[::-1]


def copy_order(layout: Layout, order: str) -> list[int]:
    """The axes, slowest first, of a copy made with NumPy's `order` "C", "F", "A" or "K"."""
    axes = list(range(len(layout.shape)))
    if order == "C" or (order != "F" and layout.is_contiguous("C")):
        return axes
    if order == "F" or layout.is_contiguous("F"):
        return axes[::-1]
    return sorted(axes, key=lambda axis: -abs(layout.strides[axis])) if order == "K" else axes


class _Nowhere(numpy.ndarray[Any, Any]):
    """Bytes at an address that is never read. It will not print, for debuggers' sake."""

    def __repr__(self) -> str:
        return "<no memory>"

    __str__ = __repr__


class RawMemory:
    """Lets NumPy see bytes at an address. Arrays made from it keep it alive as their base."""

    def __init__(self, address: int, nbytes: int, writeable: bool = True) -> None:
        self.address = address
        self.__array_interface__ = {
            "data": (address, not writeable),
            "shape": (nbytes,),
            "typestr": "|u1",
            "version": 3,
        }


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


_NOWHERE = numpy.asarray(RawMemory(_UNMAPPED_ADDRESS, 1 << 60)).view(_Nowhere)


def _memoryless(layout: Layout) -> NDArray[Any]:
    memoryless = _Nowhere(
        layout.shape, layout.dtype, _NOWHERE, max(layout.offset, 0), layout.strides
    )
    memoryless.flags.writeable = layout.writeable
    return memoryless


def derive(layout: Layout, make_view: Callable[[Any], Any]) -> Layout | None:
    """Let NumPy work out a view, or raise its error, on an array that has no memory.

    `make_view` must never read or copy elements. None means that kernels cannot address the view.
    """
    view = make_view(_memoryless(layout))
    if not is_numeric(view.dtype):
        return None
    offset = address_of(view) - _UNMAPPED_ADDRESS
    derived = make(
        view.dtype, view.shape, view.strides, offset, layout.capacity, view.flags.writeable
    )
    return derived if derived.is_aligned() else None


def ask_about_pair(
    question: Callable[..., bool], first: Layout, second: Layout, *args: Any, **kwargs: Any
) -> bool:
    """Put `shares_memory` or `may_share_memory` to two views of one buffer."""
    return question(_memoryless(first), _memoryless(second), *args, **kwargs)


def overlap(first: Layout, second: Layout) -> bool:
    """Whether two views of one buffer may have a byte in common.

    It is all arithmetic, so that a plan's guards cover it.
    """
    # One guard for both sides, so that a view may move past another and keep its plan.
    if (first.low >= second.high) | (second.low >= first.high) or not (first.size and second.size):
        return False
    if first.dense and second.dense:
        return True
    pitches = dict.fromkeys([abs(stride) for _, stride in (*first.cells[3], *second.cells[3])])
    narrowest = first.dtype.itemsize + second.dtype.itemsize  # a row with room for both
    return not any(pitch >= narrowest and _interleave(first, second, pitch) for pitch in pitches)


def _interleave(first: Layout, second: Layout, pitch: int) -> bool:
    """Whether, with the buffer cut into rows of `pitch` bytes, the two lie in different columns."""
    (low, high), (other_low, other_high) = _columns(first, pitch), _columns(second, pitch)
    gap = (other_low - low) % pitch
    return (gap >= high - low) & (gap + other_high - other_low <= pitch)


def _columns(layout: Layout, pitch: int) -> tuple[int, int]:
    across = [(extent, stride) for extent, stride in layout.cells[3] if stride % pitch]
    shape, strides = tuple([n for n, _ in across]), tuple([s for _, s in across])
    return span(shape, strides, layout.dtype.itemsize, layout.offset)


@functools.cache
def reuses_temporaries() -> bool:
    """Whether this NumPy writes a large result over a temporary operand, whose layout it keeps."""
    square = numpy.zeros((256, 256))
    return bool((square * square.copy("F")).flags.f_contiguous)
