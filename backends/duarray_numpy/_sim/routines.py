"""The simulated device's routines that have no name in NumPy or SciPy, and the way to the rest."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy

from duarray_numpy._sim import scatter

ROUTINES: dict[str, Callable[..., Any]] = {
    "scatter": scatter.scatter,
    "scatter_op": scatter.scatter_op,
}
"""Each takes read-only NumPy arrays, and gives an array or a tuple of them."""


def _pcg64(state: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    bits: Any = numpy.random.PCG64(0)
    bits.state = {**state, "bit_generator": "PCG64"}
    return numpy.random.Generator(bits).random(shape, dtype)


ROUTINES["random.pcg64"] = _pcg64

ROUTINES |= {
    "random.draws": lambda generator, method, count: getattr(generator, method)(count),
    "accumulate": lambda array, op, dtype: op.ufunc.accumulate(array, 1, dtype),
    "argsort_keys": lambda keys: numpy.argsort(keys, kind="stable"),
    "convolve_part": lambda a, v, start, size: numpy.convolve(a, v)[start : start + size],
    "count_values": lambda values, bins: numpy.bincount(values, minlength=bins),
    "sort_keys": numpy.sort,
    "sum_weights": numpy.bincount,
}
ROUTINES["accumulate_in_order"] = ROUTINES["accumulate"]


def _csr_product(values: Any, columns: Any, starts: Any, dense: Any) -> Any:
    rows = importlib.import_module("scipy.sparse").csr_array
    return rows((values, columns, starts), (len(starts) - 1, len(dense))) @ dense


ROUTINES["scipy.sparse.csr_product"] = _csr_product


def routine_for(name: str) -> Any:
    if name in ROUTINES:
        return ROUTINES[name]
    if name.startswith("scipy."):
        module, _, function = name.rpartition(".")
        return getattr(importlib.import_module(module), function)
    return functools.reduce(getattr, name.split("."), numpy)
