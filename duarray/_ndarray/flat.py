"""`x.flat`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, final

import numpy

from duarray._array.array import NUMBERS, duarray, export
from duarray._dispatch.fallback import run_on_host

_REASON = "it has no device implementation for this index"


@final
class Flat:
    """Passes for `numpy.flatiter`. Simple indices leave the data where it is."""

    __slots__ = ("_iterator", "base")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: duarray) -> None:
        self.base: Any = array
        self._iterator: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return numpy.flatiter

    def __iter__(self) -> Any:
        if self._iterator is None:
            self._iterator = export(self.base, writeable=False).flat
        return self._iterator

    def __next__(self) -> Any:
        return next(iter(self))

    def __len__(self) -> int:
        return self.base.size  # type: ignore[no-any-return]

    @property
    def index(self) -> Any:
        return iter(self).index  # type: ignore[attr-defined]

    @property
    def coords(self) -> Any:
        return iter(self).coords  # type: ignore[attr-defined]

    def copy(self) -> Any:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.array(export(self.base, writeable=True).flat, dtype, copy=copy)

    def _as_basic(self, key: Any) -> tuple[Any, Any] | None:
        """A view and a basic index that select the same elements as `key`."""
        array = self.base
        if array._is_at_hand:
            return None
        if type(key) is int and -array.size <= key < array.size:
            return array, numpy.unravel_index(key % array.size, array.shape)
        if (type(key) is slice or key is ...) and (array.ndim == 1 or array.flags.c_contiguous):
            return array.reshape(-1), key
        return None

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and self.base._is_at_hand:
            return export(self.base, writeable=False).flat[key]
        basic = self._as_basic(key)
        if basic is None:
            return run_on_host(_get, "flatiter.__getitem__", (self.base, key), {}, _REASON)
        found = basic[0][basic[1]]
        return found.copy() if type(found) is duarray else found

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is int and type(value) in NUMBERS and self.base._is_at_hand:
            export(self.base, writeable=True).flat[key] = value
            return
        basic = self._as_basic(key)
        if basic is not None:
            array, index = basic
            # A value of any other length is repeated or cut short, not broadcast.
            fits = type(value) is duarray and type(key) is not int
            if type(value) in NUMBERS:
                cell = numpy.empty(1, array.dtype)  # `flat` has its own rules for a number's range
                cell.flat[0 if type(key) is int else slice(None)] = value
                array[index] = cell[0]
                return
            if fits and value.shape in ((), array[index].shape):
                array[index] = value
                return
        run_on_host(_set, "flatiter.__setitem__", (self.base, key, value), {}, _REASON)

    def __delitem__(self, key: Any) -> None:
        raise TypeError("Cannot delete iterator elements")


def _get(real: Any, key: Any) -> Any:
    return real.flat[key]


def _set(real: Any, key: Any, value: Any) -> None:
    real.flat[key] = value


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Flat, Any], Any]:
    return lambda self, other: compare(self.base.ravel(), other)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Flat, _name, _comparison(getattr(operator, _name)))
