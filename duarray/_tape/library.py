"""Runs a backend's library routine, such as a matrix product or a sort, on finished values."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from duarray import _events
from duarray import _layout as layouts
from duarray._intent import READ, WRITE
from duarray._layout import Layout
from duarray._memory import sharing, streams
from duarray._memory.buffer import evict_one, making_room, reserve
from duarray._memory.devices import AUTO, Accelerator, Device, offload_target
from duarray._native.core import (
    Account,
    Buffer,
    Cache,
    Claim,
    DeviceCopy,
    is_host_only,
    mind_memory,
)
from duarray._planner.estimates import FLOPS_PER_CHEAP_OP
from duarray._tape import placement, tape
from duarray.backend import DeclinedError, DeviceArray


class View(NamedTuple):
    buffer: Buffer
    layout: Layout


_accounts = Cache("routines", 1024)


def account_of(name: str) -> Account:
    found: Account = _accounts.get(name) or _accounts.put(name, Account())
    return found


def may_offload(device: Device, size: int) -> bool:
    """False where the work is sure to run on the host, so that nothing need be prepared for it."""
    if device is not AUTO:
        return device.accelerator is not None
    if offload_target(start=False) is not None:
        return True
    placement.choose(device, (), size, size)  # counts the work
    return not is_host_only(device)


def choose_place(name: str, views: Sequence[View], device: Device, work: int) -> Accelerator | None:
    """Finish the operands, and say where a routine on them should run."""
    buffers = list(dict.fromkeys([view.buffer for view in views]))
    is_dense_algebra = name == "matmul" or name.startswith("linalg.")
    is_wide = name != "matmul" or any(view.layout.dtype.char in "dD" for view in views)
    share = FLOPS_PER_CHEAP_OP / 2 * (is_dense_algebra and is_wide)
    with tape.lock:
        tape.compute(buffers)
        return placement.choose(device, buffers, work, work, account_of(name), share)


def call(
    place: Accelerator,
    device: Device,
    name: str,
    args: Sequence[Any],
    options: Mapping[str, Any],
    written: Sequence[Buffer] = (),
    label: str = "",
) -> list[View] | View:
    """Call the routine with a `DeviceArray` for each `View`. May raise `DeclinedError`.

    `written` are the arguments' buffers that the routine changes. A shared one is declined.
    `label` is its name in a profile.
    """
    buffers = [item.buffer for item in (*args, *options.values()) if type(item) is View]

    def on_device(item: Any) -> Any:
        if type(item) is not View:
            return item
        intent = WRITE if item.buffer in written else READ
        layout, memory = item.layout, item.buffer.acquire(place, intent, buffers)
        return DeviceArray(memory, layout.dtype, layout.shape, layout.strides, layout.offset)

    def attempt() -> Any:
        keywords = {key: on_device(item) for key, item in options.items()}
        given = [*map(on_device, args)]
        if place.limit is None and not _events.listeners:
            return place.backend.call(place.index, name, given, keywords)
        with _events.timed("kernel", 1, label or name, place):
            if place.limit is None:
                return place.backend.call(place.index, name, given, keywords)
            room = functools.partial(reserve, place, keep=buffers)
            return place.backend.call_within_limit(place.index, name, given, keywords, room)

    def run() -> tuple[list[View], bool]:
        try:
            result = making_room(place, buffers, attempt)
        except MemoryError as error:
            raise DeclinedError(str(error)) from error
        single = type(result) is DeviceArray
        return [_adopt(place, device, part) for part in ([result] if single else result)], single

    with tape.lock, Claim(buffers):
        tape.compute(buffers)
        for buffer in written:
            tape.release(buffer)
        shared = sharing.open_to_writes(buffers)
        if any(buffer in written for buffer in shared):
            raise DeclinedError("another thread is writing to the same array on the host")
        try:
            if streams.current.get():
                with streams.ordered(place, used := buffers[:], written):
                    views, single = run()
                    used += [view.buffer for view in views]
            else:
                views, single = run()
        finally:
            for buffer in shared:
                sharing.distrust_device_copy(buffer)
        while place.limit is not None and place.used > place.limit and evict_one(place, ()):
            pass
    account = account_of(name)
    for buffer in (*written, *[view.buffer for view in views]):
        buffer.maker = account
    _events.release_warnings()
    mind_memory()
    return views[0] if single else views


def _adopt(place: Accelerator, device: Device, array: DeviceArray) -> View:
    nbytes = layouts.span(array.shape, array.strides, array.dtype.itemsize, array.offset)[1]
    buffer = Buffer(nbytes, device)
    buffer.replace(place, DeviceCopy(place, array.memory, nbytes))
    return View(buffer, layouts.make(array.dtype, array.shape, array.strides, array.offset, nbytes))
