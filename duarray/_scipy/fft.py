"""`scipy.fft`: on a device its Fourier transforms are NumPy's, and its cosine ones a library's."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import Any

from duarray._dispatch import device_library
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import OnHost
from duarray._scipy.table import array_of, implements, is_whole, require

CORES = os.cpu_count() or 1
NORMS = (None, "backward", "ortho", "forward")


def cost_of_transform(shape: Sequence[int], axes: Sequence[int]) -> int:
    return math.prod(shape) * math.prod([shape[axis] for axis in axes]).bit_length() // 2


def _listed(value: Any) -> list[int]:
    values = [value] if is_whole(value) else value
    if type(values) not in (list, tuple, range) or not all(map(is_whole, values)) or not values:
        raise OnHost
    return list(map(int, values))


def _checked(
    name: str, x: Any, sizes: Any, axes: Any, norm: Any, workers: Any
) -> tuple[Any, Any, list[int]]:
    """SciPy has the error for what this does not pass."""
    if workers is not None and not (is_whole(workers) and workers and workers >= -CORES):
        raise OnHost
    x, sizes = array_of(x), None if sizes is None else _listed(sizes)
    axes = _listed(range(-(len(sizes) if sizes else x.ndim), 0) if axes is None else axes)
    distinct = {axis % x.ndim for axis in axes if -x.ndim <= axis < x.ndim}
    if len(distinct) != len(axes) or norm not in NORMS:
        raise OnHost
    if sizes and (len(sizes) != len(axes) or min(sizes) < 1):
        raise OnHost
    device_library.settle(f"scipy.fft.{name}", [x], cost_of_transform(x.shape, axes))
    if x.dtype.char not in "fdFD":
        x = x.astype("f" if x.dtype.char == "e" else "d")
    return x, sizes, axes


def _fourier(
    kind: str,
    default_axes: Any,
    /,
    x: Any,
    s: Any = None,
    axes: Any = ...,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    *,
    plan: None = None,
) -> Any:
    if plan is not None:
        raise OnHost
    x, sizes, axes = _checked(kind, x, s, default_axes if axes is ... else axes, norm, workers)
    is_empty = kind == "irfft" and not sizes and x.shape[axes[-1]] == 1
    if (kind == "rfft" and x.dtype.kind == "c") or is_empty:
        raise OnHost
    return np.ascontiguousarray(getattr(np.fft, f"{kind}n")(x, sizes, axes, norm))


def _fourier_of_one_axis(
    kind: str, /, x: Any, n: Any = None, axis: Any = -1, *more: Any, **options: Any
) -> Any:
    is_known = len(more) < 4 and options.keys() <= {"norm", "overwrite_x", "workers", "plan"}
    if not (is_known and is_whole(axis) and (n is None or is_whole(n))):
        raise OnHost
    return _fourier(kind, None, x, n, axis, *more, **options)


def _trigonometric(
    kind: str,
    /,
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
) -> Any:
    require(is_whole(type) and type in (2, 3), "it is not of type 2 or 3")
    x, sizes, axes = _checked(kind, x, s, axes, norm, workers)
    require(min(sizes or [x.shape[axis] for axis in axes]) > 1, "an axis has one element")
    options = {"type": int(type), "s": sizes, "axes": axes, "norm": norm}
    return device_library.call(
        f"scipy.fft.{kind}n", [x], cost_of_transform(x.shape, axes), **options
    )


def _trigonometric_of_one_axis(
    kind: str,
    /,
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
) -> Any:
    if not (is_whole(axis) and (n is None or is_whole(n))):
        raise OnHost
    return _trigonometric(kind, x, type, n, axis, norm, overwrite_x, workers)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    implements(f"fft.{_kind}")(functools.partial(_fourier_of_one_axis, _kind))
    implements(f"fft.{_kind}2")(functools.partial(_fourier, _kind, (-2, -1)))
    implements(f"fft.{_kind}n")(functools.partial(_fourier, _kind, None))
for _kind in ("dct", "idct", "dst", "idst"):
    implements(f"fft.{_kind}")(functools.partial(_trigonometric_of_one_axis, _kind))
    implements(f"fft.{_kind}n")(functools.partial(_trigonometric, _kind))
