"""`ndimage`'s interpolation.

A coordinate's last bit decides whether it lies within the array, and which element is nearest. So
our own kernels work the coordinates out, in SciPy's order, and a routine only looks them up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from scipy import special

from duarray._devices.transfers import within
from duarray._dispatch import device_library
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import OnHost
from duarray._scipy.table import array_of, implements, is_whole, on_host, require, require_finite

PATH = "scipy.ndimage.map_coordinates"
MODES = ("constant", "grid-constant", "nearest", "mirror", "reflect", "grid-mirror", "grid-wrap")
COST_OF_A_TAP = 6
MIN_REFLECTED = 5  # elements for each order: along fewer, SciPy's prefilter reflects inexactly
MAX_COORDINATE = 2**30

Grid = Callable[[list[Any]], Any]
"""From the output's indices, which broadcast against each other, to the input's coordinates."""


def _sampled(x: Any, shape: Sequence[int], grid: Grid, *options: Any) -> Any:
    output, order, mode, cval, prefilter = options
    if not (is_whole(order) and 0 <= order <= 5 and all(n > 0 for n in shape)):
        raise OnHost
    order, shape = int(order), list(map(int, shape))
    work = (math.prod(shape) * (order + 1) ** x.ndim + x.size * (order > 1)) * COST_OF_A_TAP
    require(output is None, "it was given `output`")
    require(type(mode) is str and mode in MODES, "its mode is unusual")
    require(isinstance(cval, (int, float, numpy.floating)), "its `cval` is unusual")
    require(min(x.shape) > 1, "an axis has one element")
    is_reflected = order > 1 and prefilter and mode in ("reflect", "grid-mirror")
    require(min(x.shape) >= is_reflected * MIN_REFLECTED * order, "an axis is too short to reflect")
    # SciPy folds a coordinate into the array before it rounds that, and a device after.
    require(order or mode not in ("mirror", "reflect", "grid-mirror"), "it folds at order 0")
    is_copied = order == 0 and cval == 0 and x.dtype.char in "bBhHiI"
    require(x.dtype.char in "fd" or is_copied, "its values would be rounded, or are complex")
    require(math.isfinite(cval) or mode == "constant", "its `cval` is not finite")
    device_library.settle(PATH, [x], work)
    require_finite(x)
    coordinates = within(x.device, lambda: grid(list(np.indices(shape, float, sparse=True))))
    require(np.abs(coordinates).max() < MAX_COORDINATE, "a coordinate is huge, or not finite")
    keywords = {
        "order": order,
        "mode": mode,
        "cval": float(cval),
        "prefilter": bool(prefilter),
    }
    return device_library.call(PATH, [x, coordinates], work, **keywords)


def _stacked(coordinates: Sequence[Any], shape: Sequence[int]) -> Any:
    return np.stack([np.broadcast_to(each, tuple(shape)) for each in coordinates])


def _numbers(value: Any, *shapes: tuple[int, ...]) -> Any:
    """As floats of the first of the shapes. SciPy has the error for any but those."""
    numbers = on_host(value)
    if numbers.dtype.kind not in "iuf" or numbers.shape not in shapes:
        raise OnHost
    require(numbers.dtype.char not in "ef" and numpy.isfinite(numbers).all(), "it is not float64")
    return numpy.broadcast_to(numbers.astype(float), shapes[0]).tolist()


@implements("ndimage.map_coordinates")
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    x = array_of(input)
    given = array_of(np.asarray(coordinates) if type(coordinates) is tuple else coordinates)
    if given.ndim < 2 or len(given) != x.ndim or given.dtype.char not in "bBhHiIlLqQfd":
        raise OnHost
    options = output, order, mode, cval, prefilter
    return _sampled(x, given.shape[1:], lambda _: given.astype(float, "C", copy=False), *options)


@implements("ndimage.shift")
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    x = array_of(input)
    steps = _numbers(shift, (x.ndim,), ())

    def grid(indices: list[Any]) -> Any:
        return _stacked([i - step for i, step in zip(indices, steps, strict=True)], x.shape)

    return _sampled(x, x.shape, grid, output, order, mode, cval, prefilter)


@implements("ndimage.zoom")
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
    *,
    grid_mode: Any = False,
) -> Any:
    x = array_of(input)
    factors = _numbers(zoom, (x.ndim,), ())
    shape = [round(n * factor) for n, factor in zip(x.shape, factors, strict=True)]
    if min(shape) < 2 or set(factors) == {1} or (grid_mode and mode == "constant"):
        raise OnHost  # SciPy has a short cut or a warning

    def grid(indices: list[Any]) -> Any:
        axes = zip(indices, x.shape, shape, strict=True)
        if grid_mode:
            return _stacked([(i + 0.5) * (n / m) - 0.5 for i, n, m in axes], shape)
        return _stacked([i * ((n - 1) / (m - 1)) for i, n, m in axes], shape)

    return _sampled(x, shape, grid, output, order, mode, cval, prefilter)


def _affine(x: Any, matrix: Any, offset: Any, shape: Sequence[int], *options: Any) -> Any:
    def grid(indices: list[Any]) -> Any:
        coordinates = []
        for row, total in zip(matrix, offset, strict=True):
            for index, factor in zip(indices, row, strict=True):
                total = total + index * factor
            coordinates.append(total)
        return _stacked(coordinates, shape)

    return _sampled(x, shape, grid, *options)


@implements("ndimage.affine_transform")
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    x = array_of(input)
    n, shape = x.ndim, x.shape if output_shape is None else output_shape
    if type(shape) not in (tuple, list) or len(shape) != n or not all(map(is_whole, shape)):
        raise OnHost
    rows = on_host(matrix)
    if rows.shape == (n + 1, n + 1) and rows[n].tolist() == [0] * n + [1]:
        rows = rows[:n]
    if rows.shape == (n, n + 1):
        rows, offset = rows[:, :n], rows[:, n]
    require(rows.ndim != 1, "its matrix is a diagonal")
    numbers = _numbers(rows, (n, n)), _numbers(offset, (n,), ())
    return _affine(x, *numbers, shape, output, order, mode, cval, prefilter)


@implements("ndimage.rotate")
def rotate(
    input: Any,
    angle: Any,
    axes: Any = (1, 0),
    reshape: Any = True,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    x, degrees = array_of(input), _numbers(angle, ())
    require(
        x.ndim == 2 and type(axes) is tuple and axes in ((0, 1), (1, 0)), "it is not of one plane"
    )
    cosine, sine = special.cosdg(degrees), special.sindg(degrees)
    turn = numpy.array([[cosine, sine], [-sine, cosine]])
    before = after = numpy.array(x.shape)
    if reshape:
        corners = turn @ (numpy.indices((2, 2)).reshape(2, 4) * before[:, None])
        after = (numpy.ptp(corners, axis=1) + 0.5).astype(int)
    offset = (before - 1) / 2 - turn @ ((after - 1) / 2)  # which keeps the centre in place
    options = output, order, mode, cval, prefilter
    return _affine(x, turn.tolist(), offset.tolist(), after.tolist(), *options)
