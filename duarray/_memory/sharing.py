"""Host memory that real NumPy arrays can also reach: lent to them, or borrowed from them."""

from __future__ import annotations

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


def distrust_device_copy(buffer: Buffer) -> None:
    """Drop a shared buffer's device copy: a write through an alias would not reach it."""
    if buffer.copy is None or not buffer.is_shared():
        return
    if not (buffer.writing_leases or buffer.is_borrowed or buffer.is_addressed):
        return
    buffer.evict()
    buffer.repeated_uploads += 1
    if buffer.repeated_uploads == UPLOADS_BEFORE_WARNING and (line := buffer.shared_at):
        _events.warn_later(
            f"{buffer.nbytes} bytes are uploaded again at every use, because a real NumPy array "
            f"shares them since {line[0]}:{line[1]}. Take a copy with array(x), or "
            "delete the NumPy array."
        )
