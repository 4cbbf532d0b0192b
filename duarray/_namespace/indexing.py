"""`x[key]` and `x[key] = value`. Basic indexing is here; index arrays and masks are in `fancy`."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._memory.buffer import HOST, SYNCED, WRITE
from duarray._memory.layout import Layout
from duarray._namespace import elementwise, reading, registry
from duarray._namespace.array import (
    MIN_SIZE,
    duarray,
    managed,
    promote,
    stand_in,
    view_of,
    wrap,
)
from duarray._namespace.fallback import run_on_host
from duarray._namespace.shortcuts import NUMBERS
from duarray._tape import record, tape
from duarray.backend import DeclinedError

_INTEGERS = frozenset([int, *(numpy.dtype(char).type for char in "bBhHiIlLqQ")])
_BASIC = _INTEGERS | {slice, type(None), type(...)}
_MAX_DIMENSIONS = 64


def basic_view(layout: Layout, key: tuple[Any, ...]) -> Layout | None:
    """The view for a key of integers, slices, None and `...`. None if NumPy would refuse it."""
    shape, strides, offset = [], [], layout.offset
    own_shape, own_strides, axis = layout.shape, layout.strides, 0
    spare = len(own_shape) - len(key) + key.count(None)
    if key.count(...) > 1 or spare + (... in key) < 0:
        return None
    for item in key:
        if item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            shape += own_shape[axis : axis + spare + 1]
            strides += own_strides[axis : axis + spare + 1]
            axis += spare + 1
        else:
            extent, stride = own_shape[axis], own_strides[axis]
            axis += 1
            if type(item) is slice:
                start, stop, step = item.indices(extent)
                count = len(range(start, stop, step))
                shape.append(count)
                strides.append(stride * step if count and abs(step) <= 2**31 else stride)
                offset += start * stride if count else 0
            elif -extent <= item < extent:
                offset += int(item) % extent * stride
            else:
                return None
    if len(shape) + len(own_shape) - axis > _MAX_DIMENSIONS:
        return None
    return layout.view((*shape, *own_shape[axis:]), (*strides, *own_strides[axis:]), offset)


def _basic(array: duarray, key: tuple[Any, ...]) -> Layout:
    layout = basic_view(array._layout, key)
    if layout is None:
        stand_in(array)[key]  # raises NumPy's own error
    assert layout is not None
    return layout


def _is_element(array: duarray, key: tuple[Any, ...]) -> bool:
    return len(key) == len(array._layout.shape) and _INTEGERS.issuperset(map(type, key))


def getitem(self: duarray, key: Any) -> Any:
    real = self._plain
    if real is not None:
        kind = type(key)
        if kind in _BASIC or (kind is tuple and _BASIC.issuperset(map(type, key))):
            found = real[key]
            if type(found) is not numpy.ndarray or (real.dtype.hasobject and found.base is None):
                return found
            if self._small is None or not found.ndim:
                return run_on_host(_GET, "ndarray.__getitem__", (self, key), {})
            view = duarray()
            view._small = view._plain = found
            view._base = getattr(self, "_base", self)
            return view
        return _get_by_arrays(self, key)
    items = key if type(key) is tuple else (key,)
    if _is_element(self, items):
        buffer = self._buffer
        if (buffer.state is HOST or buffer.state is SYNCED) and not tape.is_pending(
            buffer, readers_too=False
        ):
            return self._layout.over(buffer.host)[key]  # type: ignore[arg-type]
        return reading.element(managed(buffer, _basic(self, items)))
    if _BASIC.issuperset(map(type, items)):
        return view_of(self, _basic(self, items))
    return _get_by_arrays(self, key)


def _get_by_arrays(self: duarray, key: Any) -> Any:
    real = self._small
    if real is not None and type(key) is duarray and key._small is not None:
        found = real[key._small]
        if found.size < MIN_SIZE:
            return wrap(found)
    return registry.dispatch(_GET, "ndarray.__getitem__", (self, key), {})


def _is_away(value: Any) -> bool:
    return (
        type(value) is duarray
        and value._plain is None
        and record.should_defer(0, value._buffer.device, [value._buffer])
    )


def setitem(self: duarray, key: Any, value: Any) -> None:
    items = key if type(key) is tuple else (key,)
    if not _BASIC.issuperset(map(type, items)):
        registry.dispatch(_SET, "ndarray.__setitem__", (self, key, value), {})
        return
    if self._small is not None:
        if type(value) in NUMBERS:
            self._small[key] = value
            return
        if type(value) is duarray and value._small is not None:
            self._small[key] = value._small
            return
    if self._plain is not None and not (_is_away(value) and promote(self)):
        if self._plain.dtype.hasobject:
            self._plain[key] = value._plain if _is_plain(value) else value
        else:
            run_on_host(_SET, "ndarray.__setitem__", (self, key, value), {})
        return
    buffer, is_element = self._buffer, _is_element(self, items)
    if is_element and type(value) in NUMBERS and self._layout.writeable:
        with tape.lock:
            if buffer.state is HOST and not tape.is_pending(buffer, readers_too=True):
                self._layout.over(buffer.acquire(None, WRITE))[key] = value
                return
    try:
        elementwise.check_writeable(self, "assignment destination")
        target = managed(buffer, _basic(self, items))
        if is_element and numpy.ndim(value):
            raise DeclinedError("a sequence is assigned to one element")
        elementwise.assign(target, value)
        return
    except DeclinedError as declined:
        reason = str(declined)
    run_on_host(_SET, "ndarray.__setitem__", (self, key, value), {}, reason)


def _is_plain(value: Any) -> bool:
    return type(value) is duarray and value._plain is not None


_GET, _SET = numpy.ndarray.__getitem__, numpy.ndarray.__setitem__
