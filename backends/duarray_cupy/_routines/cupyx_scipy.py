"""SciPy's functions that `cupyx.scipy` stands in for. The engine has checked their arguments.

SciPy works in float64 whatever it is given. CuPy would work in float32, and flush its subnormals.
"""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

import cupy
import numpy

from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.packing import packed
from duarray_cupy._routines.table import routine

IN_FLOAT64 = """
    convolve convolve1d correlate correlate1d laplace prewitt sobel uniform_filter uniform_filter1d
    gaussian_filter gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace maximum_filter
    maximum_filter1d minimum_filter minimum_filter1d grey_closing grey_dilation grey_erosion
    grey_opening median_filter percentile_filter rank_filter map_coordinates
""".split()
BINARY = "binary_closing binary_dilation binary_erosion binary_opening binary_fill_holes".split()


def _function(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"cupyx.scipy.{module}"), name)


def _as(gpu: Gpu, array: Any, dtype: Any) -> Any:
    """In C order. The array itself, if it already is."""
    is_ready = array.dtype == dtype and array.flags.c_contiguous
    return array if is_ready else packed(gpu, array, numpy.dtype(dtype))


def _uploaded(options: dict[str, Any]) -> dict[str, Any]:
    return {k: cupy.asarray(v) if type(v) is numpy.ndarray else v for k, v in options.items()}


def _in_float64(name: str, gpu: Gpu, image: Any, *more: Any, **options: Any) -> Any:
    if "cval" in options:
        # It goes into the kernel's source, where CuPy knows a NaN only as that very object.
        options["cval"] = numpy.nan if math.isnan(options["cval"]) else float(options["cval"])
    arrays = [_as(gpu, array, float) for array in (image, *more)]
    return _as(gpu, _function(f"ndimage.{name}")(*arrays, **_uploaded(options)), image.dtype)


def _binary(name: str, gpu: Gpu, image: Any, **options: Any) -> Any:
    if name != "binary_fill_holes":
        border = int(options.get("border_value", 0))
        options |= {"brute_force": True, "border_value": border}  # CuPy repeats in no other way
    return _function(f"ndimage.{name}")(_as(gpu, image, bool), **_uploaded(options))


for _names, _run in ((IN_FLOAT64, _in_float64), (BINARY, _binary)):
    for _name in _names:
        routine(f"scipy.ndimage.{_name}")(functools.partial(_run, _name))


@routine("scipy.ndimage.label")
def label(gpu: Gpu, image: Any, structure: Any = None) -> Any:
    labels, count = _function("ndimage.label")(_as(gpu, image, bool), structure)
    return labels, cupy.asarray(numpy.array(count))


@routine("scipy.signal.convolve")
@routine("scipy.signal.convolve2d")
def convolve(gpu: Gpu, signal: Any, weights: Any, mode: str) -> Any:
    """Only the "valid" part. Importing `cupyx.scipy.signal` would load most of CUDA's libraries."""
    options = _uploaded({"weights": weights.astype(float), "mode": "constant"})
    whole = _function("ndimage.convolve")(_as(gpu, signal, float), **options)
    extents = zip(signal.shape, weights.shape, strict=True)
    valid = whole[tuple([slice((m - 1) // 2, n - m // 2) for n, m in extents])]
    if signal.dtype.kind != "f":
        valid = _as(gpu, valid, numpy.int64)  # from which a narrower integer wraps, as SciPy's does
    return _as(gpu, valid, signal.dtype)


def _trigonometric(name: str, gpu: Gpu, x: Any, **options: Any) -> Any:
    wide = _as(gpu, x, numpy.promote_types(x.dtype, float))
    return _as(gpu, _function(f"fft.{name}")(wide, **options), x.dtype)


for _name in ("dctn", "idctn", "dstn", "idstn"):
    routine(f"scipy.fft.{_name}")(functools.partial(_trigonometric, _name))


@routine("scipy.linalg.solve_triangular")
def solve_triangular(gpu: Gpu, a: Any, b: Any, **options: Any) -> Any:
    return _function("linalg.solve_triangular")(a, b, **options)
