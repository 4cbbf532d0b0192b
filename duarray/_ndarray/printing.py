"""What NumPy needs in order to print an array: for a large one, only the corners."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.typing import NDArray

from duarray._array import host_access
from duarray._array.array import duarray, view_of
from duarray._devices import transfers
from duarray._intent import DEVICE
from duarray._layout import Layout
from duarray._tape import tape

MIN_SUMMARIZED_BYTES = 1 << 20  # less than this downloads sooner than a kernel compiles
MAX_SUMMARIZED_DIMENSIONS = 8


def summary(array: duarray) -> NDArray[Any]:
    """A real array that prints as `array` does. The elements that a summary omits may be unset."""
    layout, options = array._layout, numpy.get_printoptions()
    edge = options["edgeitems"]
    tape.compute((array._buffer,))
    if (
        array._buffer.state is not DEVICE
        or array.nbytes < MIN_SUMMARIZED_BYTES
        or len(layout.shape) > MAX_SUMMARIZED_DIMENSIONS
        or layout.size <= options["threshold"]
        or edge < 1
        or options.get("override_repr")
    ):
        return host_access.values(array)
    real = numpy.empty(layout.shape, layout.dtype)  # pages that are never touched cost nothing
    corners = _corners(layout.view(real.shape, real.strides, 0), edge)
    values = transfers.asnumpy(view_of(array, _corners(layout, edge)))
    corners.over(real.reshape(-1).view(numpy.uint8))[...] = values
    return real


def _corners(layout: Layout, edge: int) -> Layout:
    """The view in which each long axis is two: which end, and the `edge` elements there."""
    axes = []
    for extent, stride in zip(layout.shape, layout.strides, strict=True):
        is_long = extent > 2 * edge
        axes += [(2, (extent - edge) * stride), (edge, stride)] if is_long else [(extent, stride)]
    shape, strides = zip(*axes, strict=True)
    return layout.view(shape, strides)
