"""Fourier transforms through cuFFT. They are asked for unscaled, and over trailing axes."""

from __future__ import annotations

import math
from typing import Any

import cupy
import numpy

from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.packing import check_library_limit, packed
from duarray_cupy._routines.table import routine

ALIGNMENT = 16


def _batch_of(gpu: Gpu, a: Any, dtype: Any, sizes: tuple[int, ...], *, copy: bool = False) -> Any:
    """The input cropped or padded to `sizes`, and contiguous, with one batch axis."""
    shape = a.shape[: -len(sizes)] + sizes
    check_library_limit(math.prod(shape))
    fits = a.shape == shape and a.dtype == dtype and a.flags.c_contiguous
    if copy or not fits or a.data.ptr % ALIGNMENT:
        a = packed(gpu, a, dtype, shape)
    return cupy.ndarray((a.size // math.prod(sizes), *sizes), dtype, a.data)  # views get copied


def _transform(name: str, a: Any, batch: Any, sizes: tuple[int, ...], norm: str) -> Any:
    result = getattr(cupy.fft, name)(batch, sizes, tuple(range(1, batch.ndim)), norm)
    return result.reshape(a.shape[: -len(sizes)] + result.shape[1:])


@routine("fft.fftn")
def fftn(gpu: Gpu, a: Any, s: tuple[int, ...], axes: Any, norm: str) -> Any:
    return _transform("fftn", a, _batch_of(gpu, a, numpy.result_type(a.dtype, 1j), s), s, norm)


@routine("fft.ifftn")
def ifftn(gpu: Gpu, a: Any, s: tuple[int, ...], axes: Any, norm: str) -> Any:
    return _transform("ifftn", a, _batch_of(gpu, a, numpy.result_type(a.dtype, 1j), s), s, norm)


@routine("fft.rfftn")
def rfftn(gpu: Gpu, a: Any, s: tuple[int, ...], axes: Any, norm: str) -> Any:
    dtype = numpy.dtype(numpy.result_type(a.dtype, 1j).char.lower())
    return _transform("rfftn", a, _batch_of(gpu, a, dtype, s), s, norm)


@routine("fft.irfftn")
def irfftn(gpu: Gpu, a: Any, s: tuple[int], axes: Any, norm: str) -> Any:
    """Over one axis only: over more, cuFFT needs a symmetry that NumPy does not."""
    (n,) = s
    batch = _batch_of(gpu, a, numpy.result_type(a.dtype, 1j), (n // 2 + 1,), copy=True)
    # NumPy ignores the imaginary parts that a real signal cannot have, and cuFFT may not.
    batch.imag[:, 0] = 0
    if n % 2 == 0:
        batch.imag[:, -1] = 0
    return _transform("irfftn", a, batch, s, norm)
