"""The attributes that the core does not have, and the setters of those that it has."""

from __future__ import annotations

from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import (
    NUMBERS,
    change_layout,
    duarray,
    export,
    export_to_keep,
    managed,
    pin,
    stand_in,
    wrap,
)
from duarray._dispatch import modules
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.wrappers import NO_IMPLEMENTATION
from duarray._memory import sharing
from duarray._ndarray.flags import Flags
from duarray._ndarray.flat import Flat


def set_attribute(self: duarray, name: str, value: Any) -> None:
    if name in ("real", "imag"):
        if self._is_numeric and (name == "real" or self.dtype.kind == "c"):
            getattr(self, name)[...] = value
        else:
            run_on_host(setattr, "ndarray.__setitem__", (self, name, value), {})
    elif name == "shape" and self._is_numeric:
        _set_shape(self, value)
    else:  # NumPy changes a real view's description, and we take that view's
        real = export_to_keep(self)
        setattr(real, name, value)
        self._become(wrap(real, self.device))


def _set_shape(self: duarray, shape: Any) -> None:
    stand_in(self).shape = shape  # NumPy's errors and warnings
    try:
        change_layout(self, self.reshape(shape, copy=False)._layout)
    except ValueError:
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with "
            "the desired shape."
        ) from None


def _outside_base(array: duarray) -> Any:
    if not array._is_numeric:
        return array._real.base
    is_borrowed = array._buffer.is_shared() and array._buffer.is_borrowed
    return getattr(sharing.lender(array._buffer), "base", None) if is_borrowed else None


def _base(self: duarray) -> Any:
    if self._base is not None:
        beyond = _outside_base(self._base)
        return beyond if type(beyond) is numpy.ndarray else self._base
    if (base := _outside_base(self)) is not None or not self._is_numeric:
        return base
    buffer = self._buffer
    base = getattr(sharing.lender(buffer), "base", None)
    # A temporary of NumPy's that we have adopted. A real view of it would escape our notice.
    if type(base) is numpy.ndarray and base.dtype == self.dtype and base.nbytes == buffer.nbytes:
        layout = layouts.make(base.dtype, base.shape, base.strides, 0, base.nbytes)
        self._base = managed(buffer, layout) if layout.whole and not layout.low else None
    return self._base


def part_of_real(self: duarray, name: str) -> Any:
    """`real` or `imag` of an array that is not complex, or not numeric."""
    if not self._is_numeric:
        return run_on_host(getattr, name, (self, name), {})
    zeros = modules.ours(numpy.zeros_like)(self, order="A")
    zeros.flags.writeable = False
    return zeros


def _matrix_transpose(self: duarray) -> Any:
    if self.ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return self.swapaxes(-1, -2)


def _set_flat(self: duarray, value: Any) -> None:
    if type(value) in NUMBERS and not self._is_at_hand:
        self[...] = value
    else:
        run_on_host(setattr, "flatiter.__setitem__", (self, "flat", value), {}, NO_IMPLEMENTATION)


MEMBERS = {
    "flags": property(lambda self: Flags(self) if self._is_numeric else self._real.flags),
    "base": property(_base),
    "mT": property(_matrix_transpose),
    "flat": property(Flat, _set_flat),
    "data": property(lambda self: export(self, writeable=True).data),
    "ctypes": property(lambda self: pin(self).ctypes),
}
