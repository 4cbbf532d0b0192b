"""`x[key]` and `x[key] = value`. Basic indexing is here; index arrays and masks are in `fancy`."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._array import host_access, nearby
from duarray._array.array import (
    MIN_SIZE,
    NUMBERS,
    PLAIN_DEVICE,
    duarray,
    managed,
    promote_unasked,
    stand_in,
    view_of,
)
from duarray._dispatch import registry
from duarray._dispatch.fallback import Results, run_on_host
from duarray._layout import Layout, make
from duarray._recording import elementwise, shortcuts
from duarray._tape import record, tape
from duarray.backend import DeclinedError

_INTEGERS = frozenset([int, *(numpy.dtype(char).type for char in "bBhHiIlLqQ")])
_BASIC = _INTEGERS | {slice, type(None), type(...)}
_MAX_DIMENSIONS = 64
MAX_REMEMBERED_VIEWS = 32_768

_views: dict[tuple[Any, ...] | None, Layout] = {}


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
                moves = count > 1 or (count and abs(step) <= 2**31)  # else it could overflow
                strides.append(stride * step if moves else stride)
                offset += start * stride if count else 0
            elif -extent <= item < extent:
                offset += int(item) % extent * stride
            else:
                return None
    if len(shape) + len(own_shape) - axis > _MAX_DIMENSIONS:
        return None
    return layout.view((*shape, *own_shape[axis:]), (*strides, *own_strides[axis:]), offset)


def _name(layout: Layout, key: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """What a view is remembered by. A float or a bool would pass for the integer that it equals."""
    name: tuple[Any, ...] = (layout,)
    for item in key:
        if type(item) is slice:
            start, stop, step = item.start, item.stop, item.step
            if not (
                (start is None or type(start) is int)
                and (stop is None or type(stop) is int)
                and (step is None or type(step) is int)
            ):
                return None
            name += ((start, stop, step),)
        elif type(item) is int or item is None or item is ...:
            name += (item,)
        else:
            return None
    return name


def _basic(array: duarray, key: tuple[Any, ...]) -> Layout:
    """Loops take the same slices again and again, so views are remembered."""
    name = _name(array._layout, key)
    layout = _views.get(name)
    if layout is None:
        layout = basic_view(array._layout, key)
        if layout is None:
            stand_in(array)[key]  # raises NumPy's own error
        assert layout is not None
        if len(_views) >= MAX_REMEMBERED_VIEWS:
            _views.clear()
        if name is not None:
            _views[name] = layout
    return layout


def _row(layout: Layout, index: Any) -> Layout:
    extent, strides = layout.shape[0], layout.strides
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis 0 with size {extent}")
    offset = layout.offset + int(index) % extent * strides[0]
    return make(
        layout.dtype, layout.shape[1:], strides[1:], offset, layout.capacity, layout.writeable
    )


def getitem(self: duarray, key: Any) -> Any:
    real, kind = self._small, type(key)
    if real is not None:
        if kind in _BASIC or (kind is tuple and _BASIC.issuperset(map(type, key))):
            found = real[key]
            if type(found) is not numpy.ndarray:
                return found
            view = duarray()
            view._plain, view._small = found, found if found.ndim else None
            view._base = getattr(self, "_base", self)
            return view
        return _get_by_arrays(self, key)
    if kind is tuple and not key and hasattr(self, "_stays_array"):
        return self
    if self._plain is not None:
        return _get_from_plain(self, self._plain, key)
    layout = self._layout
    items = key if kind is tuple else (key,)
    if kind is int or (
        len(items) == len(layout.shape)
        and (not items or type(items[0]) in _INTEGERS)
        and _INTEGERS.issuperset(map(type, items))
    ):
        if len(items) == len(layout.shape):
            real = nearby.window(self)
            if real is not None:
                return real[key]
            return host_access.element(managed(self._buffer, _basic(self, items)))
        if layout.shape and -(2**63) <= key < 2**63:
            return view_of(self, _row(layout, key))
    if (known := _views.get(_name(layout, items))) is not None:
        view = duarray()
        view._plain = view._small = None
        view._buffer, view._layout, view._base = self._buffer, known, getattr(self, "_base", self)
        return view
    if _BASIC.issuperset(map(type, items)):
        return view_of(self, _basic(self, items))
    return _get_by_arrays(self, key)


def _selects_element(real: Any, items: tuple[Any, ...]) -> bool:
    return len(items) == real.ndim and all(
        isinstance(item, (int, numpy.integer)) and type(item) is not bool for item in items
    )


def _get_from_plain(self: duarray, real: Any, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    if _selects_element(real, items):
        return real[key]  # as it is, even if an object array holds a real array there
    if type(key) is str or _BASIC.issuperset(map(type, items)):
        return Results([(self, real)], PLAIN_DEVICE).wrapped(real[key])
    return _get_by_arrays(self, key)


def _get_by_arrays(self: duarray, key: Any) -> Any:
    real = self._small
    if real is not None and type(key) is duarray and key._small is not None:
        if real.ndim == 1 or key._small.dtype.kind == "b" or real.size * key.size < MIN_SIZE:
            view = duarray()
            view._small = view._plain = real[key._small]
            return view
    return registry.dispatch(_GET, "ndarray.__getitem__", (self, key), {})


def _is_away(value: Any) -> bool:
    return (
        type(value) is duarray
        and value._plain is None
        and record.should_defer(0, value._buffer.device, [value._buffer])
    )


def _is_at(view: duarray, array: duarray, key: Any) -> bool:
    layout = array._layout
    if not layout.writeable or not view._layout.shape:
        return False
    if type(key) is int and len(layout.shape) > 1 and 0 <= key < layout.shape[0]:
        return view._layout is _row(layout, key)
    return view._layout is _basic(array, key if type(key) is tuple else (key,))


def setitem(self: duarray, key: Any, value: Any) -> None:
    real, kind = self._small, type(value)
    items = key if type(key) is tuple else (key,)
    integers = type(key) is int or _INTEGERS.issuperset(map(type, items))
    if not (integers or _BASIC.issuperset(map(type, items))):
        registry.dispatch(_SET, "ndarray.__setitem__", (self, key, value), {})
        return
    source = value if kind in NUMBERS else None
    if kind is duarray:
        if value._plain is not None:
            source = value._small
        elif self._plain is None and value._buffer is self._buffer and _is_at(value, self, key):
            return  # the second half of `x[i] += y`
        elif value._layout.size < MIN_SIZE:
            source = nearby.small(value)
    if real is not None and source is not None:
        real[key] = source
        return
    del real  # it would pass for an alias, and keep the array on the host
    if self._plain is not None and not (_is_away(value) and promote_unasked(self)):
        if self._plain.dtype.kind == "O" and _selects_element(self._plain, items):
            _store_object(self._plain, key, value)
        else:
            run_on_host(_SET, "ndarray.__setitem__", (self, key, value), {})
        return
    buffer = self._buffer
    is_element = len(items) == len(self._layout.shape) and integers
    if source is not None and (is_element or buffer.device is PLAIN_DEVICE):
        with tape.lock:
            real = nearby.window(self, True)
            if real is not None and (is_element or real[key].size < MIN_SIZE):
                real[key] = source
                return
    try:
        elementwise.check_writeable(self, "assignment destination")
        layout = _basic(self, items)
        if is_element and kind not in NUMBERS and numpy.ndim(value):
            raise DeclinedError("a sequence is assigned to one element")
        shortcuts.store(buffer, layout, value, elementwise.assign)
        return
    except DeclinedError as declined:
        reason = str(declined)
    run_on_host(_SET, "ndarray.__setitem__", (self, key, value), {}, reason)


def _store_object(objects: Any, key: Any, value: Any) -> None:
    if type(value) is duarray and not value.ndim:
        # Some versions of NumPy store the element of a 0-d array, and others the array.
        objects[key] = real = host_access.values(value)
        if objects[key] is not real:
            return
    objects[key] = value


_GET, _SET = numpy.ndarray.__getitem__, numpy.ndarray.__setitem__
