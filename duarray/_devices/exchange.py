"""DLPack and `__cuda_array_interface__`: GPU memory shared with other libraries, in both ways."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.typing import NDArray

from duarray._array.array import duarray, export, managed, wrap
from duarray._devices import capsules, copies, properties, transfers
from duarray._layout import is_numeric
from duarray._memory import anchors, devices
from duarray._memory.devices import Accelerator
from duarray._native.core import Claim
from duarray._tape import tape
from duarray.backend import DeviceArray

DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_MANAGED = 1, 2, 13
LEGACY_STREAM = 1  # in both protocols; it waits for all of our streams


def shared_on_host(array: duarray) -> NDArray[Any]:
    """A real array over the same memory, for outside code to keep."""
    if array._is_numeric and array._buffer.hook is not None:
        with tape.lock:
            if anchors.is_anchored(array._buffer):
                raise BufferError(
                    f"This array shares its memory on {array.device} with another library, so "
                    "NumPy cannot share it too. Take a copy with duarray.asnumpy(x)."
                )
    return export(array, writeable=True)


def _gpu_of(array: duarray) -> Accelerator | None:
    place = array.device.accelerator
    return place if place is not None and place.backend.kind == "cuda" else None


def lend(array: duarray, place: Accelerator, *, wait_at_end: bool = False) -> Any:
    """The backend's own kind of array over the same memory, which stays put while that lives."""
    buffer, layout = array._buffer, array._layout
    if not layout.size:
        nothing = place.backend.allocate(place.index, 0)
        empty = DeviceArray(nothing, layout.dtype, layout.shape, layout.strides)
        return place.backend.lend(place.index, empty, None)
    with tape.lock, Claim([buffer]):
        tape.release(buffer)
        if buffer.is_shared():
            raise BufferError(
                "A NumPy array shares this array's memory on the host, so it cannot be shared on "
                f"{place.name} too. Delete the NumPy array, or pass x.copy()."
            )
        lease = anchors.DeviceLease(buffer, place, wait_at_end=wait_at_end)
        view = DeviceArray(lease.memory, layout.dtype, layout.shape, layout.strides, layout.offset)
        return place.backend.lend(place.index, view, lease)


def dlpack_device(self: duarray) -> tuple[int, int]:
    place = _gpu_of(self)
    return (DLPACK_CPU, 0) if place is None else (DLPACK_CUDA, place.index)


def dlpack(
    self: duarray,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    own = dlpack_device(self)
    kind, index = own if dl_device is None else dl_device
    moves = (kind, index) != own
    if kind not in (DLPACK_CPU, DLPACK_CUDA) or (moves and copy is False):
        raise BufferError(f"This array is on {self.device}, not on DLPack's {dl_device}.")
    if kind == DLPACK_CPU:
        real: Any = transfers.asnumpy(self) if moves else shared_on_host(self)
        if not moves:
            return real.__dlpack__(stream=stream, max_version=max_version, copy=copy)
        capsule = real.__dlpack__(stream=stream, max_version=max_version)
        capsules.mark_as_copy(capsule)
        return capsule
    if not is_numeric(self.dtype):
        raise BufferError(f"DLPack cannot describe dtype {self.dtype} on a GPU.")
    if not self.flags.writeable and copy is False:
        raise BufferError("A read-only array cannot be shared on a GPU: the flag would be lost.")
    device = transfers.device(index)
    if is_copy := moves or copy or not self.flags.writeable:
        self = copies.copied(self, device)
    assert device.accelerator is not None
    lent = lend(self, device.accelerator, wait_at_end=stream not in (None, LEGACY_STREAM))
    capsule = lent.__dlpack__(stream=stream, max_version=max_version)
    if is_copy:
        capsules.mark_as_copy(capsule)
    if min(self.strides, default=0) < 0:  # CuPy divides them as unsigned numbers
        capsules.set_strides(capsule, [stride // self.itemsize for stride in self.strides])
    return capsule


def cuda_array_interface(self: duarray) -> dict[str, Any]:
    """Nobody says when they are done with this address, so it holds for the array's life."""
    place = _gpu_of(self)
    if place is None:
        raise AttributeError(
            f"An array on {self.device} has no __cuda_array_interface__. Use x.cuda()."
        )
    lent = lend(self, place)
    if self.size:
        assert type(self._buffer.hook) is anchors.Anchor
        self._buffer.hook.holders.add(None)
    place.backend.synchronize(place.index)  # PyTorch does not read the stream
    described = lent.__cuda_array_interface__
    return {**described, "data": (described["data"][0], not self.flags.writeable)}


def _is_on_gpu(source: Any) -> bool:
    try:
        if hasattr(type(source), "__dlpack_device__"):
            return source.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)
        return isinstance(source.__cuda_array_interface__, dict)
    except Exception:  # libraries refuse in many ways what they can still give to NumPy
        return False


def borrowed(source: Any) -> Any:
    """Our array over the memory of another library's GPU array. Anything else is left to NumPy."""
    if not _is_on_gpu(source) or not properties.is_available():
        return source
    backend = devices.accelerators("cupy")[0].backend
    with tape.lock:
        index, array, writeable = backend.borrow(source)
        device = transfers.device(index)
        if not all(array.shape):
            return wrap(numpy.empty(array.shape, array.dtype), device)
        return managed(*anchors.borrow(device, array, writeable=writeable))
