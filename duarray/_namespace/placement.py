"""The public ways to move data and to wait for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray._memory import devices, sharing
from duarray._memory.buffer import HOST, READ, SyncState
from duarray._memory.devices import AUTO, Device
from duarray._memory.layout import is_numeric
from duarray._namespace import elementwise, reading
from duarray._namespace.array import current_device, device_of, duarray, promote, wrap
from duarray._tape import tape


def device(name: str | int, /) -> Device:
    """The `Device` of this name, or the GPU of this number, for `with` or for `device=`."""
    return Device(f"cuda:{name}" if type(name) is int else name)  # type: ignore[arg-type]


_named = device


def within(device: Device, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` with new arrays going to `device`."""
    token = current_device.set(device)
    try:
        return function(*args, **kwargs)
    finally:
        current_device.reset(token)


def landed(result: Any, device: Device) -> Any:
    """A function's result, on the device that its caller named."""
    if type(result) in (tuple, list):
        return type(result)([landed(part, device) for part in result])
    if type(result) is not duarray:
        return result
    moved = to_device(result, device)
    if device.accelerator and moved._plain is None and moved._buffer.state is HOST:
        if sharing.is_shared(moved._buffer):
            return _copied(moved, device)  # a device cannot share a real array's memory
        prefetch(moved)
    return moved


def _copied(array: duarray, device: Device) -> duarray:
    if device.accelerator is None or not array.size:
        return wrap(reading.values(array).copy("K"), device)
    copy = elementwise.convert(array, array.dtype, "K", device)
    tape.compute([copy._buffer])
    return copy


def to_device(array: duarray, device: Any, /, *, stream: None = None) -> duarray:
    """The array on `device`: itself if it is there already, and otherwise a copy."""
    if stream is not None:
        raise ValueError("The stream argument in to_device() is not supported")
    device = Device(device)
    if device is device_of(array) or not is_numeric(array.dtype):
        return array
    return _copied(array, device)


def to(self: duarray, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The array on `device` and as `dtype`: itself if it has both already, and otherwise a copy."""
    if type(device) is duarray:
        device, dtype = device_of(device), device.dtype if dtype is None else dtype
    elif dtype is None and isinstance(device, (type, numpy.dtype)):
        device, dtype = None, device
    moved = self if device is None else to_device(self, _named(device))
    return moved if dtype is None else moved.astype(dtype, copy=False)


def cpu(self: duarray) -> Any:
    """`self.to("cpu")`."""
    return to(self, "cpu")


def cuda(self: duarray, device: str | int | None = None, non_blocking: bool = False) -> Any:
    """The array on a GPU. The default is the one that it is on, then the current one, then 0."""
    if device is None:
        candidates = device_of(self), current_device.get()
        device = next((name for name in candidates if name.startswith("cuda:")), 0)
    if not _named(device).startswith("cuda:"):
        raise ValueError(f"{device!r} is not a CUDA device. Use x.to({device!r}).")
    return to(self, device, non_blocking=non_blocking)


def asnumpy(x: Any) -> NDArray[Any]:
    """An independent NumPy copy of `x`."""
    if type(x) is not duarray:
        return numpy.array(x)
    if x._plain is None and x._layout.size and not x._layout.dense:
        tape.compute([x._buffer])
        if x._buffer.state is SyncState.DEVICE:
            x = x.copy("K")  # packed on the device, so that the gaps stay there
    return reading.values(x).copy("K")


def prefetch(x: Any, device: Any = None, stream: None = None) -> None:
    """Start making the copy of `x` on `device` valid, without changing `x.device`.

    The default is the array's own device or, for `auto`, the GPU if there is one.
    """
    if type(x) is not duarray:
        raise TypeError(f"prefetch takes a duarray, not a {type(x).__name__}")
    if stream is not None:
        raise ValueError("prefetch has only the default stream")
    device = device_of(x) if device is None else Device(device)
    with tape.lock:
        place = devices.offload_target(start=True) if device is AUTO else device.accelerator
        if place is not None and not promote(x):
            return  # an alias may change it at any time, so each use uploads it
        if x._plain is None:
            tape.compute([x._buffer])
            if x._buffer.nbytes and (place is None or not sharing.is_shared(x._buffer)):
                x._buffer.acquire(place, READ)


def synchronize() -> None:
    """Compute every live pending value, and wait for all devices."""
    tape.flush_all()
    for place in devices.started():
        place.backend.synchronize(place.index)


def sync_state(array: duarray) -> SyncState:
    """Which copies hold the array's contents, after finishing the pending work on it."""
    if array._plain is not None:
        return HOST
    tape.compute([array._buffer])
    return array._buffer.state
