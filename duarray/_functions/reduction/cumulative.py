"""Running totals and differences."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array.array import duarray
from duarray._dispatch.numpy_creation import compose_creating
from duarray._dispatch.numpy_source import compose
from duarray._dispatch.offloading import np, offloads
from duarray._dispatch.registry import LIBRARY, OnHost, implements
from duarray._dispatch.sizing import SCAN_COST
from duarray._functions.reduction import reductions, running_totals
from duarray._layout import is_numeric
from duarray._recording import elementwise, operands
from duarray.backend import DeclinedError


@implements("ufunc.accumulate", how=LIBRARY, when=offloads(SCAN_COST))
def accumulate(
    ufunc: numpy.ufunc, /, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    array = operands.array_operand(array)
    out = out[0] if type(out) is tuple and len(out) == 1 else out
    if not array.size or not array.ndim:
        raise OnHost
    if type(axis) is not int:
        numpy.add.accumulate(numpy.zeros((1,) * array.ndim), axis)  # NumPy's checks
        axis = 0 if axis is None else axis[0] if type(axis) is tuple else axis
    axis = normalize_axis_index(axis, array.ndim)
    if out is not None:
        if type(out) not in (duarray, numpy.ndarray) or not is_numeric(out.dtype):
            raise DeclinedError("`out` is of another type")
        if out.shape != array.shape or not out.flags.writeable:
            raise OnHost  # NumPy has the error
    totals = running_totals.scan(
        ufunc, array, axis, reductions.loop_dtype(ufunc, array, dtype, out)
    )
    if out is None:
        return totals
    elementwise.assign(operands.operand(out), totals)
    return out


def _cumulative(ufunc: numpy.ufunc) -> Any:
    def cumulative(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        a = operands.array_operand(a)
        if type(axis) in (tuple, bool):
            raise OnHost  # NumPy has the error
        if a.ndim != 1 and (axis is None or not a.ndim):
            a = a.reshape(-1)
        return accumulate(ufunc, a, 0 if axis is None else axis, dtype, out)

    return cumulative


for _name, _ufunc in (("cumsum", numpy.add), ("cumprod", numpy.multiply)):
    implements(_name, f"ndarray.{_name}", how=LIBRARY, when=offloads(SCAN_COST))(
        _cumulative(_ufunc)
    )


@implements("ediff1d")
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = operands.array_operand(ary).ravel()
    parts = [flat[1:] - flat[:-1]]
    for place, extra in ((1, to_end), (0, to_begin)):
        if extra is not None:
            extra = operands.array_operand(extra)
            if not numpy.can_cast(extra.dtype, flat.dtype, "same_kind"):
                raise OnHost  # NumPy has the error
            parts.insert(place, extra.ravel())
    return np.concatenate(parts, dtype=flat.dtype) if len(parts) > 1 else parts[0]


compose(
    "cumulative_sum cumulative_prod nancumsum nancumprod", how=LIBRARY, when=offloads(SCAN_COST)
)
compose_creating("gradient trapezoid")
