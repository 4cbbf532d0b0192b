"""SciPy's `label` and `binary_fill_holes`."""

from __future__ import annotations

from typing import Any

import cupy
import numpy

from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.filters import cross
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.neighbours import taps_of
from duarray_cupy._routines.packing import check_library_limit, contiguous
from duarray_cupy._routines.table import routine

PLANT, JOIN, COUNT_ROOTS, NUMBER_ROOTS, NUMBER_OTHERS, FILL = range(6)  # as in `regions.cuh`
STRETCH = 256  # elements whose roots one thread numbers


class _Regions:
    def __init__(self, gpu: Gpu, image: Any, structure: Any, *, finds_holes: bool) -> None:
        check_library_limit(2 * image.size)
        steps = taps_of(cross(image.ndim) if structure is None else structure).steps
        self._gpu, self._job = gpu, Job("regions", "find_regions", (str(image.ndim),))
        parents, mask = cupy.empty(image.size + 1, numpy.int32), contiguous(gpu, image, bool)
        self._arrays = mask, parents, cupy.asarray(numpy.ascontiguousarray(steps))
        self._numbers = image.size, len(steps), STRETCH, finds_holes, *image.shape
        self.run(PLANT, parents.size)
        self.run(JOIN, image.size)

    def run(self, stage: int, threads: int, tallies: Any = None, out: Any = None) -> None:
        self._job.launch(self._gpu, threads, stage, *self._arrays, tallies, out, *self._numbers)


@routine("scipy.ndimage.label")
def label(gpu: Gpu, image: Any, structure: Any = None) -> Any:
    regions = _Regions(gpu, image, structure, finds_holes=False)
    labels = cupy.empty(image.shape, numpy.int32)
    tallies = cupy.empty(-(-image.size // STRETCH), numpy.int32)
    regions.run(COUNT_ROOTS, tallies.size, tallies)
    counts = tallies.get()
    tallies.set(counts.cumsum(dtype=counts.dtype) - counts)
    regions.run(NUMBER_ROOTS, tallies.size, tallies, labels)
    regions.run(NUMBER_OTHERS, labels.size, out=labels)
    return labels, cupy.asarray(numpy.array(counts.sum()))


@routine("scipy.ndimage.binary_fill_holes")
def binary_fill_holes(gpu: Gpu, image: Any) -> Any:
    filled = cupy.empty(image.shape, bool)
    _Regions(gpu, image, None, finds_holes=True).run(FILL, filled.size, out=filled)
    return filled
