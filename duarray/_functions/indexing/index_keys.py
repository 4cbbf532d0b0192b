"""Takes apart a key that holds integer arrays or masks."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy

from duarray._array.array import duarray, managed
from duarray._dispatch.registry import OnHost
from duarray._functions.indexing import nonzero
from duarray._layout import Layout, Shape
from duarray._recording import operands

MAX_DIMENSIONS = 64
_EVERYTHING = slice(None)


class Index(NamedTuple):
    """Integers that pick along one axis."""

    array: Any
    axis: int
    label: int | None  # the axis that an error names; None if the integers cannot be out of range


class Selection(NamedTuple):
    """The `indices` pick from `view`, and their common shape goes at axis `place` of the result."""

    view: Any
    indices: list[Index]
    place: int
    unique: bool = False  # whether no element can be picked twice

    @property
    def picked(self) -> Shape:
        shapes = [index.array.shape for index in self.indices]
        try:
            return operands.broadcast_shapes(*shapes)
        except ValueError:
            listed = " ".join([str(shape).replace(" ", "") for shape in shapes])
            raise IndexError(
                "shape mismatch: indexing arrays could not be broadcast together with shapes "
                f"{listed} "
            ) from None

    @property
    def other_axes(self) -> list[int]:
        indexed = [index.axis for index in self.indices]
        return [axis for axis in range(self.view.ndim) if axis not in indexed]

    @property
    def shape(self) -> Shape:
        rest = [self.view.shape[axis] for axis in self.other_axes]
        return (*rest[: self.place], *self.picked, *rest[self.place :])


def _item(item: Any) -> Any:
    """One item of a key as None, `...`, a slice, an int, a mask or an integer array."""
    if item is None or item is ... or type(item) in (slice, int):
        return item
    if not isinstance(item, (numpy.ndarray, bool, numpy.bool_)) and hasattr(item, "__index__"):
        with contextlib.suppress(Exception):  # as NumPy does; it may be another library's array
            return operator.index(item)
    if type(item) not in (duarray, numpy.ndarray):
        is_array = isinstance(item, numpy.ndarray)
        item = numpy.asarray(item)
        item = item if item.size or is_array else item.astype(numpy.intp)
    if item.dtype.kind not in "biu":
        raise OnHost  # NumPy has the error
    array = operands.operand(item if item.dtype.isnative else item.astype(numpy.intp))
    return array if array.ndim or array.dtype == bool else array.item()


class Key:
    """A key checked against an array's shape. Raises `OnHost` where NumPy has an error."""

    def __init__(self, array: duarray, key: Any) -> None:
        given = key if isinstance(key, tuple) else (key,)
        items = [_item(item) for item in given]
        self.copies = any(isinstance(item, numpy.ndarray) for item in given)
        self.arrays = [item for item in items if type(item) is duarray]
        used = sum([_axes_taken(item) for item in items])
        if used > array.ndim or sum([item is ... for item in items]) > 1:
            raise OnHost
        # The arrays apply to the view that the other items make.
        basic: list[Any] = []
        self._found: list[Index] = []
        axis = label = 0
        self.place = -1
        for item in items:
            if self.place < 0 and type(item) in (int, duarray):
                self.place = axis
            taken = array.ndim - used if item is ... else _axes_taken(item)
            if type(item) is duarray:
                if item.dtype == bool and item.shape != array.shape[label : label + taken]:
                    raise OnHost
                self._found.append(Index(item, axis, label))
                basic += [_EVERYTHING] * taken or [None]
            else:
                basic.append(item)
            axis += taken if item is ... else 0 if type(item) is int else max(taken, 1)
            label += taken
        self.basic = tuple(basic)
        advanced = [n for n, item in enumerate(items) if type(item) in (int, duarray)]
        if advanced and advanced[-1] - advanced[0] >= len(advanced):
            self.place = 0  # NumPy puts the arrays' axes first when something stands between them

    @property
    def lone_mask(self) -> Index | None:
        found = self._found
        return found[0] if len(found) == 1 and found[0].array.dtype == bool else None

    def work(self, view: Any) -> int:
        """About how many elements of the view are picked, if every mask is full."""
        shapes = [
            (index.array.size,) if index.array.dtype == bool else index.array.shape
            for index in self._found
        ]
        rank = max(map(len, shapes))
        picked = map(max, zip(*[(1,) * (rank - len(s)) + s for s in shapes], strict=True))
        taken = {axis for index in self._found for axis in _axes_of(index)}
        rest = [extent for axis, extent in enumerate(view.shape) if axis not in taken]
        return math.prod(picked) * math.prod(rest)

    def view_of(self, array: duarray) -> Any:
        try:
            return array[self.basic if ... in self.basic else (*self.basic, ...)]
        except IndexError:
            raise OnHost from None

    def selection(self, view: duarray) -> Selection:
        """Turns the masks into integers. `view` is from `view_of`."""
        layout, indices, merged = view._layout, list[Index](), 0
        for found in self._found:
            array, axis = found.array, found.axis - merged
            if array.dtype != bool:
                indices.append(found._replace(axis=axis))
                continue
            flat, axes = nonzero.mask_positions(array, view), range(axis, axis + array.ndim)
            if len(axes) > 1 and not _are_one_axis(layout, axes):
                parts = nonzero.coordinates(flat, array.shape)
                indices += [Index(part, axis + n, None) for n, part in enumerate(parts)]
                continue
            if len(axes) > 1:
                layout, merged = _merged(layout, axes), merged + len(axes) - 1
            indices.append(Index(flat, axis, None))
        unique = self.lone_mask is not None
        selection = Selection(managed(view._buffer, layout), indices, self.place, unique)
        if len(selection.shape) > MAX_DIMENSIONS or len(indices) + merged >= MAX_DIMENSIONS:
            raise OnHost
        return selection


def _axes_taken(item: Any) -> int:
    if type(item) is duarray and item.dtype == bool:
        return int(item.ndim)
    return int(item is not None and item is not ...)


def _axes_of(index: Index) -> range:
    return range(index.axis, index.axis + max(_axes_taken(index.array), 1))


def _moving(layout: Layout, axes: Sequence[int]) -> list[tuple[int, int]]:
    return [(layout.shape[a], layout.strides[a]) for a in axes if layout.shape[a] != 1]


def _are_one_axis(layout: Layout, axes: Sequence[int]) -> bool:
    moving = _moving(layout, axes)
    return all(outer[1] == inner[0] * inner[1] for outer, inner in pairwise(moving))


def _merged(layout: Layout, axes: range) -> Layout:
    shape, strides, moving = list(layout.shape), list(layout.strides), _moving(layout, axes)
    shape[axes.start : axes.stop] = [math.prod([extent for extent, _ in moving])]
    strides[axes.start : axes.stop] = [moving[-1][1] if moving else 0]
    return layout.view(tuple(shape), tuple(strides))
