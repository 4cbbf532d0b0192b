"""Appends work of any kind to the tape. The core appends the usual elementwise ops by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from duarray._layout import Layout
from duarray._memory import sharing
from duarray._memory.devices import Device
from duarray._native import core
from duarray._native.core import Buffer
from duarray._signature import Work, numbers_of


def is_deferrable() -> bool:
    """Whether the floating-point error state lets work wait."""
    return core.current_modes().deferrable


def append(
    work: Work, out: Layout, device: Device, operands: Sequence[Any], target: Buffer | None = None
) -> Buffer:
    """Record one op, and give its output buffer. Only the caller may know of `target`."""
    fresh = target is None
    if target is None:
        if out.capacity >= 2**62 or not core.fits(out.capacity):
            numpy.empty(out.shape, out.dtype)  # raises NumPy's error
        target = Buffer(out.capacity, device)
    _push(work, out, device, operands, target, fresh=fresh, unless_shared=False)
    _finish_statement(operands)
    return target


def store(work: Work, out: Layout, device: Device, operands: Sequence[Any], target: Buffer) -> bool:
    """Record a write to a user's buffer. False, with nothing done, if it is shared on the host."""
    if target.is_anchored:
        from duarray._memory import anchors

        # Another library may read the target's device copy as soon as this statement returns.
        with core.lock:
            apart = [anchors.apart_from(target, operand) for operand in operands]
            is_recorded = _push(work, out, device, apart, target)
            core.release(target)
    elif is_recorded := _push(work, out, device, operands, target):
        _finish_statement(operands)
    return is_recorded


def _finish_statement(operands: Sequence[Any]) -> None:
    core.make_room()
    for operand in operands:
        # Outside code may change a shared operand as soon as this statement returns.
        if type(operand) is Buffer and operand.has_aliases and sharing.is_exposed(operand):
            core.release(operand)


def _push(
    work: Work,
    out: Layout,
    device: Device,
    operands: Sequence[Any],
    target: Buffer,
    *,
    fresh: bool = False,
    unless_shared: bool = True,
) -> bool:
    dtypes = [layout and layout.dtype for layout in (*work.operands, out)]
    return core.append(
        *(work.kind.value, work.op, work.shape, work.axes, dtypes, (*work.loop, work.result)),
        *(fresh, device, target, tuple(operands), numbers_of(work, out), unless_shared),
    )
