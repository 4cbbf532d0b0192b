"""Appends work to the tape, under the floating-point error state of the line that wrote it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, final

import numpy

from duarray import _events
from duarray._layout import Layout
from duarray._memory import anchors, sharing, streams
from duarray._memory.buffer import DEVICE, UNINITIALIZED, Buffer, new_buffer
from duarray._memory.devices import Device
from duarray._settings import settings
from duarray._signature import Signature, Work
from duarray._tape import placement, tape

MAX_SIGNATURES = 32_768
PROBED_BYTES = 1 << 28
_AWAY = UNINITIALIZED, DEVICE  # the former is a value that is still to be computed


@final
class ErrorModes:
    """One combination of `errstate` settings and current streams."""

    def __init__(self, modes: Mapping[str, Any], chosen: streams.Choice = ()) -> None:
        self.streams = chosen
        self.warns = frozenset([kind for kind, mode in modes.items() if mode == "warn"])
        self.deferrable = all(mode in ("warn", "ignore") for mode in modes.values())


def _errstate_reader() -> Callable[[], object]:
    """Something quick whose result keeps its identity for as long as `errstate` is unchanged."""
    variable = getattr(numpy._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]
    return object if variable is None else variable.get  # type: ignore[no-any-return]


errstate_token = _errstate_reader()
_all_modes: dict[tuple[Any, ...], ErrorModes] = {}
_signatures: dict[tuple[Any, ...], Signature] = {}
_latest: tuple[object, ErrorModes] = (None, ErrorModes({}))
shortcut: list[tuple[object, ErrorModes]] = [_latest]
"""The token under which operators may append to the tape by themselves, and its modes."""


def error_modes() -> ErrorModes:
    global _latest
    token, latest = errstate_token(), _latest
    if token is not latest[0]:
        modes, chosen = numpy.geterr(), streams.current.get()
        key = (*modes.values(), chosen)
        latest = _latest = token, _all_modes.setdefault(key, ErrorModes(modes, chosen))
    # While somebody listens, every op takes the long way, which looks up its source line.
    shortcut[0] = (None, latest[1]) if _events.listeners else latest
    return latest[1]


def use_streams(chosen: streams.Choice) -> None:
    """Renews the `errstate` token too, so that the shortcuts need no test of their own for this."""
    streams.current.set(chosen)
    numpy.seterr()


def is_large(entry: tuple[Any, ...]) -> bool:
    size: int = entry[0].size
    return size >= settings.min_size


def should_defer(
    size: int, device: Device, reads: Sequence[Buffer], target: Buffer | None = None
) -> bool:
    """Whether an op goes on the tape, rather than straight to NumPy."""
    if device.accelerator is not None or size >= settings.min_size:
        return True
    away = [b for b in reads if b.state is DEVICE or tape.is_pending(b, readers_too=False)]
    if target is not None and (target.state is DEVICE or tape.is_pending(target, readers_too=True)):
        away.append(target)
    if not away:
        return False
    if any(map(is_large, tape.entries[-1:])):
        placement.account.small_streak = 0
    return placement.small_op_stays(away)


def follows_data(first: Buffer, second: Any) -> bool:
    """A quick part of `should_defer`, for a small op. False means only that it must decide."""
    if first.state not in _AWAY and (type(second) is not Buffer or second.state not in _AWAY):
        return False
    account, last = placement.account, tape.entries[-1:]
    if last and last[0][0].size >= settings.min_size:
        account.small_streak = 0
    elif account.small_streak >= placement.PATIENCE:
        return False
    account.small_streak += 1
    return True


def signature_for(work: Work, out: Layout, fresh: bool, device: Device) -> Signature:
    modes = error_modes()
    key = (work, out, fresh, device, modes.warns, _line(), modes.streams)
    signature = _signatures.get(key)
    if signature is None:
        if fresh and out.capacity >= PROBED_BYTES:
            numpy.empty(out.shape, out.dtype)  # touches nothing, and raises NumPy's MemoryError
        if len(_signatures) >= MAX_SIGNATURES:
            _signatures.clear()
        signature = _signatures[key] = Signature(*key)
    return signature


def _line() -> _events.Line | None:
    return _events.user_line() if _events.listeners else None


def append(signature: Signature, operands: Sequence[Any], target: Buffer | None = None) -> Buffer:
    """Record one op, and give its output buffer. The target must not be shared on the host."""
    if target is None:
        target = new_buffer(signature.nbytes, signature.device)
    elif target.aliases:
        _run_at_once(signature, operands, target)
        return target
    tape.entries.append(entry := (signature, target, *operands))
    if len(tape.entries) >= tape.limit[0]:
        tape.make_room(entry)
    for operand in operands:
        # Outside code may change a shared operand as soon as this statement returns.
        if type(operand) is Buffer and operand.aliases and sharing.is_exposed(operand):
            tape.release(operand)
    return target


def _run_at_once(signature: Signature, operands: Sequence[Any], target: Buffer) -> None:
    """Another library may read the target's device copy as soon as this statement returns."""
    with tape.lock:
        tape.entries.append((signature, target, *[anchors.apart_from(target, o) for o in operands]))
        tape.release(target)
