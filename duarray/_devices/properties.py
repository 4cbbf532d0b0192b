"""Questions about devices, and control of their memory."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from duarray._devices import transfers
from duarray._memory import devices, streams
from duarray._memory.buffer import evict_one
from duarray._memory.devices import Accelerator
from duarray._settings import parse_memory
from duarray._tape import tape
from duarray.backend import BackendUnavailableError, DeviceInfo


class MemoryInfo(NamedTuple):
    """One device's memory, in bytes."""

    used: int  # by our arrays; this is what the limit bounds
    cached: int  # kept by the pool for reuse
    limit: int | None
    free: int  # held by no program
    total: int


def device_count() -> int:
    """How many NVIDIA GPUs can be used."""
    try:
        return len(devices.accelerators("cupy"))
    except BackendUnavailableError:
        return 0


def is_available() -> bool:
    """Whether an NVIDIA GPU can be used. `python -m duarray --info` says why not."""
    return device_count() > 0


def current_device() -> int:
    """The number of the GPU that `with duarray.device(...)` has chosen, or else 0."""
    gpus, place = devices.accelerators("cupy"), devices.current_device.get().accelerator
    return gpus.index(place) if place in gpus else 0


def _place(device: str | int | None) -> Accelerator:
    place = transfers.chosen_place(device)
    if place is not None:
        return place
    if device is not None:
        raise ValueError(f"{device!r} is the host. Name a device such as 'cuda:0' or 'sim:0'.")
    return devices.accelerators("cupy")[0]  # raises, with the cause


def get_device_properties(device: str | int | None = None) -> DeviceInfo:
    """Its name, memory, multiprocessors, warp size and compute capability."""
    return _place(device).info


def memory_info(device: str | int | None = None) -> MemoryInfo:
    """How the device's memory is used, once the pending work has been started."""
    place = _place(device)
    with tape.lock:
        tape.flush_all()
        streams.let_go(place)
        total, found = place.info.total_memory, place.backend.spare_memory(place.index)
        free, cached = found or (total - place.used, 0)
        return MemoryInfo(place.used, cached, place.limit, free, total)


def set_memory_limit(limit: int | str | None, device: str | int | None = None) -> None:
    """Bound our use of a device: bytes, a size such as "2GiB" or "50%", or None for no bound.

    Arrays move to the host, least recently used first, until the rest fit.
    """
    if isinstance(limit, bool) or not isinstance(limit, (numbers.Real, str, type(None))):
        raise TypeError(f"a memory limit is a number, a string or None, not {limit!r}")
    try:
        size = None if limit is None else parse_memory(str(limit).strip().lower())
    except (ValueError, KeyError):
        raise ValueError(
            f"{limit!r} is not a memory limit. Use a size such as 1e9, '500MB', '2GiB' or '50%', "
            "or None."
        ) from None
    place = _place(device)
    with tape.lock:
        place.limit = None if size is None else size.of(place.info.total_memory)
        if place.limit is not None:
            while place.used > place.limit and evict_one(place, ()):
                pass
            place.backend.release_cache(place.index)


def empty_cache() -> None:
    """Give the memory that no array is using back to the driver. Starts no device."""
    transfers.synchronize()
    with tape.lock:
        for place in devices.started():
            place.backend.release_cache(place.index)


def set_allocator(allocator: Callable[[int], Any] | None = None) -> None:
    """Take GPU memory from `allocator(nbytes)`, which gives a `cupy.cuda.MemoryPointer`.

    None goes back to CuPy's own. Arrays that exist keep their memory.
    """
    if allocator is not None and not callable(allocator):
        raise TypeError(f"an allocator is a function of a size in bytes, not {allocator!r}")
    if allocator is not None or is_available():
        with tape.lock:
            tape.flush_all()
            devices.accelerators("cupy")[0].backend.set_allocator(allocator)
