"""Gets users' arguments ready for the tape."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import PLAIN_DEVICE, adopt, duarray, wrap
from duarray._array.nests import find_arrays
from duarray._intent import READ
from duarray._layout import DType, Layout, Shape, is_numeric
from duarray._memory.devices import AUTO, Device
from duarray._native import core
from duarray._native.core import Buffer
from duarray._tape import record, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError

PYTHON_NUMBERS = (bool, int, float, complex)
MAX_SNAPSHOT_BYTES = 1 << 19
MAX_SNAPSHOTS = 32
MIN_SPARED = 4  # a copy of a part of shared memory must spare a device so many times its bytes


class DeviceMismatchError(ValueError, RuntimeError):
    """Operands are on different named devices. PyTorch raises the one, the array API the other."""


def operand(value: Any) -> Any:
    """`value` as one of our numeric arrays or as a number. Anything else is declined."""
    kind = type(value)
    if kind in PYTHON_NUMBERS or (kind is duarray and value._is_numeric):
        return value
    if kind in (list, tuple, range):
        from duarray._dispatch import modules  # the one import against the layers

        if kind is not range and buffers_of(find_arrays([value], [])):
            return operand(modules.ours(numpy.asarray)(value))  # stacked on their own device
        value, kind = numpy.asarray(value), numpy.ndarray
    if kind is numpy.ndarray:
        value = wrap(value)
    elif kind is not duarray and not isinstance(value, numpy.generic):
        raise DeclinedError(f"an argument is a {kind.__name__}")
    if not is_numeric(value.dtype):
        raise DeclinedError(f"an argument has dtype {value.dtype}")
    return value


def array_operand(value: Any) -> Any:
    """Like `operand`, but a number becomes a 0-d array."""
    value = operand(value)
    return value if type(value) is duarray else operand(numpy.asarray(value))


def shape_of(value: Any) -> Shape:
    return value.shape if type(value) is duarray else ()


@functools.lru_cache(4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " ".join([str(each).replace(" ", "") for each in shapes])
                raise ValueError(f"operands could not be broadcast together with shapes {listed} ")
    return tuple(result)


def buffers_of(values: Iterable[Any]) -> list[Buffer]:
    """Those that have a say in where work runs."""
    return [value._buffer for value in values if type(value) is duarray and not value._is_at_hand]


def common_device(buffers: Iterable[Buffer], otherwise: Device = PLAIN_DEVICE) -> Device:
    """The named device among the buffers, if there is one."""
    found = AUTO
    for buffer in buffers:
        if buffer.device is not found and buffer.device is not AUTO:
            if found is not AUTO:
                raise DeviceMismatchError(
                    f"The operands are on different devices, {found} and {buffer.device}. "
                    f"Move one of them first, as in x.to({str(found)!r})."
                )
            found = buffer.device
    return otherwise if found is AUTO else found


def is_deferred(size: int, device: Device, values: Sequence[Any], target: Any = None) -> bool:
    """Whether work over `size` elements goes on the tape, rather than straight to NumPy."""
    if not size or not record.is_deferrable():
        return False
    written = buffers_of([target])
    return core.should_defer(size, device, buffers_of(values), written[0] if written else None)


def as_view(array: duarray) -> View:
    """A buffer with the array's present values, which later writes through an alias cannot spoil.

    Large shared memory is used in place: the op that reads it then finishes before it returns.
    """
    real = array._real
    if array._is_numeric:
        buffer, layout = array._buffer, array._layout
        if not (buffer.has_aliases and buffer.is_shared() and _is_worth_a_copy(buffer, layout)):
            return View(buffer, layout)
        with tape.lock:
            real = tape.host_view(buffer, layout, READ)
    return _snapshot(real)


def _is_worth_a_copy(buffer: Buffer, layout: Layout) -> bool:
    if layout.high - layout.low <= MAX_SNAPSHOT_BYTES:
        return True
    is_sparse = MIN_SPARED * layout.size * layout.dtype.itemsize <= buffer.nbytes
    return is_sparse and not core.is_host_only(buffer.device)


_snapshots = core.Cache("snapshots", MAX_SNAPSHOTS)


def _snapshot(real: NDArray[Any]) -> View:
    """A private copy. Equal contents share one, so a constant small operand is uploaded once."""
    distinct = real[(*[slice(None) if stride else slice(1) for stride in real.strides], ...)]
    if distinct.nbytes > MAX_SNAPSHOT_BYTES // (1 if distinct.flags.forc else 8):
        copy = core.copy_on_host(distinct)
        copy._buffer.device = AUTO
        return View(copy._buffer, copy._layout.broadcast(real.shape))
    packed = distinct if distinct.flags.forc else distinct.copy("K")
    content = packed.ravel("K").tobytes()
    key = len(content), content[:64] + content[-64:]
    known = _snapshots.get(key)
    if known is None or known[0] != content:
        copy = adopt(numpy.frombuffer(content, numpy.uint8).copy(), AUTO)
        known = _snapshots.put(key, (content, copy._buffer))
    layout = layouts.make(packed.dtype, packed.shape, packed.strides, 0, len(content))
    return View(known[1], layout.broadcast(real.shape))


def as_number(value: Any, dtype: DType) -> Any:
    """A number as the Python one that equals its conversion to `dtype`, with NumPy's errors."""
    if type(value) in PYTHON_NUMBERS:
        return numpy.array(value, dtype).item()
    return numpy.asarray(value).astype(dtype).item()


def as_argument(value: Any, dtype: DType) -> View | Any:
    """An operand of a loop over `dtype` as a `View`, or as a number if it is one host element."""
    if type(value) is not duarray:
        return as_number(value, dtype)
    return as_number(host_access.values(value), dtype) if is_one_number(value) else as_view(value)


def is_one_number(array: duarray) -> bool:
    if array.size != 1:
        return False
    return array._is_at_hand or (array._buffer.is_borrowed and array._buffer.is_shared())
