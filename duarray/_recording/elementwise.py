"""Records elementwise work: single ops, casts and stores."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from duarray import _events
from duarray import _layout as layouts
from duarray._array.array import duarray, managed
from duarray._intent import OVERWRITE, READ, WRITE
from duarray._layout import DType, Layout, Shape
from duarray._memory.devices import AUTO, Device
from duarray._native import core
from duarray._recording import operands
from duarray._recording.operands import operand, shape_of
from duarray._signature import MAP, Work
from duarray._tape import record, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError, Op
from duarray.backend._ops import CAST, WHERE

BOOL = numpy.dtype(bool)


@functools.lru_cache(4096)
def _result_layout(dtype: DType, char: str, shape: Shape, sources: tuple[Layout, ...]) -> Layout:
    """`char` is in the key because `long` and `longlong` are equal as dtypes."""
    if len(shape) < 2:
        return layouts.packed(dtype, shape)
    return layouts.packed(dtype, shape, layouts.iteration_order(len(shape), sources))


def compute(
    op: Op,
    values: Sequence[Any],
    loop: tuple[DType, ...],
    result: DType,
    shape: Shape,
    device: Device,
    into: duarray | Layout | None = None,
) -> duarray:
    """Record one op. It writes to a new array, or to `into` if that is an array."""
    work, arguments = _described(op, values, loop, result, shape)
    if type(into) is duarray and is_on_tape(into):
        if record.store(work, into._layout, device, arguments, into._buffer):
            return into
    if type(into) is not Layout:
        arrays = tuple([source for source in work.operands if source is not None])
        layout = _result_layout(result, result.char, shape, arrays)
    else:
        layout = into
    array = managed(record.append(work, layout, device, arguments), layout)
    if type(into) is duarray:
        _assign_on_host(into, array)
        return into
    return array


def _described(
    op: Op, values: Sequence[Any], loop: tuple[DType, ...], result: DType, shape: Shape
) -> tuple[Work, list[Any]]:
    """The op's work, and its buffers and scalars."""
    arguments, sources = [], []
    for value, dtype in zip(values, loop, strict=True):
        argument = operands.as_argument(value, dtype)
        is_view = type(argument) is View
        arguments.append(argument.buffer if is_view else argument)
        sources.append(argument.layout.broadcast(shape) if is_view else None)
    return Work(MAP, op, shape, tuple(sources), loop, result), arguments


def is_on_tape(target: duarray) -> bool:
    """Whether a write to `target` may be deferred. One to shared memory must be seen at once."""
    if not target._is_numeric:
        return False
    layout = target._layout
    return (layout.dense or layout.is_injective()) and not target._buffer.is_shared()


def host_array(value: Any, intent: Any = READ) -> Any:
    """An operand as NumPy takes it, for use under the tape's lock."""
    if type(value) is not duarray:
        return value
    if not value._is_numeric:
        return value._real
    return tape.host_view(value._buffer, value._layout, intent)


def _assign_on_host(target: duarray, value: Any) -> None:
    with tape.lock:
        source = host_array(value)
        replaces_all = target._is_numeric and target._layout.whole and type(value) is not list
        if replaces_all and type(value) is duarray:
            replaces_all = value._buffer is not target._buffer
        if replaces_all and record.is_deferrable():
            source = numpy.asarray(source)
            if source.dtype.kind != "c" or target._layout.dtype.kind == "c":
                host_array(target, OVERWRITE)[...] = source
                return
        host_array(target, WRITE)[...] = source.real if _drops_imag(source, target) else source


def _drops_imag(source: Any, target: duarray) -> bool:
    return numpy.iscomplexobj(source) and target.dtype.kind not in "cb"


def check_writeable(target: duarray, what: str) -> None:
    if not (target._writeable if target._is_numeric else target._real.flags.writeable):
        raise ValueError(f"{what} is read-only")


def warn_if_complex(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        _events.warn(
            "Casting complex values to real discards the imaginary part",
            numpy.exceptions.ComplexWarning,
        )


def assign(target: duarray, value: Any) -> None:
    """`target[...] = value` for a numeric target."""
    check_writeable(target, "assignment destination")
    dtype, shape = target.dtype, target.shape
    if type(value) is numpy.ndarray or type(value) is duarray:
        value = operand(value)
        if value._is_numeric and value._buffer is target._buffer:
            if value._layout is target._layout:
                return  # the second half of `x[a:b] += y`
        value = _fitted(value, shape)
        warn_if_complex(value.dtype, dtype)
    elif type(value) in (list, tuple, range):
        value = operand(numpy.array(value, dtype))
        if value.ndim > len(shape):
            raise DeclinedError("the value has more dimensions than its place")
        value = _fitted(value, shape)
    else:
        cell = numpy.empty((), dtype)
        cell[...] = operand(value)
        value = cell[()]
    device = target.device
    if device is AUTO and type(value) is duarray:
        device = value.device
    if not worth_deferring(math.prod(shape), device, [value], target):
        _assign_on_host(target, value)
        return
    source = value.dtype if type(value) is duarray and not operands.is_one_number(value) else dtype
    if source is dtype and type(value) is duarray and value.dtype.kind == "c" != dtype.kind:
        value = value.real if dtype.kind != "b" else value
    compute(CAST, [value], (source,), source, shape, device, target)


def worth_deferring(size: int, device: Device, values: Sequence[Any], target: Any) -> bool:
    if target is not None and device.accelerator is None:
        shared = target._is_numeric and target._buffer.is_shared()
        if shared and not core.should_defer(0, device, operands.buffers_of(values)):
            return False  # nothing would fuse, and the result would only be copied
    return operands.is_deferred(size, device, values, target)


def _fitted(value: Any, shape: Shape) -> Any:
    """The value without the leading axes of length 1 that assignment allows it."""
    given = own = shape_of(value)
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    ends = zip(own[::-1], shape[::-1], strict=False)
    if len(own) > len(shape) or any(mine not in (1, wanted) for mine, wanted in ends):
        shapes = [str(each).replace(" ", "") for each in (given, shape)]
        raise ValueError(
            "could not broadcast input array from shape {} into shape {}".format(*shapes)
        )
    return value if own == given else value[(0,) * (len(given) - len(own)) + (...,)]


def convert(array: duarray, dtype: DType, order: str, device: Device) -> duarray:
    """A deferred copy of a numeric array, with NumPy's layout for `order`."""
    source = operands.as_view(array)
    layout = layouts.packed(dtype, source.layout.shape, layouts.copy_order(source.layout, order))
    own = source.layout.dtype
    return compute(CAST, [managed(*source)], (own,), own, layout.shape, device, layout)


def store_where(target: duarray, value: Any, mask: duarray | None, device: Device) -> None:
    """Write `value` into `target`, where `mask` is true if there is one."""
    dtype, shape = target.dtype, target.shape
    if mask is None:
        compute(CAST, [value], (dtype,), dtype, shape, device, target)
        return
    if is_on_tape(target):
        loop = BOOL, dtype, dtype
        work, arguments = _described(WHERE, [mask, value, target], loop, dtype, shape)
        if record.store(work, target._layout, device, arguments, target._buffer):
            return
    # A kernel writes the other elements back, and so would undo what others write to them.
    with tape.lock:
        source, chosen = host_array(value), host_array(mask).astype(bool)  # which may overlap
        source = source.real if _drops_imag(source, target) else source
        numpy.copyto(host_array(target, WRITE), source, "unsafe", chosen)
