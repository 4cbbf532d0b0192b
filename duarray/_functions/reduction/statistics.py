"""Sums, means, spreads and extremes, with a short path for the commonest calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy

from duarray import _events
from duarray._array.array import duarray
from duarray._dispatch.numpy_source import by_numpy, compose
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import ALWAYS, implements
from duarray._functions.reduction import reductions
from duarray._functions.reduction.reductions import NO_VALUE
from duarray._native.core import Replayed
from duarray.backend._ops import ARGMAX, ARGMIN

Reducer = Callable[[Any, Any, bool], Any]
"""Takes an array, `axis` and `keepdims`."""

FLOAT64 = numpy.dtype(float)
MAX_EXACT_COUNT = 1 << 24  # dividing by this in float32 gives what NumPy gets through float64


def _with_short_path(short: Reducer, general: Callable[..., Any]) -> Callable[..., Any]:
    """`short` takes the calls with one numeric array and only `axis` and `keepdims`."""

    @functools.wraps(general)
    def call(a: Any, axis: Any = None, *rest: Any, **options: Any) -> Any:
        keepdims = options.get("keepdims", False)
        is_usual = not rest and len(options) == ("keepdims" in options) and type(keepdims) is bool
        if is_usual and type(a) is duarray and a._is_numeric:
            return short(a, axis, keepdims)
        return general(a, axis, *rest, **options)

    return call


def _short_path(general: Callable[..., Any], **options: Any) -> Reducer:
    """Recording is replayed even where the result then becomes a scalar."""
    record = Replayed(
        lambda array, axis, keepdims: general(array, axis, out=..., keepdims=keepdims, **options)
    )

    def call(array: Any, axis: Any, keepdims: bool) -> Any:
        result = record(array, axis, keepdims)
        return result if result.ndim else reductions.scalar(result, (array._buffer,))

    return call


def _by_ufunc(ufunc: numpy.ufunc, **options: Any) -> Reducer:
    return _short_path(functools.partial(reductions.reduce, ufunc), **options)


_sum, _wide_sum = _by_ufunc(numpy.add), _by_ufunc(numpy.add, dtype=FLOAT64)
_general_mean = by_numpy("_core._methods._mean")


def _mean(array: Any, axis: Any, keepdims: bool) -> Any:
    layout = array._layout
    char = layout.dtype.char
    if char in "eFD" or not layout.size or not layout.shape:
        return _general_mean(array, axis, keepdims=keepdims)
    total = (_sum if char in "fd" else _wide_sum)(array, axis, keepdims)
    count = layout.size // total.size
    if char == "f" and count > MAX_EXACT_COUNT:
        return (total / FLOAT64.type(count)).astype(layout.dtype)
    return total / count


_SHORT_PATHS = {
    "sum": _sum,
    "prod": _by_ufunc(numpy.multiply),
    "min": _by_ufunc(numpy.minimum),
    "max": _by_ufunc(numpy.maximum),
    "any": _by_ufunc(numpy.logical_or),
    "all": _by_ufunc(numpy.logical_and),
    "mean": _mean,
}
for _name, _short in _SHORT_PATHS.items():
    _method = by_numpy(f"_core._methods._{'a' * (_name in ('min', 'max'))}{_name}")
    _replayed = ALWAYS if _name == "mean" else 0
    implements(f"ndarray.{_name}", replayed=_replayed)(_with_short_path(_short, _method))
    implements(_name, replayed=_replayed)(_with_short_path(_short, by_numpy(_name)))

for _name in ("var", "std"):  # they may warn of what a third argument says
    implements(f"ndarray.{_name}", replayed=2)(by_numpy(f"_core._methods._{_name}"))

for _op in (ARGMIN, ARGMAX):
    _general = functools.partial(reductions.position, _op)
    _short = _short_path(_general)
    implements(_op.name, f"ndarray.{_op.name}")(_with_short_path(_short, _general))


def _ignoring_nans(ufunc: numpy.ufunc) -> Callable[..., Any]:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        initial: Any = NO_VALUE,
        where: Any = NO_VALUE,
    ) -> Any:
        keepdims = False if keepdims is NO_VALUE else keepdims
        where = True if where is NO_VALUE else where
        result = reductions.reduce(ufunc, a, axis, None, out, keepdims, initial, where)
        if result.dtype.kind in "fc" and np.isnan(result).any():
            _events.warn("All-NaN slice encountered", RuntimeWarning)
        return result

    return extreme


implements("nanmin")(_ignoring_nans(numpy.fmin))
implements("nanmax")(_ignoring_nans(numpy.fmax))
_nanvar = by_numpy("nanvar")


@implements("nanvar")
def nanvar(*args: Any, where: Any = NO_VALUE, **options: Any) -> Any:
    # NumPy's code hands its marker for "not given" to ufuncs, as a mask that happens to be true.
    return _nanvar(*args, where=True if where is NO_VALUE else where, **options)


compose("average nansum nanprod nanmean nanstd nanargmin nanargmax")
compose("amin amax ptp", replayed=ALWAYS)
compose("var std", replayed=2)
