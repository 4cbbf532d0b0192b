"""Gives a forked child the values of buffers that are pinned, or shared on a device."""

from __future__ import annotations

import numpy
from numpy.typing import NDArray

from duarray._intent import READ
from duarray._memory import devices
from duarray._memory.buffer import HOST, Buffer, hooked

_for_child: list[tuple[Buffer, NDArray[numpy.uint8]]] = []


def copy_for_child() -> None:
    """A child gets neither page-locked memory nor the device, so it needs plain copies."""
    for buffer in list(hooked):
        place = buffer.hook and buffer.hook.place
        if place and not place.is_lost:
            _for_child.append((buffer, buffer.acquire(None, READ).copy()))


def use_copies() -> None:
    for buffer, values in _for_child:
        devices.inherited.append((buffer.hook, buffer.host, buffer.copy))
        if buffer.aliases:
            vars(buffer)["aliases"].discard(buffer.hook)
        buffer.hook = buffer.copy = None
        buffer.host, buffer.state = values, HOST
    drop_copies()


def drop_copies() -> None:
    _for_child.clear()
