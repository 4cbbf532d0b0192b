"""A call of a ufunc that has rows in the op table, with all of NumPy's options."""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray import _events
from duarray import _layout as layouts
from duarray._array.array import duarray, wrap
from duarray._array.host_access import element
from duarray._intent import WRITE
from duarray._layout import Shape
from duarray._memory.devices import Device
from duarray._native.core import is_host_only
from duarray._recording import elementwise, operands, ufunc_loops
from duarray._recording.elementwise import BOOL, check_writeable, host_array, warn_if_complex
from duarray._recording.operands import operand, shape_of
from duarray._tape import tape
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS

OPTIONS = frozenset(["out", "where", "dtype", "signature", "casting", "order", "subok"])
_OUTPUT_TYPES = (duarray, numpy.ndarray, type(None))


def apply(ufunc: numpy.ufunc, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    values = list(map(operand, inputs))
    given = _outputs(ufunc, options.get("out"))
    outs = [None if each is None else operand(each) for each in given]
    mask = _mask(options.get("where", True))
    try:
        arrays = [each for each in (*values, *outs, mask) if type(each) is duarray]
        shape = operands.broadcast_shapes(*map(shape_of, arrays)) if arrays else ()
        device = operands.common_device(operands.buffers_of(arrays))
        target = outs[0] if ufunc.nout == 1 else None
        deferred = elementwise.worth_deferring(math.prod(shape), device, arrays, target)
        if deferred:
            loop = ufunc_loops.loop_for(ufunc, values + outs, options)
            _check_outputs(outs, shape)
            order = _order_letter(options.get("order"))
            deferred = not (
                _rounds_by_layout(ufunc, values, arrays, loop, shape) and is_host_only(device)
            )
    except (TypeError, ValueError) as error:
        raise _earlier_error(ufunc, values, outs, options) or error from None
    if not deferred:
        return _on_host(ufunc, values, given, outs, device, options)
    direct = ufunc.nout == 1 and mask is None
    _warn(ufunc, values, outs, loop, options, mask)
    ops, values, loop, is_usual = ufunc_loops.choose(ufunc, values, loop, mask, options)
    axes = _axis_order(order, arrays, shape, direct and is_usual)
    results: list[Any] = []
    # NumPy would not compute, and so not warn of, what the mask leaves out.
    with contextlib.nullcontext() if mask is None else numpy.errstate(all="ignore"):
        for op, dtype in zip(ops, loop[len(values) :], strict=True):
            layout = axes and layouts.packed(dtype, shape, axes)
            into: Any = target if direct and target is not None else layout
            results.append(
                elementwise.compute(op, values, loop[: len(values)], dtype, shape, device, into)
            )
    for place, each in enumerate(outs):
        if each is not None:
            if not direct:
                elementwise.store_where(each, results[place], mask, device)
            results[place] = given[place]
        elif not shape and options.get("out") is not ...:
            results[place] = element(results[place])
    return results[0] if ufunc.nout == 1 else tuple(results)


def _rounds_by_layout(
    ufunc: numpy.ufunc, values: list[Any], arrays: list[Any], loop: ufunc_loops.Loop, shape: Shape
) -> bool:
    """Whether NumPy may take a path of its own, with other bits than a kernel's tiles would get.

    It does for an array that runs backwards, for float16 with gaps, and for some exponents that
    many bases share.
    """
    if not ROWS[ufunc][0]._is_approximate(loop[0]):
        return False
    exponent = values[1] if ufunc is numpy.power else None
    if type(exponent) is duarray and (exponent.shape != shape or 0 in exponent.strides):
        return True
    if loop[0].char == "e" and not all(a.shape == shape and a.flags.c_contiguous for a in arrays):
        return True
    return any(stride < 0 for array in arrays for stride in array.strides)


def _outputs(ufunc: numpy.ufunc, out: Any) -> tuple[Any, ...]:
    if out is None or out is ...:
        return (None,) * ufunc.nout
    given = out if type(out) is tuple else (out,)
    if len(given) != ufunc.nout or not all(type(each) in _OUTPUT_TYPES for each in given):
        raise DeclinedError("`out` is of another type")
    return given


def _mask(where: Any) -> Any:
    if where is True:
        return None
    if not isinstance(where, numpy.ndarray):
        if hasattr(where, "__array_ufunc__"):
            raise DeclinedError("`where` is another library's array")
        where = numpy.asarray(where, bool)
    if where.dtype != BOOL:
        raise TypeError(
            f"Cannot cast array data from {where.dtype!r} to {BOOL!r} according to the rule 'safe'"
        )
    return operand(where)


def _earlier_error(
    ufunc: numpy.ufunc, values: list[Any], outs: list[Any], options: Mapping[str, Any]
) -> Exception | None:
    """What NumPy says of the dtypes, flags, numbers and options, which come before the shapes."""
    empty = [numpy.empty(0, v.dtype) if type(v) is duarray else v for v in values + outs]
    for out, blank in zip(outs, empty[ufunc.nin :], strict=True):
        if type(out) is duarray:
            blank.flags.writeable = out.flags.writeable
    keywords = {**options, "out": tuple(empty[ufunc.nin :]), "where": True}
    try:
        with warnings.catch_warnings(action="ignore"):
            ufunc(*empty[: ufunc.nin], **keywords)
    except (TypeError, ValueError, OverflowError) as error:
        return error
    return None


def _check_outputs(outs: Sequence[Any], shape: Shape) -> None:
    for out in outs:
        if out is None:
            continue
        check_writeable(out, "output array")
        if shape_of(out) != shape:
            own, wanted = (str(each).replace(" ", "") for each in (shape_of(out), shape))
            raise ValueError(
                f"non-broadcastable output operand with shape {own} doesn't match the broadcast "
                f"shape {wanted}"
            )


def _warn(
    ufunc: numpy.ufunc,
    values: list[Any],
    outs: list[Any],
    loop: ufunc_loops.Loop,
    options: Mapping[str, Any],
    mask: Any,
) -> None:
    if options.get("casting") == "unsafe":
        for value, wanted in zip(values, loop, strict=False):
            if type(value) is duarray:
                warn_if_complex(value.dtype, wanted)
        for out, made in zip(outs, loop[ufunc.nin :], strict=True):
            if out is not None:
                warn_if_complex(made, out.dtype)
    if mask is not None and "out" not in options:
        for warning in _warnings_for_mask_without_out():
            _events.warn(str(warning.message), warning.category)


@functools.cache
def _warnings_for_mask_without_out() -> list[warnings.WarningMessage]:
    """Only some versions of NumPy have one."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        numpy.negative(numpy.zeros(1), where=numpy.ones(1, bool))
    return caught


def _order_letter(order: Any) -> str:
    if order is None:
        return "K"
    numpy.empty_like(0, order=order)  # raises NumPy's error for a bad one
    return str(order.decode() if isinstance(order, bytes) else order).upper()


def _axis_order(order: str, arrays: Sequence[Any], shape: Shape, usual: bool) -> list[int] | None:
    """The result's axes from slowest to fastest, or None to follow the op's own operands."""
    if len(shape) < 2 or (usual and order == "K"):
        return None
    if order == "K":  # a mask and another output have a say too
        seen = [layouts.make(BOOL, a.shape, a.strides, 0, 0) for a in arrays]
        return layouts.iteration_order(len(shape), [layout.broadcast(shape) for layout in seen])
    fortran = order == "F" or (order == "A" and all(a.flags.f_contiguous for a in arrays))
    return list(range(len(shape)))[:: -1 if fortran else 1]


def _on_host(
    ufunc: numpy.ufunc,
    values: Sequence[Any],
    given: Sequence[Any],
    outs: Sequence[Any],
    device: Device,
    options: Mapping[str, Any],
) -> Any:
    keywords = dict(options)
    with tape.lock:
        reals = list(map(host_array, values))
        if "where" in keywords:
            keywords["where"] = host_array(keywords["where"])
        for each in outs:
            if each is not None:
                check_writeable(each, "output array")
                keywords["out"] = tuple([host_array(each, WRITE) for each in outs])
        results = ufunc(*reals, **keywords)
    wrapped = list(results) if ufunc.nout > 1 else [results]
    for place, own in enumerate(given):
        if own is not None:
            wrapped[place] = own
        elif type(wrapped[place]) is numpy.ndarray:
            wrapped[place] = wrap(wrapped[place], device)
    return wrapped[0] if ufunc.nout == 1 else tuple(wrapped)
