"""Affine index arithmetic: how a reader's position determines a writer's."""

from __future__ import annotations

import functools

from duarray import _layout as layouts
from duarray._layout import Layout, Shape

Terms = tuple[tuple[int, int], ...]
Affine = tuple[int, Terms]
"""constant + the sum of coefficient * axis over the (axis, coefficient) terms."""
Coordinates = tuple[Affine, ...]
"""One affine expression for each dimension of an array."""
Bounds = tuple[tuple[int, int, int], ...]

ZERO: Affine = (0, ())


def along(axis: int) -> Affine:
    return 0, ((axis, 1),)


def combine(constant: int, terms: Terms, coordinates: Coordinates) -> Affine:
    """Substitute `coordinates` for the axes of an affine expression."""
    total: dict[int, int] = {}
    for dimension, factor in terms:
        start, inner_terms = coordinates[dimension]
        constant += factor * start
        for axis, coefficient in inner_terms:
            total[axis] = total.get(axis, 0) + factor * coefficient
    return constant, tuple(sorted([term for term in total.items() if term[1]]))


@functools.lru_cache(4096)
def compose(relation: Coordinates, coordinates: Coordinates) -> Coordinates:
    return tuple([combine(constant, terms, coordinates) for constant, terms in relation])


@functools.lru_cache(4096)
def axes_of(coordinates: Coordinates) -> frozenset[int]:
    return frozenset([axis for _, terms in coordinates for axis, _ in terms])


@functools.lru_cache(4096)
def address(layout: Layout, coordinates: Coordinates) -> Affine:
    """The place in the buffer, in elements, of the layout's element at `coordinates`."""
    itemsize = layout.dtype.itemsize
    terms = tuple([(dimension, s // itemsize) for dimension, s in enumerate(layout.strides) if s])
    return combine(layout.offset // itemsize, terms, coordinates)


@functools.lru_cache(4096)
def relate(read: Layout, written: Layout) -> Coordinates | None:
    """`written`'s coordinates in terms of `read`'s, if every element read was written."""
    if read.dtype != written.dtype:
        return None
    if read.cells == written.cells:
        return tuple([along(d) if n != 1 else ZERO for d, n in enumerate(read.shape)])
    dimensions = [d for d, extent in enumerate(written.shape) if extent != 1]
    dimensions.sort(key=lambda d: -written.strides[d])
    if dimensions and written.strides[dimensions[-1]] <= 0:
        return None
    starts, rest = [0] * len(written.shape), read.offset - written.offset
    for d in dimensions:
        starts[d], rest = divmod(rest, written.strides[d])
    if rest:
        return None
    terms: list[list[tuple[int, int]]] = [[] for _ in written.shape]
    for axis, (extent, stride) in enumerate(zip(read.shape, read.strides, strict=True)):
        if extent != 1 and stride:
            host = next((d for d in dimensions if stride % written.strides[d] == 0), None)
            if host is None:
                return None
            terms[host].append((axis, stride // written.strides[host]))
    for start, own, extent in zip(starts, terms, written.shape, strict=True):
        reaches = [step * (read.shape[axis] - 1) for axis, step in own]
        if start + sum(r for r in reaches if r < 0) < 0:
            return None
        if start + sum(r for r in reaches if r > 0) >= extent:
            return None
    return tuple(zip(starts, map(tuple, terms), strict=True))


def forget() -> None:
    """What one plan has worked out may hold traced integers, which no other may see."""
    for function in (compose, axes_of, address, relate):
        function.cache_clear()


def frame_around(part: Layout) -> Layout | None:
    """The whole buffer seen with the strides of `part`, if they fit it."""
    itemsize = part.dtype.itemsize
    strides = sorted({stride for _, stride in part.cells[3]} | {itemsize}, reverse=True)
    outer = [part.capacity, *strides[:-1]]
    if strides[-1] != itemsize or any(a % b for a, b in zip(outer, strides, strict=True)):
        return None
    shape = tuple([a // b for a, b in zip(outer, strides, strict=True)])
    return part.view(shape, tuple(strides), 0)


def box_within(part: Layout, frame: Layout) -> tuple[Shape, Coordinates] | None:
    """If `part` is a box of `frame`: its corner, and its coordinates in terms of the frame's."""
    relation = relate(part, frame)
    if relation is None or any(len(t) > 1 or (t and t[0][1] != 1) for _, t in relation):
        return None
    inverse = [ZERO] * len(part.shape)
    for dimension, (start, terms) in enumerate(relation):
        if terms:
            inverse[terms[0][0]] = (-start, ((dimension, 1),))
    return tuple([start for start, _ in relation]), tuple(inverse)


def seen_from(source: Layout, relation: Coordinates, shape: Shape) -> Layout:
    """`source` as an array of `shape`, given its coordinates in terms of that array's."""
    offset, terms = address(source, relation)
    itemsize, strides = source.dtype.itemsize, dict(terms)
    byte_strides = tuple([strides.get(axis, 0) * itemsize for axis in range(len(shape))])
    return layouts.make(source.dtype, shape, byte_strides, offset * itemsize, source.capacity)


def mask_bounds(
    box: tuple[tuple[int, int], ...], shape: Shape, coordinates: Coordinates, extents: list[int]
) -> Bounds | None:
    """Where, on a kernel's axes, `coordinates` fall in `box`. None if they never do.

    Each dimension that the box cuts must follow at most one axis.
    """
    ranges: dict[int, tuple[int, int]] = {}
    for (start, stop), extent, (constant, terms) in zip(box, shape, coordinates, strict=True):
        if stop - start == extent:
            continue
        if not terms:
            if not start <= constant < stop:
                return None
            continue
        ((axis, step),) = terms
        first, last = (start, stop - 1) if step > 0 else (stop - 1, start)
        low, high = ranges.get(axis, (0, extents[axis]))
        low, high = (
            max(low, -((constant - first) // step)),
            min(high, (last - constant) // step + 1),
        )
        if low >= high:
            return None
        ranges[axis] = low, high
    return tuple([(a, *ends) for a, ends in sorted(ranges.items()) if ends != (0, extents[a])])
