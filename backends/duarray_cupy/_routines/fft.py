"""Fourier transforms through cuFFT. They are asked for unscaled, and over trailing axes."""

from __future__ import annotations

import functools
import math
from typing import Any

import cupy
import numpy
from cupy.cuda import runtime

from duarray.backend import DeclinedError
from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.packing import check_library_limit, packed
from duarray_cupy._routines.table import routine

ALIGNMENT = 16
FORWARD, INVERSE = -1, 1
# cufftType, by the letters of the input and the output.
TYPES = {"fF": 0x2A, "Ff": 0x2C, "FF": 0x29, "dD": 0x6A, "Dd": 0x6C, "DD": 0x69}

Sizes = tuple[int, ...]


@functools.cache
def _complex_char(char: str) -> str:
    return numpy.result_type(char, 1j).char


def _halved(sizes: Sizes) -> Sizes:
    return *sizes[:-1], sizes[-1] // 2 + 1


def _fitted(gpu: Gpu, a: Any, char: str, sizes: Sizes) -> Any:
    """The input cropped or padded to `sizes`, and contiguous."""
    shape = a.shape[: -len(sizes)] + sizes
    check_library_limit(math.prod(shape))
    fits = a.shape == shape and a.dtype.char == char and a.flags.c_contiguous
    return a if fits and not a.data.ptr % ALIGNMENT else packed(gpu, a, numpy.dtype(char), shape)


def _maker(plan_type: Any) -> Any:
    """From CuPy 14.3 the constructors warn, and CuPy calls twins of theirs that do not."""
    return getattr(plan_type, "_create", plan_type)


def _plan(gpu: Gpu, kind: int, sizes: Sizes, given: Sizes, made: Sizes, count: int) -> Any:
    """A plan has a workspace, so streams do not share one."""
    cache, key = cupy.fft.config.get_plan_cache(), ("duarray", gpu.stream, kind, sizes, count)
    plan = cache.get(key)
    if plan is None:
        from cupy.cuda import cufft  # slow to load, and many programs never need it

        if len(sizes) == 1:
            plan = _maker(cufft.Plan1d)(sizes[0], kind, count)
        else:
            layouts = given, 1, math.prod(given), made, 1, math.prod(made)
            plan = _maker(cufft.PlanNd)(sizes, *layouts, kind, count, "C", len(sizes), made[-1])
        cache[key] = plan
    return plan


def _transform(gpu: Gpu, a: Any, sizes: Sizes, made: Sizes, char: str, direction: int) -> Any:
    batch, given = a.shape[: -len(sizes)], a.shape[-len(sizes) :]
    check_library_limit(math.prod(batch + made))
    kind = TYPES[a.dtype.char + char]
    try:
        plan = _plan(gpu, kind, sizes, given, made, math.prod(batch))
        result = cupy.ndarray(batch + made, char)
        plan.fft(a, result, direction)
    except KeyError as error:  # CuPy has no names for cuFFT's newer statuses
        raise DeclinedError(f"cuFFT failed with status {error}") from error
    return result


def _complex_transform(direction: int, gpu: Gpu, a: Any, s: Sizes, axes: Any, norm: str) -> Any:
    char = _complex_char(a.dtype.char)
    return _transform(gpu, _fitted(gpu, a, char, s), s, s, char, direction)


routine("fft.fftn")(functools.partial(_complex_transform, FORWARD))
routine("fft.ifftn")(functools.partial(_complex_transform, INVERSE))


@routine("fft.rfftn")
def rfftn(gpu: Gpu, a: Any, s: Sizes, axes: Any, norm: str) -> Any:
    char = _complex_char(a.dtype.char)
    return _transform(gpu, _fitted(gpu, a, char.lower(), s), s, _halved(s), char, FORWARD)


@routine("fft.irfftn")
def irfftn(gpu: Gpu, a: Any, s: Sizes, axes: Any, norm: str) -> Any:
    char, half = _complex_char(a.dtype.char), _halved(s)
    spectra = _fitted(gpu, a, char, half)
    if spectra is a:  # cuFFT destroys this input
        spectra = cupy.ndarray(a.shape, a.dtype)
        to, source = spectra.data.ptr, a.data.ptr
        runtime.memcpyAsync(to, source, a.nbytes, runtime.memcpyDeviceToDevice, gpu.stream)
    job = Job("spectra", "make_hermitian", (stored_type(spectra.dtype),))
    fields = [spectra, spectra.size // math.prod(half), *(1, 1, *half)[-3:], s[-1] % 2 == 0]
    job.launch(gpu, 2 * spectra.size // half[-1], *fields)
    return _transform(gpu, spectra, s, s, char.lower(), INVERSE)
