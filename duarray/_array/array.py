"""The array type's storage, and the ways in and out of it. `methods` adds the rest of `ndarray`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, final

import numpy
from numpy.typing import NDArray

from duarray._array import callers
from duarray._layout import Layout, is_numeric
from duarray._memory import devices, sharing
from duarray._memory.buffer import Buffer
from duarray._memory.devices import AUTO, CPU, Device
from duarray._settings import settings
from duarray._tape import tape
from duarray._threads import is_only_thread

current_device = devices.current_device
PLAIN_DEVICE = CPU if devices.DEFAULT_DEVICE is CPU else AUTO
MIN_SIZE = settings.min_size
NUMBERS = frozenset([float, int, complex, bool, *(numpy.dtype(c).type for c in "?bBhHiIlLqQefdFD")])


@final
class duarray:  # noqa: N801 - named like ndarray
    """An n-dimensional array that behaves as `numpy.ndarray` does, wherever its data is."""

    # An array is either plain, a thin wrapper around the real array `_plain`, or managed, the view
    # `_layout` of `_buffer`. Small host arrays and non-numeric ones are plain. `_small` repeats
    # `_plain` where arithmetic with a scalar must give another such array: it is the one thing
    # that the operators' shortest path tests. `_base` is set only on views, `_window` by `nearby`,
    # `_pin` by `pin`, and `_stays_array` as `zero_d` explains.
    __slots__ = (
        *("__weakref__", "_base", "_buffer", "_layout"),
        *("_pin", "_plain", "_small", "_stays_array", "_window"),
    )
    __module__ = "duarray"
    __hash__ = None  # type: ignore[assignment]

    _plain: NDArray[Any] | None
    _small: NDArray[Any] | None
    _buffer: Buffer
    _layout: Layout
    _base: duarray
    _window: tuple[object, Layout, NDArray[Any]]
    _pin: NDArray[Any]
    _stays_array: bool

    def __init_subclass__(cls) -> None:
        raise TypeError("duarray.duarray is final. Subclass duarray.ndarray, which is NumPy's.")

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        # Without this pandas refuses our masks, and matplotlib takes rows for columns.
        if callers.would_convert(sys._getframe().f_back, self):
            return duarray
        return numpy.ndarray

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def managed(buffer: Buffer, layout: Layout) -> duarray:
    array = duarray()
    array._plain = array._small = None
    array._buffer, array._layout = buffer, layout
    return array


def plain(real: NDArray[Any]) -> duarray:
    array = duarray()
    array._plain = real
    array._small = real if real.ndim and real.size < MIN_SIZE and is_numeric(real.dtype) else None
    return array


def owner_of(array: duarray) -> duarray:
    return getattr(array, "_base", array)


def view_of(array: duarray, layout: Layout) -> duarray:
    view = managed(array._buffer, layout)
    view._base = getattr(array, "_base", array)
    return view


def become(array: duarray, other: duarray) -> None:
    """Make `array` another name for what `other` is."""
    if other._plain is None:
        array._buffer, array._layout = other._buffer, other._layout
    was_managed = array._plain is None
    array._plain, array._small = other._plain, other._small
    if was_managed and other._plain is not None:
        del array._buffer, array._layout


def wrap(real: NDArray[Any], device: Device = PLAIN_DEVICE) -> duarray:
    """Our array over the same memory as `real`."""
    if not is_numeric(real.dtype):
        return plain(real)
    lease = None if real.base is None else sharing.lease_under(real)
    if lease is not None:
        layout = sharing.layout_within(real, lease.address, lease.buffer.nbytes)
        return managed(lease.buffer, layout) if layout.is_aligned() else plain(real)
    if real.size < MIN_SIZE and device is PLAIN_DEVICE:
        return plain(real)
    buffer, layout = sharing.borrow(real, device)
    if not layout.is_aligned():
        return plain(real)
    tape.note_allocation(buffer.nbytes)
    return managed(buffer, layout)


def adopt(real: NDArray[Any], device: Device = PLAIN_DEVICE) -> duarray:
    """`wrap` for a numeric array that NumPy has just made, and that nobody else will see."""
    if real.size < MIN_SIZE and device is PLAIN_DEVICE:
        return plain(real)
    tape.note_allocation(real.nbytes)
    return managed(*sharing.own(real, device))


def promote(array: duarray) -> bool:
    """Make a plain array managed, so that it can leave the host. Fails if it has any alias."""
    if array._plain is None:
        return True
    if not is_numeric(array._plain.dtype):
        return False
    with tape.lock:
        buffer, layout = sharing.borrow(array._plain, PLAIN_DEVICE)
        array._buffer, array._layout = buffer, layout
        array._plain = array._small = None
        if layout.is_aligned() and not sharing.is_shared(buffer):
            return True
        lent = sharing.lender(buffer)
        assert lent is not None
        become(array, plain(lent))
        return False


def promote_unasked(array: duarray) -> bool:
    """`promote` for the sake of a device's speed. Not while another thread may use the array."""
    if array._plain is None:
        return True
    if array._plain.base is not None or not array._plain.flags.aligned:
        return False  # its flags would change
    return bool(devices.started()) and is_only_thread() and promote(array)


def export(array: duarray, *, writeable: bool) -> NDArray[Any]:
    """A real array over the same memory, which stays coherent with ours for as long as it lives."""
    if array._plain is not None:
        return array._plain
    buffer, layout = array._buffer, array._layout
    with tape.lock:
        if writeable and layout.writeable:
            tape.release(buffer)
        else:
            tape.compute((buffer,))
        return sharing.export(buffer, layout, writeable=writeable)


def pin(array: duarray) -> NDArray[Any]:
    """Like `export`, for handing out an address. Nobody gives that back, so it holds for life."""
    real, owner = export(array, writeable=True), owner_of(array)
    if real.flags.writeable or not hasattr(owner, "_pin"):
        owner._pin = real
    return real


def device_of(array: duarray) -> Device:
    return PLAIN_DEVICE if array._plain is not None else array._buffer.device


def described(array: duarray) -> Any:
    """Something with the array's `dtype`, `shape`, `strides` and `size`."""
    real = array._plain
    return array._layout if real is None else real


def stand_in(array: duarray) -> NDArray[Any]:
    """Zeros of the same shape and dtype that take no memory, for asking NumPy about the array."""
    info = described(array)
    cell = numpy.zeros(1, info.dtype)
    return numpy.ndarray(info.shape, info.dtype, cell, 0, (0,) * len(info.shape))
