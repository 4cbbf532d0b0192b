"""A device that has failed: which kernels may have caused it, and which values went with it."""

from __future__ import annotations

from collections import deque
from collections.abc import Container
from typing import Any, final

from duarray import _events
from duarray._intent import DEVICE, HOST, OVERWRITE, Intent
from duarray._memory import devices
from duarray._memory.buffer import AccessHook, hooked
from duarray._memory.devices import Accelerator
from duarray._native.core import Buffer
from duarray._settings import settings
from duarray.backend import Backend, DeviceLostError

MAX_UNCHECKED = 16

unchecked_kernels: deque[tuple[str, _events.Line]] = deque(maxlen=MAX_UNCHECKED)
"""Kernels launched since the devices were last known to be sound, oldest first."""


def note_launch(name: str, line: _events.Line | None = None) -> None:
    """Note a kernel that could fault, just before it is launched."""
    entry = name, line or _events.user_line()
    if entry in unchecked_kernels:
        unchecked_kernels.remove(entry)
    unchecked_kernels.append(entry)


@final
class Lost(AccessHook):
    """Refuses every use of a buffer until all of it is overwritten."""

    def __init__(self, place: Accelerator | None, message: str) -> None:
        self.place, self.message = place, message

    def intercept(
        self, buffer: Buffer, place: Accelerator | None, intent: Intent, keep: Container[Any]
    ) -> None:
        if intent is not OVERWRITE:
            self.read(buffer, 0, None)
        buffer.hook = None

    def read(self, buffer: Buffer, offset: int, into: Any) -> bool:
        raise DeviceLostError(f"This array's values were lost with their device. {self.message}")

    def replace(self, buffer: Buffer, place: Accelerator | None, memory: Any) -> bool:
        buffer.hook = None
        return False

    def claim(self, buffer: Buffer) -> None:
        buffer.state, buffer.hook, buffer.is_anchored = DEVICE, self, False
        buffer.host = buffer.copy = buffer.finding = None


def lose(backend: Backend, cause: str) -> DeviceLostError:
    """Go on without a backend whose devices can do no more. Gives the error to raise."""
    message = f"The {backend.kind} device failed, and this process cannot use it again: {cause}."
    if unchecked_kernels:
        listed = "".join([f"\n  {name} at {line[0]}:{line[1]}" for name, line in unchecked_kernels])
        message += f" Kernels that may have caused it, the latest last:{listed}\n"
    if not settings.debug:
        message += " " * (not unchecked_kernels) + (
            "Such errors are reported late. Set DUARRAY_DEBUG=1 to wait after every kernel and "
            "find the one at fault."
        )
    for place in devices.retire(backend, message):
        lost, place.is_lost = Lost(place, message), True
        place.held.clear()
        residents = [reference() for reference in list(place.residents.values())]
        for buffer in (*residents, *[b for b in hooked if b.hook and b.hook.place is place]):
            if buffer is not None and (buffer.copy is None or buffer.copy.place is place):
                if buffer.state is DEVICE:
                    lost.claim(buffer)
                elif buffer.copy is not None:
                    buffer.state, buffer.copy = HOST, None
    return DeviceLostError(message)


def _wait_for_kernel(event: _events.Event) -> None:
    if event.kind == "kernel":
        if not unchecked_kernels:
            note_launch(event.name, event.line)
        for place in devices.started():
            place.backend.synchronize(place.index)
        unchecked_kernels.clear()


devices.on_loss.append(lose)
if settings.debug:
    _events.listeners.append(_wait_for_kernel)
