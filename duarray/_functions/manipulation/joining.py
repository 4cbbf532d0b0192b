"""Joining arrays, as stores into a new one. The planner turns those into index arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray import _layout as layouts
from duarray._array.array import duarray
from duarray._dispatch import modules
from duarray._dispatch.numpy_creation import compose_creating
from duarray._dispatch.numpy_source import REPLACEMENTS, by_numpy, compose
from duarray._dispatch.registry import ALWAYS, OnHost, implements
from duarray._functions.creation import filled, stores
from duarray._layout import Layout
from duarray._memory.devices import Device
from duarray._native.core import Buffer
from duarray._recording import elementwise, operands
from duarray._signature import MAP, Work
from duarray._tape import record
from duarray.backend import DeclinedError
from duarray.backend._ops import CAST

Store = tuple[Work, Layout]


def stretch(layout: Layout, axis: int, start: int, count: int, step: int = 1) -> Layout:
    """`count` positions of the layout along `axis`, which are `step` apart."""
    shape, strides = list(layout.shape), list(layout.strides)
    offset = layout.offset + start * strides[axis]
    shape[axis], strides[axis] = count, strides[axis] * step
    return layout.view(tuple(shape), tuple(strides), offset)


@functools.lru_cache(4096)
def stores_along(out: Layout, axis: int, parts: tuple[Layout, ...]) -> tuple[Store, ...]:
    """The copies that lay the parts, none of them empty, end to end in `out`."""
    found, start = [], 0
    for part in parts:
        work = Work(MAP, CAST, part.shape, (part,), (part.dtype,), part.dtype)
        found.append((work, stretch(out, axis, start, part.shape[axis])))
        start += part.shape[axis]
    return tuple(found)


def assemble(
    out: Layout, copies: Iterable[Store], sources: Iterable[Buffer], device: Device
) -> Any:
    """A new array that the copies fill, each from its source."""
    result = filled.blank(out, device)
    for (work, place), source in zip(copies, sources, strict=False):
        record.append(work, place, device, (source,), result._buffer)
    return result


def _joined_order(arrays: Sequence[Any]) -> list[int]:
    """The axes, slowest first. One moves ahead of another only if all the arrays agree."""
    order: list[int] = []
    for axis in range(arrays[0].ndim):
        place = len(order)
        for candidate in reversed(range(place)):
            other = order[candidate]
            moving = [a.strides for a in arrays if a.shape[axis] != 1 and a.shape[other] != 1]
            if any(abs(strides[axis]) <= abs(strides[other]) for strides in moving):
                break
            if moving:
                place = candidate
        order.insert(place, axis)
    return order


@implements("concatenate", replayed=ALWAYS)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if type(arrays) not in (list, tuple, duarray) or type(out) not in _OUTPUTS:
        raise OnHost  # NumPy has the error, or a subclass has its own ways
    if out is not None and dtype is not None:
        raise OnHost
    parts = [operands.array_operand(part) for part in arrays]
    device = operands.common_device(operands.buffers_of([*parts, out]))
    total = sum([part.size for part in parts])
    if not total or not operands.is_deferred(total // len(parts) or total, device, parts, out):
        raise OnHost
    if axis is None:
        parts = [part.reshape(-1) for part in parts]
        probes = [
            given if type(given) in operands.PYTHON_NUMBERS else numpy.empty(0, part.dtype)
            for given, part in zip(arrays, parts, strict=True)
        ]
    elif not parts[0].ndim or isinstance(axis, (bool, numpy.bool_)):
        raise OnHost  # NumPy has the error
    else:
        axis = normalize_axis_index(axis, parts[0].ndim)
        probes = [
            numpy.empty([0 if a == axis else n for a, n in enumerate(part.shape)], part.dtype)
            for part in parts
        ]
    wanted = dtype if out is None else out.dtype
    probe = numpy.concatenate(probes, axis, dtype=wanted, casting=casting)  # NumPy's checks
    axis = axis or 0
    shape = (*probe.shape[:axis], sum([p.shape[axis] for p in parts]), *probe.shape[axis + 1 :])
    if not layouts.is_numeric(probe.dtype):
        raise DeclinedError(f"kernels cannot hold {probe.dtype}")
    if out is not None and out.shape != shape:
        raise OnHost  # NumPy has the error
    layout = layouts.packed(probe.dtype, shape, _joined_order(parts))
    views = [operands.as_view(part) for part in parts if part.size]
    for view in views:
        elementwise.warn_if_complex(view.layout.dtype, probe.dtype)
    copies = stores_along(layout, axis, tuple([view.layout for view in views]))
    result = assemble(layout, copies, [view.buffer for view in views], device)
    if out is None:
        return result
    stores.copyto(out, result)
    return out


_OUTPUTS = (type(None), duarray, numpy.ndarray)
_by_brackets = by_numpy("lib._index_tricks_impl.AxisConcatenator.__getitem__")
implements("r_")(lambda key: _by_brackets(numpy.r_, key))
implements("c_")(lambda key: _by_brackets(numpy.c_, key))

# `block` skips the public name.
REPLACEMENTS["_core.shape_base._concatenate"] = modules.ours(numpy.concatenate)
compose("dstack append")
compose("stack vstack hstack column_stack diff", replayed=ALWAYS)
compose_creating("block delete insert")
