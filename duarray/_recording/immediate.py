"""Small work on data that is already on the host, such as the rows of a large array in a loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from duarray._array.array import MIN_SIZE, PLAIN_DEVICE, duarray
from duarray._array.nearby import window
from duarray._recording.operands import broadcast_shapes
from duarray._recording.shortcuts import NUMBERS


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
                if value._plain is not None or value._buffer.device is not PLAIN_DEVICE:
                    return None
                if value._layout.size >= MIN_SIZE:
                    return None
                real = window(value, writes_last and value is values[-1])
                if real is None:
                    return None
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
    return reals if work < MIN_SIZE or _broadcast_is_small(shapes) else None


def _broadcast_is_small(shapes: list[tuple[int, ...]]) -> bool:
    try:
        return bool(shapes) and math.prod(broadcast_shapes(*shapes)) < MIN_SIZE
    except ValueError:
        return False
