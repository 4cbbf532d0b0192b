"""The tables of NumPy's ziggurats, found by giving it chosen words. See `Layers` in draws.cuh."""

from __future__ import annotations

import functools
from typing import Any

import numpy

LAYERS = 256


def _steps(method: str, layer_shift: int, step_shift: int) -> Any:
    """What NumPy draws one step into each layer. SFC64's next word is the sum of its state."""
    bits: Any = numpy.random.SFC64(0)
    draw, state, steps = getattr(numpy.random.Generator(bits), method), bits.state, []
    for layer in range(LAYERS):
        state["state"]["state"][:] = 1 << step_shift | layer << layer_shift, 0, 0, 0
        bits.state = state
        steps.append(draw())
    return numpy.array(steps)


@functools.cache
def table(method: str) -> Any:
    is_normal = method == "standard_normal"
    steps = _steps(method, 0, 9) if is_normal else _steps(method, 3, 11)
    ends = steps * 2.0 ** (52 if is_normal else 53)
    # Layer 0 is the base with the tail, and 1 is the top, which is all wedge.
    inner = numpy.floor(numpy.roll(ends, 1) / steps)
    heights = numpy.exp(-0.5 * ends**2 if is_normal else -ends)
    inner[1], heights[0] = 0, 1
    return numpy.stack([steps, inner, heights])
