"""The public ways to move data and to wait for it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray import _events
from duarray._array import host_access
from duarray._array.array import current_device, duarray, wrap
from duarray._devices import copies
from duarray._intent import HOST, READ, SyncState
from duarray._layout import is_numeric
from duarray._memory import devices, faults, pinning, streams
from duarray._memory.devices import AUTO, CPU, Accelerator, Device
from duarray._native.core import copy_on_host
from duarray._tape import tape
from duarray.backend import BackendUnavailableError


def device(name: str | int, /) -> Device:
    """The `Device` of this name, or the GPU of this number, for `with` or for `device=`."""
    return Device(f"cuda:{name}" if type(name) is int else name)  # type: ignore[arg-type]


_named = device


def chosen_place(name: str | int | None) -> Accelerator | None:
    """The named device. With no name: the current one, then the one for `auto`, then the GPU."""
    named = current_device.get() if name is None else device(name)
    if named.accelerator is not None or (name is not None and named is not AUTO):
        return named.accelerator
    with tape.lock, contextlib.suppress(BackendUnavailableError):
        return devices.offload_target(start=True) or devices.accelerators("cupy")[0]
    return None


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
    if device.accelerator and moved._is_numeric and moved._buffer.state is HOST:
        if moved._buffer.is_shared():
            return copies.copied(moved, device)  # a device cannot share a real array's memory
        with tape.lock:
            tape.compute([moved._buffer])
            if moved._buffer.nbytes:
                with streams.ordered(device.accelerator, [moved._buffer], ()):
                    moved._buffer.acquire(device.accelerator, READ)
    return moved


def to_device(array: duarray, device: Any, /, *, stream: None = None) -> duarray:
    """The array on `device`: itself if it is there already, and otherwise a copy."""
    if stream is not None:
        raise ValueError("The stream argument in to_device() is not supported")
    return _moved(array, Device(device), non_blocking=False)


def _moved(array: duarray, device: Device, *, non_blocking: bool) -> duarray:
    if device is array.device or not is_numeric(array.dtype):
        return array
    return copies.copied(array, device, non_blocking=non_blocking)


def to(self: duarray, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The array on `device` and as `dtype`: itself if it has both already, and otherwise a copy."""
    if type(device) is duarray:
        device, dtype = device.device, device.dtype if dtype is None else dtype
    elif dtype is None and isinstance(device, (type, numpy.dtype)):
        device, dtype = None, device
    moved = self if device is None else _moved(self, _named(device), non_blocking=non_blocking)
    return moved if dtype is None else moved.astype(dtype, copy=False)


def cpu(self: duarray) -> Any:
    """`self.to("cpu")`."""
    return to(self, "cpu")


def cuda(self: duarray, device: str | int | None = None, non_blocking: bool = False) -> Any:
    """The array on a GPU. The default is the one that it is on, then the current one, then 0."""
    if device is None:
        candidates = self.device, current_device.get()
        device = next((name for name in candidates if name.startswith("cuda:")), 0)
    if not _named(device).startswith("cuda:"):
        raise ValueError(f"{device!r} is not a CUDA device. Use x.to({device!r}).")
    return to(self, device, non_blocking=non_blocking)


def pin_memory(self: duarray) -> Any:
    """A copy in page-locked host memory. Without a device to lock it for, an ordinary copy."""
    own = self.device
    place = own.accelerator or chosen_place(None) or next(iter(devices.started()), None)
    device = AUTO if own is AUTO else CPU
    if place is None or not self.size or not is_numeric(self.dtype):
        return wrap(asnumpy(self), device)
    return copies.pinned_copy(self, device, place)


def is_pinned(self: duarray) -> bool:
    """Whether the array's host memory is page-locked. Never true of an array on a named device."""
    on_host = self._is_numeric and self._buffer.device.accelerator is None
    return on_host and type(self._buffer.hook) is pinning.Pinned


def asnumpy(x: Any) -> NDArray[Any]:
    """An independent NumPy copy of `x`."""
    if type(x) is not duarray:
        return numpy.array(x)
    if x._is_numeric and x._layout.size and not x._layout.dense:
        tape.compute([x._buffer])
        if x._buffer.state is SyncState.DEVICE:
            x = x.copy("K")  # packed on the device, so that the gaps stay there
    real = host_access.values(x)
    # Touching fresh pages is most of the cost of a large copy, and threads can share that.
    return copy_on_host(real, numpy.empty_like(real)) if x._is_numeric else real.copy("K")


def synchronize() -> None:
    """Compute every live pending value, and wait for all devices."""
    tape.flush_all()
    for place in devices.started():
        place.backend.synchronize(place.index)
        if place.held:
            with tape.lock:
                streams.let_go(place)
    faults.unchecked_kernels.clear()
    _events.release_warnings()  # of work that was still queued


def sync_state(array: duarray) -> SyncState:
    """Which copies hold the array's contents, after finishing the pending work on it."""
    if not array._is_numeric:
        return HOST
    buffer = array._buffer
    with tape.lock:
        tape.compute([buffer])
        if type(buffer.hook) is pinning.Pinned:
            buffer.hook.land(buffer)
        return buffer.state
