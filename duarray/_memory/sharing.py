"""Host memory that real NumPy arrays can also reach: lent to them, or borrowed from them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from duarray import _events
from duarray._native.core import Buffer

UPLOADS_BEFORE_WARNING = 3


def lender(buffer: Buffer) -> NDArray[Any] | None:
    """The real array whose memory the buffer's host copy is."""
    return None if buffer.block is None else buffer.block.lender


def is_exposed(buffer: Buffer) -> bool:
    """Whether outside code can still reach either copy."""
    return buffer.is_shared() or (buffer.hook is not None and buffer.hook.is_fixed(buffer))


def open_to_writes(buffers: Iterable[Buffer]) -> list[Buffer]:
    """Those that an alias may change. Ask before an upload: it may write and die meanwhile."""
    return [
        buffer
        for buffer in buffers
        if buffer.is_shared()
        and (buffer.writing_leases or buffer.is_borrowed or buffer.is_addressed)
    ]


def distrust_device_copy(buffer: Buffer) -> None:
    """Drop the device copy of one that was open to writes, which would not have reached it."""
    if buffer.copy is None:
        return
    buffer.evict()
    buffer.repeated_uploads += 1
    if buffer.repeated_uploads == UPLOADS_BEFORE_WARNING and (line := buffer.shared_at):
        _events.warn_later(
            f"{buffer.nbytes} bytes are uploaded again at every use, because a real NumPy array "
            f"shares them since {line[0]}:{line[1]}. Take a copy with array(x), or "
            "delete the NumPy array."
        )
