"""Host memory that real NumPy arrays can also reach: lent to them, or borrowed from them."""

from __future__ import annotations

import gc
import sys
from typing import Any, final

import numpy
from numpy.typing import NDArray

from duarray import _events
from duarray import _layout as layouts
from duarray._intent import READ, WRITE
from duarray._layout import Layout, RawMemory, address_of
from duarray._memory.buffer import HOST, Buffer, new_buffer
from duarray._memory.devices import Device

UPLOADS_BEFORE_WARNING = 3
WARNING_BYTES = 1 << 20
_WRITEABLE = 0x400


@final
class Lease(RawMemory):
    """The base of every exported array. It dies with the last of them and their views."""

    def __init__(self, buffer: Buffer, writeable: bool) -> None:
        self.buffer, self.alias = buffer, Alias(writeable)
        # Marked before the download, so that no other thread starts a device write in between.
        self.aliases: set[object] = vars(buffer).setdefault("aliases", set())
        self.aliases.add(self.alias)
        self.host = buffer.acquire(None, WRITE if writeable else READ)
        super().__init__(address_of(self.host), buffer.nbytes, writeable)

    def __del__(self) -> None:
        self.aliases.discard(self.alias)


class Alias:
    """One outside holder of a buffer's host copy."""

    def __init__(self, writeable: bool) -> None:
        self.writeable = writeable
        self.line = _events.user_line() if writeable else None
        self.uploads = 0


@final
class Loan(Alias):
    """A real array whose memory a buffer uses. This holds our only reference to it."""

    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(writeable=True)
        self.array = array

    def is_ours_alone(self) -> bool:
        link: Any = self.array
        while type(link) is numpy.ndarray and sys.getrefcount(link) == _SOLE_REFERENCE:
            if link.base is None:
                return bool(link.flags.owndata)
            link = link.base
        return False


def _count_sole_reference() -> int:
    """What `is_ours_alone` sees for an unshared link: interpreters differ in what they count."""
    holder = [numpy.empty(0)]
    link = holder[0]
    return sys.getrefcount(link)


_SOLE_REFERENCE = _count_sole_reference()


class Span(RawMemory):
    """The bytes that a real array touches. `offset` is where its first element lies in them."""

    def __init__(self, array: NDArray[Any]) -> None:
        start = address_of(array)
        low, high = layouts.span(array.shape, array.strides, array.itemsize, start)
        super().__init__(low, high - low, array.flags.writeable)
        self.base, self.offset = array, start - low


class _Borrowed(RawMemory):
    def __init__(self, address: int, nbytes: int, loan: Loan) -> None:
        super().__init__(address, nbytes)
        self.loan = loan


def export(buffer: Buffer, layout: Layout, *, writeable: bool) -> NDArray[Any]:
    """A real array over the host copy. The caller has finished the buffer's pending work."""
    return layout.over(numpy.asarray(Lease(buffer, writeable and layout.writeable)))


def lease_under(array: NDArray[Any]) -> Lease | None:
    """The lease that `array` is a view of, if it is one."""
    link: Any = array.base
    while type(link) in (numpy.ndarray, memoryview, Span):
        link = _exporter(link) if type(link) is memoryview else link.base
    return link if type(link) is Lease else None


class _Exporting:
    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(b"")


_BUFFER_WRAPPER = type(memoryview(_Exporting()).obj) if sys.version_info >= (3, 12) else None


def _exporter(view: memoryview) -> Any:
    """Python hides what a `__buffer__` method returned in a wrapper that has no attributes."""
    if type(view.obj) is not _BUFFER_WRAPPER:
        return view.obj
    return next((held for held in gc.get_referents(view.obj) if type(held) is memoryview), None)


def layout_within(array: NDArray[Any], address: int, capacity: int) -> Layout:
    offset = address_of(array) - address
    writeable = bool(array.flags.num & _WRITEABLE)  # asking by name warns for broadcast_arrays
    return layouts.make(array.dtype, array.shape, array.strides, offset, capacity, writeable)


def borrow(array: NDArray[Any], device: Device) -> tuple[Buffer, Layout]:
    """A buffer over the memory of a real array, and that array's layout in it."""
    start = address_of(array)
    low, high = layouts.span(array.shape, array.strides, array.itemsize, start)
    buffer, loan = new_buffer(high - low, device), Loan(array)
    buffer.host = numpy.asarray(_Borrowed(low, high - low, loan))
    buffer.state, buffer.aliases = HOST, {loan}
    return buffer, layout_within(array, low, high - low)


def own(array: NDArray[Any], device: Device) -> tuple[Buffer, Layout]:
    """Like `borrow`, for an array that nobody else will use."""
    buffer, layout = borrow(array, device)
    del buffer.aliases
    return buffer, layout


def lender(buffer: Buffer) -> NDArray[Any] | None:
    """The real array whose memory the buffer's host copy is."""
    base: Any = None if buffer.host is None else buffer.host.base
    return base.loan.array if type(base) is _Borrowed else None


def is_shared(buffer: Buffer) -> bool:
    """Whether outside code can still reach the host copy. Adopts memory that it no longer can."""
    aliases = buffer.aliases
    if not aliases:
        return False
    assert isinstance(aliases, set)
    for alias in tuple(aliases):
        if type(alias) is Loan and alias.is_ours_alone():
            aliases.discard(alias)
    return len(aliases) > (buffer.hook in aliases)


def is_exposed(buffer: Buffer) -> bool:
    """Whether outside code can still reach either copy."""
    return is_shared(buffer) or (buffer.hook is not None and buffer.hook.is_fixed(buffer))


def distrust_device_copy(buffer: Buffer) -> None:
    """Drop a shared buffer's device copy: a write through an alias would not reach it."""
    writers = [a for a in tuple(buffer.aliases) if isinstance(a, Alias) and a.writeable]
    if not writers or buffer.copy is None:
        return
    buffer.evict()
    alias = writers[0]
    alias.uploads += 1
    if alias.uploads == UPLOADS_BEFORE_WARNING and buffer.nbytes >= WARNING_BYTES and alias.line:
        _events.warn_later(
            f"{buffer.nbytes} bytes are uploaded again at every use, because a real NumPy array "
            f"shares them since {alias.line[0]}:{alias.line[1]}. Take a copy with array(x), or "
            "delete the NumPy array."
        )
