"""What Python asks of the tape, which is in the core."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray._intent import DEVICE, READ, Intent
from duarray._layout import Layout
from duarray._memory.buffer import after_last_write
from duarray._native.core import Buffer, compute, flush_all, lock, release

__all__ = ["await_value", "compute", "flush_all", "host_view", "lock", "release"]


def await_value(buffer: Buffer, call_operands: Sequence[Buffer] = ()) -> None:
    """Let the device finish the buffer while the lock is free, so that other threads can work."""
    with lock:
        compute((buffer,), call_operands)
        copy = buffer.copy
        if copy is None or buffer.state is not DEVICE:
            return
        with after_last_write(copy):
            written = copy.place.queue.mark()
    written.wait()


def host_view(buffer: Buffer, layout: Layout, intent: Intent) -> NDArray[Any]:
    """A real array over the host copy, for use under `lock` and within the caller's statement."""
    if not layout.size:
        return numpy.ndarray(layout.shape, layout.dtype, strides=layout.strides)
    if intent is READ:
        compute((buffer,))
    else:
        release(buffer)
    return layout.over(buffer.acquire(None, intent))
