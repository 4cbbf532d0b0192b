"""SciPy's functions that `cupyx.scipy` stands in for. The engine has checked their arguments."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy

from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.packing import contiguous
from duarray_cupy._routines.table import routine


def _function(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"cupyx.scipy.{module}"), name)


def _trigonometric(name: str, gpu: Gpu, x: Any, **options: Any) -> Any:
    """In float64, since CuPy would flush float32's subnormals."""
    wide = contiguous(gpu, x, numpy.promote_types(x.dtype, float))
    return contiguous(gpu, _function(f"fft.{name}")(wide, **options), x.dtype)


for _name in ("dctn", "idctn", "dstn", "idstn"):
    routine(f"scipy.fft.{_name}")(functools.partial(_trigonometric, _name))


@routine("scipy.linalg.solve_triangular")
def solve_triangular(gpu: Gpu, a: Any, b: Any, **options: Any) -> Any:
    return _function("linalg.solve_triangular")(a, b, **options)
