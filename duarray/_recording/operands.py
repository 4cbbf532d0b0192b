"""Gets users' arguments ready for the tape."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray import _layout as layouts
from duarray._array.array import MIN_SIZE, PLAIN_DEVICE, described, duarray, plain, wrap
from duarray._array.nests import find_arrays
from duarray._intent import READ
from duarray._layout import DType, Shape, is_numeric
from duarray._memory import sharing
from duarray._memory.buffer import Buffer
from duarray._memory.devices import AUTO, Device
from duarray._tape import record, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError

PYTHON_NUMBERS = (bool, int, float, complex)
MAX_SNAPSHOT_BYTES = 1 << 19
MAX_SNAPSHOTS = 32


class DeviceMismatchError(ValueError, RuntimeError):
    """Operands are on different named devices. PyTorch raises the one, the array API the other."""


def operand(value: Any) -> Any:
    """`value` as one of our numeric arrays or as a number. Anything else is declined."""
    kind = type(value)
    if kind in PYTHON_NUMBERS or (kind is duarray and value._plain is None):
        return value
    if kind in (list, tuple, range):
        from duarray._dispatch import modules  # the one import against the layers

        if kind is not range and buffers_of(find_arrays([value], [])):
            return operand(modules.ours(numpy.asarray)(value))  # stacked on their own device
        value, kind = numpy.asarray(value), numpy.ndarray
    if kind is numpy.ndarray:
        value = plain(value) if value.size < max(MIN_SIZE, 2) else wrap(value)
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
    return described(value).shape if type(value) is duarray else ()  # type: ignore[no-any-return]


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
    return [value._buffer for value in values if type(value) is duarray and value._plain is None]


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
    if not size or not record.error_modes().deferrable:
        return False
    written = buffers_of([target])
    return record.should_defer(size, device, buffers_of(values), written[0] if written else None)


def as_view(array: duarray) -> View:
    """A buffer with the array's present values, which later writes through an alias cannot spoil.

    Large shared memory is used in place: the op that reads it then finishes before it returns.
    """
    real = array._plain
    if real is None:
        buffer, layout = array._buffer, array._layout
        small = layout.high - layout.low <= MAX_SNAPSHOT_BYTES
        if not (buffer.aliases and small and sharing.is_shared(buffer)):
            return View(buffer, layout)
        with tape.lock:
            real = tape.host_view(buffer, layout, READ)
    return _snapshot(real)


_snapshots: OrderedDict[tuple[int, bytes], tuple[bytes, Buffer]] = OrderedDict()


def _snapshot(real: NDArray[Any]) -> View:
    """A private copy. Equal contents share one, so a constant small operand is uploaded once."""
    distinct = real[(*[slice(None) if stride else slice(1) for stride in real.strides], ...)]
    packed = distinct if distinct.flags.forc else distinct.copy("K")
    if packed.nbytes > MAX_SNAPSHOT_BYTES:
        buffer, layout = sharing.own(packed.copy("K") if packed is distinct else packed, AUTO)
        tape.note_allocation(buffer.nbytes)
        return View(buffer, layout.broadcast(real.shape))
    content = packed.ravel("K").tobytes()
    key = len(content), content[:64] + content[-64:]
    with tape.lock:
        known = _snapshots.pop(key, None)
        if known is None or known[0] != content:
            known = content, sharing.own(numpy.frombuffer(content, numpy.uint8).copy(), AUTO)[0]
        _snapshots[key] = known
        if len(_snapshots) > MAX_SNAPSHOTS:
            _snapshots.popitem(last=False)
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
    if value._plain is not None and value._plain.size == 1:
        return as_number(value._plain, dtype)
    return as_view(value)
