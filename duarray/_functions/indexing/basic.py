"""`x[key]` and `x[key] = value` where the core has left them to Python. See also `advanced`."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import NUMBERS, duarray, view_of
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._recording import elementwise
from duarray.backend import DeclinedError

_INTEGERS = frozenset([int, *(numpy.dtype(char).type for char in "bBhHiIlLqQ")])
_BASIC = _INTEGERS | {slice, type(None), type(...)}
_GET, _SET = numpy.ndarray.__getitem__, numpy.ndarray.__setitem__


def _view(array: duarray, items: tuple[Any, ...]) -> duarray:
    """NumPy works it out, or raises its error. With `...`, it reads no element."""
    key = items if ... in items else (*items, ...)
    layout = layouts.derive(array._layout, operator.itemgetter(key))
    assert layout is not None
    return view_of(array, layout)


def _is_element(view: duarray, items: tuple[Any, ...]) -> bool:
    return not view.ndim and ... not in items


def get_item(array: duarray, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    if not _BASIC.issuperset(map(type, items)):
        return registry.dispatch(_GET, "ndarray.__getitem__", (array, key), {})
    if not array._is_numeric:
        return run_on_host(_GET, "ndarray.__getitem__", (array, key), {})
    view = _view(array, items)
    return host_access.element(view) if _is_element(view, items) else view


def set_item(array: duarray, key: Any, value: Any) -> None:
    items, reason = key if type(key) is tuple else (key,), None
    if not _BASIC.issuperset(map(type, items)):
        registry.dispatch(_SET, "ndarray.__setitem__", (array, key, value), {})
        return
    try:
        if array._is_numeric:
            elementwise.check_writeable(array, "assignment destination")
            view = array if key is ... else _view(array, items)
            if _is_element(view, items) and type(value) not in NUMBERS and numpy.ndim(value):
                raise DeclinedError("a sequence is assigned to one element")
            elementwise.assign(view, value)
            return
    except DeclinedError as declined:
        reason = str(declined)
    run_on_host(_SET, "ndarray.__setitem__", (array, key, value), {}, reason)
