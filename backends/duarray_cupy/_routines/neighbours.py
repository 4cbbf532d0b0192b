"""Launches the kernels in which each result comes from the neighbours of one element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.packing import contiguous

EXTENSIONS = ("reflect", "mirror", "wrap", "nearest", "constant")  # as in `neighbours.cuh`
LEAST_RANK = 3  # so that most filters of one dtype share a kernel
EPSILON = numpy.finfo(float).eps


class Taps(NamedTuple):
    steps: Any  # a row for each neighbour, with its distance along each axis
    weights: Any = 1.0

    def mirrored(self) -> Taps:
        return Taps(-self.steps, self.weights)


class Edge(NamedTuple):
    """What lies beyond the ends of an axis."""

    mode: str = "reflect"
    cval: float = 0.0


def taps_of(footprint: Any, origin: Any = 0) -> Taps:
    """For its true elements, in C order."""
    return Taps(numpy.argwhere(footprint) - numpy.array(footprint.shape) // 2 - origin)


def along(image: Any, axis: int, steps: Any) -> Any:
    return numpy.outer(steps, numpy.eye(image.ndim, dtype=int)[int(axis)])


def bits(number: float) -> int:
    """A float as a job's field."""
    return int(numpy.float64(number).view(numpy.int64))


def gather(
    gpu: Gpu, name: str, image: Any, taps: Taps, edge: Edge, *more: Any, out: Any = None
) -> Any:
    """Run a job that derives from `Neighbours`, with `more` for its own fields."""
    image = contiguous(gpu, image)
    out = cupy.empty(image.shape, image.dtype) if out is None else out
    rank = max(image.ndim, LEAST_RANK)
    extents, results = ((1,) * (rank - image.ndim) + each.shape for each in (image, out))
    table = numpy.zeros((len(taps.steps), rank + 2), numpy.int64)
    steps = table[:, :rank]
    steps[:, rank - image.ndim :] = taps.steps
    table[:, rank] = steps @ [math.prod(extents[axis + 1 :]) for axis in range(rank)]
    table.view(float)[:, -1] = taps.weights
    axes = numpy.array([extents, results, -steps.min(0), extents - steps.max(0) - 1]).T
    fields = [image, out, cupy.asarray(table), out.size, len(table)]
    fields += [EXTENSIONS.index(edge.mode), bits(edge.cval), *axes.ravel().tolist()]
    job = Job("neighbours", name, (stored_type(image.dtype), stored_type(out.dtype), str(rank)))
    job.launch(gpu, out.size, *fields, *more)
    return out


def weighed(
    gpu: Gpu, image: Any, taps: Taps, edge: Edge, *, divisor: float = 1, out: Any = None
) -> Any:
    return gather(gpu, "weigh_neighbours", image, taps, edge, 0, 0, bits(divisor), out=out)


def correlated(
    gpu: Gpu, image: Any, weights: Sequence[float], axis: int, edge: Edge, origin: int = 0
) -> Any:
    """In the order of SciPy's `correlate1d`, which makes a flat region's slope exactly 0."""
    given = numpy.asarray(weights, float)
    count, half = len(given), len(given) // 2
    fitting = [s for s in (1, -1) if (abs(given - s * given[::-1])[:half] <= EPSILON).all()]
    parity = fitting[0] if fitting and count % 2 else 0
    order = numpy.roll(numpy.arange(count), 1)
    if parity:
        order = numpy.array([half, *[k for left in range(half) for k in (left, count - 1 - left)]])
    taps = Taps(along(image, axis, order - half - origin), given[order])
    return gather(gpu, "weigh_neighbours", image, taps, edge, bits(-0.0), bits(parity), bits(1))
