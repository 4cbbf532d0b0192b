"""Arrays over memory that is shared with other libraries. CuPy speaks the protocols for us."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import cupy
from cupy.cuda import runtime

from duarray.backend import DeviceArray

ALIGNMENT = 32  # kernels load whole packs, which then never leave the lender's allocation


def pointer(address: int, nbytes: int, owner: object, device: int) -> Any:
    """Memory that CuPy never frees. It keeps `owner` alive."""
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, nbytes, owner, device), 0)


class Lent:
    """Offers a CuPy array in order with the default stream, whichever is current in CuPy."""

    def __init__(self, device: int, array: DeviceArray, owner: object) -> None:
        memory = array.memory
        if memory.ptr:
            room = memory.mem.ptr + memory.mem.size - memory.ptr
            memory = pointer(memory.ptr, room, (memory, owner), device) + array.offset
        self._device = cupy.cuda.Device(device)
        self._array = cupy.ndarray(array.shape, array.dtype, memory, array.strides)

    def __dlpack__(self, **options: Any) -> Any:
        if options.get("max_version") is None:
            options.pop("max_version", None)
        with self._device, cupy.cuda.Stream.null:
            return self._array.__dlpack__(**options)

    @property
    def __cuda_array_interface__(self) -> Any:
        with self._device, cupy.cuda.Stream.null:
            return self._array.__cuda_array_interface__


class _Loan:
    """The lender may reuse its memory on any stream as soon as we drop it, so we wait first."""

    def __init__(self, source: Any, view: Any) -> None:
        self._held, self._device, self._process = (source, view), view.device, os.getpid()

    def __del__(self) -> None:
        with contextlib.suppress(Exception):  # the context or the interpreter may be gone
            if os.getpid() == self._process:
                with self._device:
                    runtime.deviceSynchronize()


def borrow(source: Any) -> tuple[int, DeviceArray, bool]:
    view, writeable = _view_of(source), True
    with contextlib.suppress(Exception):  # DLPack's own flag is one that few libraries set
        writeable = not source.__cuda_array_interface__["data"][1]
    device, address, itemsize = view.device.id, view.data.ptr, view.dtype.itemsize
    if not view.size:
        return device, DeviceArray(None, view.dtype, view.shape, view.strides), writeable
    reaches = [stride * (n - 1) for n, stride in zip(view.shape, view.strides, strict=True)]
    if view.dtype.char not in "?bBhHiIlLqQefdFD":
        raise BufferError(f"A GPU array of dtype {view.dtype} cannot be shared: NumPy has no such.")
    if any(number % itemsize for number in (address, *view.strides)):
        raise BufferError("A GPU array that is not aligned to its elements cannot be shared.")
    start = (address + sum(min(reach, 0) for reach in reaches)) // ALIGNMENT * ALIGNMENT
    end = address + sum(max(reach, 0) for reach in reaches) + itemsize
    memory = pointer(start, end - start, _Loan(source, view), device)
    array = DeviceArray(memory, view.dtype, view.shape, view.strides, address - start)
    return device, array, writeable


def _view_of(source: Any) -> Any:
    """A CuPy array over the same memory, whose values are ready for the default stream."""
    if not hasattr(type(source), "__dlpack_device__"):
        return cupy.asarray(source)  # waits for the stream that the interface names
    with cupy.cuda.Device(source.__dlpack_device__()[1]):
        if isinstance(source, cupy.ndarray):  # its pending work is on CuPy's current stream
            cupy.cuda.Stream.null.wait_event(cupy.cuda.get_current_stream().record())
            return source
        with cupy.cuda.Stream.null:
            return cupy.from_dlpack(source)
