"""Small parts of large arrays that are already on the host, as a Python loop over rows meets them.

These go straight to NumPy through a window: a real view that holds no lease, and so must never
outlive the statement that asked for it.
"""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from duarray._array.array import MIN_SIZE, PLAIN_DEVICE, duarray
from duarray._intent import WRITE
from duarray._memory.buffer import HOST, SYNCED
from duarray._tape import tape


def window(array: duarray, writing: bool = False) -> NDArray[Any] | None:
    """A managed array as a real one, unless that would take a flush or a transfer.

    To write through it, hold the tape's lock from before this call.
    """
    buffer, layout = array._buffer, array._layout
    if tape.is_pending(buffer, readers_too=writing):
        return None  # asked first: another thread's flush may take the pending value to a device
    if buffer.state is not HOST and (writing or buffer.state is not SYNCED):
        return None
    if writing and (buffer.finding or buffer.hook):
        buffer.acquire(None, WRITE)
    tape.observations[0] += 1  # what is done through a window cannot be replayed
    known = getattr(array, "_window", None)
    if known is not None and known[0] is buffer.host and known[1] is layout:
        return known[2]  # type: ignore[no-any-return]
    assert buffer.host is not None
    real = layout.over(buffer.host)
    if not layout.writeable:
        real.flags.writeable = False
    array._window = buffer.host, layout, real
    return real


def small(array: duarray) -> NDArray[Any] | None:
    """What `_small` would be if the array were plain, for reading."""
    if array._plain is not None:
        return array._small
    layout = array._layout
    if layout.size >= MIN_SIZE or not layout.shape or array._buffer.device is not PLAIN_DEVICE:
        return None
    return window(array)
