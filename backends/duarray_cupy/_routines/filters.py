"""SciPy's filters and morphology. The engine has checked their arguments.

`cupyx.scipy` has them too, but compiles for each size, axis and mode, which takes seconds.
"""

from __future__ import annotations

import functools
import importlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import cupy
import numpy

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.neighbours import (
    EPSILON,
    Edge,
    Taps,
    along,
    correlated,
    gather,
    taps_of,
    weighed,
)
from duarray_cupy._routines.packing import contiguous, new_flag, packed
from duarray_cupy._routines.table import routine

LEAST_SIGMA = 1e-15  # SciPy passes over an axis with less
UNCHECKED_PASSES = 16  # of binary morphology, before it waits to learn whether any more are needed


def _filter(**variants: tuple[Any, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function under SciPy's names, each with its own first arguments."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(first: tuple[Any, ...], gpu: Gpu, image: Any, **options: Any) -> Any:
            edge = Edge(**{key: options.pop(key) for key in Edge._fields if key in options})
            result = function(*first, gpu, image, edge, **options)
            return packed(gpu, image) if result is image else result

        for name, first in variants.items():
            routine(f"scipy.ndimage.{name}")(functools.partial(run, first))
        return function

    return register


def _by_axis(image: Any, *values: Any) -> Iterable[tuple[Any, ...]]:
    columns = [value if type(value) is list else [value] * image.ndim for value in values]
    return zip(range(image.ndim), *columns, strict=True)


def _window(image: Any, axis: int, size: int, origin: int) -> Taps:
    return Taps(along(image, axis, numpy.arange(size) - size // 2 - origin))


def _summed(gpu: Gpu, image: Any, terms: Iterable[Any], is_norm: bool = False) -> Any:
    """One term for each axis."""
    total = cupy.empty(image.shape, image.dtype)
    job = Job("neighbours", "add_term", (stored_type(image.dtype),))
    for number, term in enumerate(terms, 1):
        ends = number == 1, is_norm, number == image.ndim
        job.launch(gpu, total.size, total, term, total.size, *ends)
    return total


@_filter(correlate=(False,), convolve=(True,))
def _correlate(flips: bool, gpu: Gpu, image: Any, edge: Edge, weights: Any, origin: Any = 0) -> Any:
    kept, order = abs(weights) > EPSILON, -1 if flips else 1
    steps = taps_of(kept, origin).steps * order
    return weighed(gpu, image, Taps(steps[::order], weights[kept][::order]), edge)


@_filter(correlate1d=(False,), convolve1d=(True,))
def _correlate1d(
    flips: bool, gpu: Gpu, image: Any, edge: Edge, weights: Any, axis: int = -1, origin: int = 0
) -> Any:
    if flips:
        weights, origin = weights[::-1], len(weights) % 2 - 1 - origin
    return correlated(gpu, image, weights, axis, edge, origin)


@_filter(sobel=(2,), prewitt=(1,))
def _slope(middle: int, gpu: Gpu, image: Any, edge: Edge, axis: int = -1) -> Any:
    image = correlated(gpu, image, [-1, 0, 1], axis, edge)
    for other in range(image.ndim):
        if other != axis % image.ndim:
            image = correlated(gpu, image, [1, middle, 1], other, edge)
    return image


@_filter(laplace=())
def _laplace(gpu: Gpu, image: Any, edge: Edge) -> Any:
    terms = (correlated(gpu, image, [1, -2, 1], axis, edge) for axis in range(image.ndim))
    return _summed(gpu, image, terms)


@_filter(uniform_filter1d=())
def _uniform1d(gpu: Gpu, image: Any, edge: Edge, size: int, axis: int = -1, origin: int = 0) -> Any:
    return weighed(gpu, image, _window(image, axis, size, origin), edge, divisor=size)


@_filter(uniform_filter=())
def _uniform(gpu: Gpu, image: Any, edge: Edge, size: Any = 3, origin: Any = 0) -> Any:
    for axis, length, shift in _by_axis(image, size, origin):
        if length > 1:
            image = _uniform1d(gpu, image, edge, int(length), axis, shift)
    return image


@functools.lru_cache(64, typed=True)  # SciPy squares a float32 `sigma` in float32
def _bell(sigma: float, order: int, radius: int) -> Any:
    """SciPy's own weights, as its response to an impulse."""
    smooth = importlib.import_module("scipy.ndimage").gaussian_filter1d
    impulse = numpy.eye(1, 2 * radius + 1, radius)[0]
    return smooth(impulse, sigma, order=order, mode="constant", radius=radius)[::-1]


@_filter(gaussian_filter1d=())
def _gaussian1d(
    gpu: Gpu,
    image: Any,
    edge: Edge,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    truncate: float = 4.0,
    radius: int | None = None,
) -> Any:
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    return correlated(gpu, image, _bell(sigma, order, radius), axis, edge)


@_filter(gaussian_filter=())
def _gaussian(
    gpu: Gpu,
    image: Any,
    edge: Edge,
    sigma: Any,
    order: Any = 0,
    truncate: float = 4.0,
    radius: Any = None,
) -> Any:
    for axis, width, degree, reach in _by_axis(image, sigma, order, radius):
        if width > LEAST_SIGMA:
            image = _gaussian1d(gpu, image, edge, width, axis, degree, truncate, reach)
    return image


@_filter(gaussian_gradient_magnitude=(1,), gaussian_laplace=(2,))
def _derivatives(order: int, gpu: Gpu, image: Any, edge: Edge, **options: Any) -> Any:
    image, orders = contiguous(gpu, image), (order * numpy.eye(image.ndim, dtype=int)).tolist()
    terms = (_gaussian(gpu, image, edge, order=each, **options) for each in orders)
    return _summed(gpu, image, terms, is_norm=order == 1)


def _extreme(step: str, gpu: Gpu, image: Any, taps: Taps, edge: Edge, flag: Any = None) -> Any:
    taps = taps.mirrored() if step == "dilate" else taps
    return gather(gpu, "extreme_neighbour", image, taps, edge, step in ("max", "dilate"), flag)


@_filter(minimum_filter1d=("min",), maximum_filter1d=("max",))
def _extreme1d(
    step: str, gpu: Gpu, image: Any, edge: Edge, size: int, axis: int = -1, origin: int = 0
) -> Any:
    return _extreme(step, gpu, image, _window(image, axis, size, origin), edge)


@_filter(
    minimum_filter=("min",),
    maximum_filter=("max",),
    grey_erosion=("min",),
    grey_dilation=("dilate",),
    grey_opening=("min dilate",),
    grey_closing=("dilate min",),
)
def _grey(
    steps: str,
    gpu: Gpu,
    image: Any,
    edge: Edge,
    size: Any = None,
    footprint: Any = None,
    origin: Any = 0,
) -> Any:
    if footprint is None or footprint.all():
        axes = _by_axis(image, size if footprint is None else list(footprint.shape), origin)
        passes = [_window(image, axis, int(n), shift) for axis, n, shift in axes if n > 1]
    else:
        passes = [taps_of(footprint, origin)]
    for step, taps in itertools.product(steps.split(), passes):
        image = _extreme(step, gpu, image, taps, edge)
    return image


@_filter(median_filter=(), percentile_filter=(), rank_filter=())
def _ranked(
    gpu: Gpu,
    image: Any,
    edge: Edge,
    footprint: Any,
    origin: Any = 0,
    rank: int | None = None,
    percentile: float | None = None,
) -> Any:
    steps = taps_of(footprint, origin).steps
    count = len(steps)
    if percentile is not None:
        rank = min(int(count * (percentile + 100.0 * (percentile < 0)) / 100.0), count - 1)
    taps = Taps(numpy.random.default_rng(0).permutation(steps))
    rank = count // 2 if rank is None else int(rank) % count
    return gather(gpu, "ranked_neighbour", image, taps, edge, rank)


def cross(rank: int) -> Any:
    """The structure that SciPy takes if it is given none."""
    return abs(numpy.indices((3,) * rank) - 1).sum(0) <= 1


@_filter(
    binary_erosion=("min",),
    binary_dilation=("dilate",),
    binary_opening=("min dilate",),
    binary_closing=("dilate min",),
)
def _binary(
    steps: str,
    gpu: Gpu,
    image: Any,
    edge: Edge,
    structure: Any = None,
    iterations: int = 1,
    border_value: int = 0,
    brute_force: bool = False,
) -> Any:
    """The structure has its centre, so the passes come to rest."""
    image, edge = contiguous(gpu, image, bool), Edge("constant", border_value)
    taps = taps_of(cross(image.ndim) if structure is None else structure)
    for step in steps.split():
        for turn in range(iterations) if iterations > 0 else itertools.count():
            has_changed = new_flag() if turn % UNCHECKED_PASSES == UNCHECKED_PASSES - 1 else None
            image = _extreme(step, gpu, image, taps, edge, has_changed)
            if has_changed is not None and not has_changed.get():
                break
    return image


@routine("scipy.signal.convolve")
@routine("scipy.signal.convolve2d")
def convolve(gpu: Gpu, signal: Any, weights: Any, mode: str) -> Any:
    """Only the "valid" part."""
    out = cupy.empty((1 + numpy.subtract(signal.shape, weights.shape)).tolist(), signal.dtype)
    steps = numpy.indices(weights.shape).reshape(weights.ndim, -1).T
    return weighed(gpu, signal, Taps(steps[::-1], weights.ravel()), Edge(), out=out)
