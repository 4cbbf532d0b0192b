"""Small work on data that is already on the host, such as the rows of a large array in a loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from duarray._memory.buffer import HOST, SYNCED, WRITE
from duarray._namespace.array import MIN_SIZE, PLAIN_DEVICE, duarray
from duarray._namespace.operands import broadcast_shapes
from duarray._namespace.shortcuts import NUMBERS
from duarray._tape import tape


def at_hand(values: Sequence[Any], *, writes_last: bool = False) -> list[Any] | None:
    """The values as NumPy takes them, if together they are small work that waits for nothing.

    None means only that the general path must decide. The caller holds the tape's lock.
    """
    reals, shapes, work = [], [], 1
    for value in values:
        kind = type(value)
        if kind is duarray:
            real = value._small
            if real is None:
                if value._plain is not None:
                    return None
                buffer, layout = value._buffer, value._layout
                if (
                    layout.size >= MIN_SIZE
                    or (buffer.state is not HOST and buffer.state is not SYNCED)
                    or buffer.device is not PLAIN_DEVICE
                    or tape.is_pending(buffer, readers_too=writes_last and value is values[-1])
                ):
                    return None
                real = layout.over(buffer.host)
        elif kind in NUMBERS:
            reals.append(value)
            continue
        elif kind is numpy.ndarray and value.dtype.type in NUMBERS:
            real = value
        else:
            return None
        reals.append(real)
        if real.shape not in shapes:
            shapes.append(real.shape)
            work *= real.size
    if work >= MIN_SIZE and not _broadcast_is_small(shapes):
        return None
    if writes_last and type(target := values[-1]) is duarray and target._plain is None:
        if not target._layout.writeable:
            return None
        target._buffer.acquire(None, WRITE)
    return reals


def _broadcast_is_small(shapes: list[tuple[int, ...]]) -> bool:
    try:
        return bool(shapes) and math.prod(broadcast_shapes(*shapes)) < MIN_SIZE
    except ValueError:
        return False
