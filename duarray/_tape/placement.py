"""Where `auto` work runs. The rules count elements and ops, never seconds or cache hits.

Work is measured in cheap operations on one element, which take the host about as long as moving
one byte to a device and back.
"""

from __future__ import annotations

from collections.abc import Sequence

from duarray._intent import DEVICE, UNINITIALIZED
from duarray._memory.devices import AUTO, Accelerator, Device
from duarray._native.core import Buffer
from duarray._native.core import the_tape as tape
from duarray._settings import settings


def choose(
    device: Device, inputs: Sequence[Buffer], size: int, work: int
) -> tuple[Accelerator | None, float]:
    """Where to run work that reads `inputs`, and the host work that its buffers then carry."""
    large = size >= settings.min_size
    if large:
        tape.small_streak = 0
    if device is not AUTO:
        return device.accelerator, 0
    target = tape.target
    if target is None:
        tape.host_work += work if large else 0
        return None, 0
    only_there = there = here = 0
    host_work = 0.0
    for buffer in inputs:
        copy = buffer.copy
        if copy is not None and copy.place is target:
            there += buffer.nbytes
            if not large and buffer.state is DEVICE:
                only_there += buffer.nbytes
        elif buffer.state is not UNINITIALIZED:
            here += buffer.nbytes
            host_work = max(host_work, buffer.host_work)
    if not large:
        return target if only_there and 8 * only_there >= here else None, 0
    if 4 * there < here:
        host_work += work
        tape.host_work += work
        if host_work < here or tape.host_work < target.backend.compile_cost:
            return None, host_work
    return target, 0
