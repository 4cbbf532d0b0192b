"""`interpn`, as searches and gathers, which fuse."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy

from duarray._devices.transfers import within
from duarray._dispatch import device_library
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import FUSES, OnHost
from duarray._scipy.table import array_of, implements, require

COST_OF_A_CORNER = 24
MAX_DIMENSIONS = 5


def _coordinates(xi: Any, count: int) -> list[Any]:
    if type(xi) is tuple and len(xi) == count > 1:
        return list(np.broadcast_arrays(*map(array_of, xi)))
    points = array_of(xi[0] if type(xi) is tuple and len(xi) == 1 else xi)
    if points.ndim == 1 == count:
        return [points]
    if points.ndim == 1 or points.shape[-1] != count:
        raise OnHost
    return [points[..., axis] for axis in range(count)]


@implements("interpolate.interpn", how=FUSES)
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = math.nan,
) -> Any:
    table = array_of(values)
    if type(points) not in (tuple, list) or not 0 < len(points) <= table.ndim:
        raise OnHost
    wanted = _coordinates(xi, len(points))
    work = wanted[0].size * 2 ** len(points) * COST_OF_A_CORNER
    require(method in ("linear", "nearest"), "its method is not linear or nearest")
    require(len(points) == table.ndim <= MAX_DIMENSIONS, "its values have further axes")
    require(table.dtype.char in "fd", f"its values are of {table.dtype}")
    require(fill_value is None or type(fill_value) in (int, float), "its `fill_value` is unusual")
    device_library.settle("scipy.interpolate.interpn", [table, *wanted], work)

    grids = [within(table.device, np.array, grid) for grid in points]
    cells, fractions, is_outside = [], [], False
    for grid, x, count in zip(grids, wanted, table.shape, strict=True):
        is_rising = grid.shape == (count,) and count > 1 and (grid[1:] > grid[:-1]).all()
        require(is_rising and {grid.dtype.char, x.dtype.char} <= set("dilq"), "a grid is unusual")
        require(not np.isnan(x).any(), "a point is NaN")
        is_outside = is_outside | (x < grid[:1]) | (x > grid[-1:])
        grid = grid.astype(float)
        cell = np.clip(np.searchsorted(grid, x, "right") - 1, 0, count - 2)
        cells.append(cell)
        fractions.append((x - grid[cell]) / (grid[cell + 1] - grid[cell]))
    if bounds_error and np.any(is_outside):
        raise OnHost  # SciPy has the error
    with numpy.errstate(all="ignore"):
        result = (_linear if method == "linear" else _nearest)(table, cells, fractions)
    if not bounds_error and fill_value is not None:
        result = np.where(is_outside, fill_value, result)
    return np.ascontiguousarray(result)


def _nearest(table: Any, cells: list[Any], fractions: list[Any]) -> Any:
    return table[tuple([i + (t > 0.5) for i, t in zip(cells, fractions, strict=True)])]


def _linear(table: Any, cells: list[Any], fractions: list[Any]) -> Any:
    total: Any = 0.0
    for corner in itertools.product((0, 1), repeat=len(cells)):
        weight = math.prod([t if up else 1 - t for up, t in zip(corner, fractions, strict=True)])
        total = total + table[tuple([i + up for i, up in zip(cells, corner, strict=True)])] * weight
    return total
