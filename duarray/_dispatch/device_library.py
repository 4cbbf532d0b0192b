"""Calls a backend's library routine on our arrays, when a device is the right place for it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from duarray._array.array import duarray, managed
from duarray._dispatch.registry import OnHost
from duarray._intent import READ
from duarray._memory.devices import Accelerator, Device
from duarray._native.core import Claim, should_defer
from duarray._recording import operands
from duarray._tape import library, record, tape
from duarray._tape.library import View


def call(name: str, args: Sequence[Any], work: int = 0, /, **options: Any) -> Any:
    """Run NumPy's function `name` on a device, or raise `OnHost`. A scalar result is a 0-d array.

    `work` is what it costs the host, in cheap operations; the default is one for each element.
    """
    arrays = [value for value in (*args, *options.values()) if type(value) is duarray]
    place, device, views = _placed(name, arrays, work)
    keywords = {key: views.get(id(value), value) for key, value in options.items()}
    result = library.call(place, device, name, [*map(views.get, map(id, args), args)], keywords)
    if isinstance(result, View):
        return managed(*result)
    return tuple([managed(*view) for view in result])


def settle(name: str, arrays: Sequence[duarray], work: int) -> None:
    """For work of several steps: move its operands to a device now, or raise `OnHost`."""
    place, _, views = _placed(name, arrays, work)
    buffers = [view.buffer for view in views.values()]
    # Where they do not fit, each step finds its own place.
    with tape.lock, Claim(buffers), contextlib.suppress(MemoryError):
        for buffer in buffers:
            if not buffer.is_shared():
                buffer.acquire(place, READ, buffers)


def _placed(
    name: str, arrays: Sequence[duarray], work: int
) -> tuple[Accelerator, Device, dict[int, View]]:
    buffers = operands.buffers_of(arrays)
    device = operands.common_device(buffers)
    sizes = [array.size for array in arrays]
    size = max(work, *sizes)
    if 0 in sizes or not should_defer(size, device, buffers):
        raise OnHost
    if not record.is_deferrable() or not library.may_offload(device, size):
        raise OnHost
    views = {id(array): operands.as_view(array) for array in arrays}
    place = library.choose_place(name, list(views.values()), device, size)
    if place is None:
        raise OnHost
    return place, device, views


def offload_device(size: int, values: Sequence[Any], target: Any = None) -> Device:
    """The device for work over `size` elements, or `OnHost` if no accelerator could take it.

    For work that NumPy does better than a kernel on the host would.
    """
    device = operands.common_device(operands.buffers_of([*values, target]))
    if not operands.is_deferred(size, device, values, target):
        raise OnHost
    if not library.may_offload(device, size):
        raise OnHost
    return device


def write(name: str, target: duarray, args: Sequence[Any], work: int, /) -> None:
    """Run a routine that changes `target`, its first argument, on a device, or raise `OnHost`.

    The target must be on the tape, in a buffer that no other argument uses.
    """
    device = operands.common_device(operands.buffers_of([target, *args]))
    given = [operands.as_view(value) if type(value) is duarray else value for value in args]
    views = [View(target._buffer, target._layout), *[v for v in given if type(v) is View]]
    place = library.choose_place(name, views, device, work)
    if place is None:
        raise OnHost
    library.call(place, device, name, [views[0], *given], {}, written=[target._buffer])
