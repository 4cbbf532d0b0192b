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
    """Record one op, and give its output buffer. The target must not be shared on the host."""
    if target is not None and target.has_aliases:
        from duarray._memory import anchors

        # Another library may read the target's device copy as soon as this statement returns.
        with core.lock:
            _push(work, out, device, [anchors.apart_from(target, o) for o in operands], target)
            core.release(target)
        return target
    target = _push(work, out, device, operands, target)
    core.make_room()
    for operand in operands:
        # Outside code may change a shared operand as soon as this statement returns.
        if type(operand) is Buffer and operand.has_aliases and sharing.is_exposed(operand):
            core.release(operand)
    return target


def _push(
    work: Work, out: Layout, device: Device, operands: Sequence[Any], target: Buffer | None
) -> Buffer:
    fresh = target is None
    if target is None:
        if out.capacity >= 2**62 or not core.fits(out.capacity):
            numpy.empty(out.shape, out.dtype)  # raises NumPy's error
        target = Buffer(out.capacity, device)
    dtypes = [layout and layout.dtype for layout in (*work.operands, out)]
    core.append(
        *(work.kind.value, work.op, work.shape, work.axes, dtypes, (*work.loop, work.result)),
        *(fresh, device, target, tuple(operands), numbers_of(work, out)),
    )
    return target
