"""Indexing with integer arrays and boolean masks."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._namespace import elementwise, gather, operands, reading
from duarray._namespace.array import duarray
from duarray._namespace.registry import OnHost, implements, may_grow
from duarray.backend import DeclinedError


def _is_array_index(item: Any) -> bool:
    return type(item) in (duarray, numpy.ndarray, list, tuple, range)


@implements("ndarray.__getitem__", when=may_grow)
def get(array: Any, key: Any) -> Any:
    array = operands.operand(array)
    items = list(key) if type(key) is tuple else [key]
    if not any(map(_is_array_index, items)) or any(
        isinstance(i, (bool, numpy.bool_)) for i in items
    ):
        raise DeclinedError("the index is unusual")
    used = sum([item is not None and item is not ... for item in items])
    basic: list[Any] = []
    indices: dict[int, Any] = {}
    for item in items:
        if item is ...:
            basic += [slice(None)] * (array.ndim - used)
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            indices[len(basic)] = index = operands.array_operand(item)
            basic.append(slice(None))
            if index.dtype.kind not in "iu":
                raise DeclinedError("an index is not an integer array")
    if used > array.ndim or sum([item is ... for item in items]) > 1:
        raise OnHost  # NumPy has the error
    places = [
        n
        for n, item in enumerate(items)
        if not (item is None or item is ... or type(item) is slice)
    ]
    together = places[-1] - places[0] == len(places) - 1
    labels = [n - basic[:n].count(None) for n in range(len(basic))]
    result = gather.gather(array[tuple(basic)], indices, min(indices) if together else 0, labels)
    return result if result.ndim or any(item is ... for item in items) else reading.element(result)


@implements("ndarray.__setitem__")
def put(array: Any, key: Any, value: Any) -> None:
    array = operands.operand(array)
    mask = operands.operand(key) if type(key) in (duarray, numpy.ndarray) else None
    if mask is None or mask.dtype != bool or numpy.ndim(value) or not mask.ndim:
        raise DeclinedError("it scatters")
    if mask.shape != array.shape[: mask.ndim]:
        raise OnHost  # NumPy has the error
    device = operands.common_device(operands.buffers_of([array, mask]))
    if not operands.is_deferred(array.size, device, [mask], array):
        raise OnHost
    elementwise.check_writeable(array, "assignment destination")
    if type(value) is not duarray:
        cell = numpy.empty(1, array.dtype)
        cell[[True]] = operands.operand(value)
        value = cell[0]
    mask = mask[(..., *[None] * (array.ndim - mask.ndim))]
    elementwise.store_where(array, operands.operand(value), mask, device)
