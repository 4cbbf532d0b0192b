"""The array type's attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import (
    NUMBERS,
    PLAIN_DEVICE,
    become,
    described,
    device_of,
    duarray,
    export,
    pin,
    plain,
    stand_in,
    wrap,
)
from duarray._devices import transfers
from duarray._dispatch import modules
from duarray._dispatch.fallback import Results, run_on_host
from duarray._dispatch.registry import NO_IMPLEMENTATION
from duarray._functions.manipulation import views
from duarray._memory import sharing
from duarray._ndarray.flags import Flags
from duarray._ndarray.flat import Flat


def _set_on_host(name: str) -> Callable[[duarray, Any], None]:
    """A setter that lets NumPy change a real view's description, and then takes that view's."""

    def setter(self: duarray, value: Any) -> None:
        real = export(self, writeable=True)
        setattr(real, name, value)
        become(self, wrap(real, device_of(self)) if self._plain is None else plain(real))

    return setter


def _set_shape(self: duarray, shape: Any) -> None:
    if self._plain is not None:
        _set_on_host("shape")(self, shape)
        return
    stand_in(self).shape = shape  # NumPy's errors and warnings
    try:
        self._layout = self.reshape(shape, copy=False)._layout
    except ValueError:
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with "
            "the desired shape."
        ) from None


def _base(self: duarray) -> Any:
    owner = getattr(self, "_base", None)
    if owner is not None:
        beyond = _base(owner)
        return beyond if type(beyond) is numpy.ndarray else owner
    real = self._plain if self._plain is not None else sharing.lender(self._buffer)
    if real is None or real.base is None:
        return None
    if self._plain is None and not sharing.is_shared(self._buffer):
        return None  # adopted: a view of that memory would escape our notice
    return real.base


def _from_plain(self: duarray, name: str) -> Any:
    return Results([(self, self._plain)], PLAIN_DEVICE).wrapped(getattr(self._plain, name))


def _real(self: duarray) -> Any:
    if self._plain is not None:
        return _from_plain(self, "real")
    return views.complex_part(self, imaginary=False) if self._layout.dtype.kind == "c" else self


def _imag(self: duarray) -> Any:
    if self._plain is not None:
        return _from_plain(self, "imag")
    if self._layout.dtype.kind == "c":
        return views.complex_part(self, imaginary=True)
    zeros = modules.ours(numpy.zeros_like)(self, order="A")
    zeros.flags.writeable = False
    return zeros


def _set_part(name: str) -> Callable[[Any, Any], None]:
    def setter(self: Any, value: Any) -> None:
        if self._plain is None and (name == "real" or self.dtype.kind == "c"):
            getattr(self, name)[...] = value
        else:
            run_on_host(setattr, "ndarray.__setitem__", (self, name, value), {})

    return setter


def _matrix_transpose(self: duarray) -> Any:
    if self.ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return self.swapaxes(-1, -2)


def _transposed(self: duarray) -> Any:
    real = self._small
    if real is None:
        return self.transpose()
    view = duarray()
    view._small = view._plain = real.T
    view._base = getattr(self, "_base", self)
    return view


def _set_flat(self: duarray, value: Any) -> None:
    if type(value) in NUMBERS and self._plain is None:
        self[...] = value  # type: ignore[index]
    else:
        run_on_host(setattr, "flatiter.__setitem__", (self, "flat", value), {}, NO_IMPLEMENTATION)


def _shape(self: duarray) -> Any:
    real = self._plain
    return self._layout.shape if real is None else real.shape


def _dtype(self: duarray) -> Any:
    real = self._plain
    return self._layout.dtype if real is None else real.dtype


def _size(self: duarray) -> Any:
    real = self._plain
    return self._layout.size if real is None else real.size


def _ndim(self: duarray) -> int:
    real = self._plain
    return len(self._layout.shape) if real is None else real.ndim


ATTRIBUTES = {
    "shape": property(_shape, _set_shape),
    "dtype": property(_dtype, _set_on_host("dtype")),
    "strides": property(lambda self: described(self).strides, _set_on_host("strides")),
    "size": property(_size),
    "ndim": property(_ndim),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "flags": property(lambda self: Flags(self) if self._plain is None else self._plain.flags),
    "base": property(_base),
    "T": property(_transposed),
    "mT": property(_matrix_transpose),
    "real": property(_real, _set_part("real")),
    "imag": property(_imag, _set_part("imag")),
    "flat": property(Flat, _set_flat),
    "data": property(lambda self: export(self, writeable=True).data),
    "ctypes": property(lambda self: pin(self).ctypes),
    "device": property(device_of),
    "sync_state": property(transfers.sync_state),
}
