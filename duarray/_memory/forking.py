"""Gives a forked child the values that are on a device or in pinned memory: it gets neither."""

from __future__ import annotations

import os

import numpy
from numpy.typing import NDArray

from duarray._intent import HOST, READ
from duarray._memory import devices
from duarray._memory.buffer import hooked
from duarray._native.core import Buffer, flush_all, lock

_for_child: list[tuple[Buffer, NDArray[numpy.uint8]]] = []


def _before() -> None:
    lock.acquire()
    if devices.started():
        flush_all()
    for place in devices.started():
        for reference in list(place.residents.values()):
            if (buffer := reference()) is not None:
                buffer.acquire(None, READ)
    for buffer in list(hooked):
        own = buffer.hook and buffer.hook.place
        if own and not own.is_lost:
            _for_child.append((buffer, buffer.acquire(None, READ).copy()))


def _in_parent() -> None:
    _for_child.clear()
    lock.release()


def _in_child() -> None:
    for buffer, values in _for_child:
        devices.inherited.append((buffer.hook, buffer.host, buffer.copy))
        buffer.hook = buffer.copy = None
        buffer.host, buffer.state, buffer.is_anchored = values, HOST, False
    if devices.started():
        devices.abandon_after_fork()
    _in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
