"""SciPy's `map_coordinates`."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import cupy
import numpy

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.neighbours import EXTENSIONS, Edge, Taps, bits, correlated, weighed
from duarray_cupy._routines.packing import contiguous
from duarray_cupy._routines.table import routine

MARGIN = 12  # that SciPy adds for the modes which its prefilter lacks
REACH, NEGLIGIBLE = 64, 1e-19  # the prefilter's response at order 5 has died away by then
# How each of SciPy's modes extends the values for the prefilter, and then the coefficients.
MODES = {
    "constant": ("mirror", "mirror"),
    "mirror": ("mirror", "mirror"),
    "reflect": ("reflect", "reflect"),
    "grid-mirror": ("reflect", "reflect"),
    "grid-wrap": ("wrap", "wrap"),
    "nearest": ("reflect", "nearest"),
    "grid-constant": ("mirror", "constant"),
}


@functools.cache
def _prefilter(order: int) -> Any:
    """SciPy's is a recurrence. As weights, it takes a thread for each element."""
    impulse = numpy.eye(1, 2 * REACH + 1, REACH)[0]
    response = importlib.import_module("scipy.ndimage").spline_filter1d(impulse, order)[REACH:]
    half = response[abs(response) > NEGLIGIBLE]
    return numpy.concatenate([half[:0:-1], half])


@routine("scipy.ndimage.map_coordinates")
def map_coordinates(
    gpu: Gpu, image: Any, coordinates: Any, order: int, mode: str, cval: float, prefilter: bool
) -> Any:
    (before, after), margin = MODES[mode], 0
    out = cupy.empty(coordinates.shape[1:], image.dtype)
    if prefilter and order > 1:
        margin = MARGIN * (before != after)
        wide = cupy.empty([extent + 2 * margin for extent in image.shape], float)
        back = Taps(numpy.full((1, image.ndim), -margin))
        image = weighed(gpu, image, back, Edge(after, cval), out=wide)
        del wide
        for axis in range(image.ndim):
            image = correlated(gpu, image, _prefilter(order), axis, Edge(before))
    types = stored_type(image.dtype), stored_type(out.dtype), str(image.ndim), str(order)
    fields = [contiguous(gpu, image), out, contiguous(gpu, coordinates), out.size, margin]
    fields += [mode == "constant", EXTENSIONS.index(after), bits(cval), *image.shape]
    Job("neighbours", "sample_spline", types).launch(gpu, out.size, *fields)
    return out
