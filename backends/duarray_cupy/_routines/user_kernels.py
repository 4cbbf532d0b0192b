"""Users' CUDA source, which CuPy's own classes compile, cache and launch."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator
from typing import Any

import cupy
import numpy
from cupy.cuda import driver

from duarray.backend import kernel_cache
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.table import routine

NAMES = frozenset(["ElementwiseKernel", "ReductionKernel", "RawKernel", "RawKernel.compile"])
"""The host cannot stand in for these routines, so their errors are the user's to see."""


def _built(gpu: Gpu, source: Any, kind: Any, **changes: Any) -> Any:
    if gpu.index not in source._built:
        source._built[gpu.index] = kind(**source._definition | changes)
    return source._built[gpu.index]


def _last_cached() -> int:
    try:
        return os.stat(kernel_cache.folder().parent).st_mtime_ns
    except OSError:
        return 0


@contextlib.contextmanager
def _counted(gpu: Gpu, watched: bool) -> Iterator[None]:
    """CuPy does not say when it compiles, but it then adds a file to its cache."""
    before = _last_cached() if watched else 0
    yield
    if watched:
        gpu.services.report("cache_hit" if _last_cached() == before else "compile")


def _check(name: str, what: str, value: int, least: int, limit: int, whose: str) -> None:
    if not least <= value <= limit:
        raise ValueError(
            f"The kernel {name} cannot be launched with {value} {what}: "
            f"{whose} allows {least} to {limit}."
        )


@routine("ElementwiseKernel")
def elementwise(gpu: Gpu, source: Any, watched: bool, *args: Any, **options: Any) -> Any:
    if "block_size" in options:
        limit = cupy.cuda.Device().attributes["MaxThreadsPerBlock"]
        _check(source.name, "threads in a block", options["block_size"], 1, limit, gpu.info.name)
    kernel = _built(gpu, source, cupy.ElementwiseKernel, no_return=False, return_tuple=True)
    with _counted(gpu, watched):
        outputs = kernel(*args, **options)
    return tuple(outputs or ()) if len(args) == source.nin else ()


@routine("ReductionKernel")
def reduction(gpu: Gpu, source: Any, watched: bool, *args: Any, **options: Any) -> Any:
    with _counted(gpu, watched):
        output = _built(gpu, source, cupy.ReductionKernel)(*args, **options)
    return (output,) if len(args) == source.nin else ()


def _parameter_count(handle: int) -> int:
    """How many arguments a launch will read, or 0 if the driver is too old to say."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        describe = library.cuFuncGetParamInfo
    except (OSError, AttributeError):
        return 0
    count, offset, size = 0, ctypes.byref(ctypes.c_size_t()), ctypes.byref(ctypes.c_size_t())
    while describe(ctypes.c_void_p(handle), ctypes.c_size_t(count), offset, size) == 0:
        count += 1
    return count


class _Raw:
    """A compiled function on one GPU, with the limits that a launch is checked against."""

    def __init__(self, source: Any, log_stream: Any) -> None:
        self.kernel = cupy.RawKernel(**source._definition)
        try:
            self.kernel.compile(log_stream)
        except driver.CUDADriverError as error:
            if "NOT_FOUND" not in str(error):
                raise
            raise ValueError(
                f'The source has no function `extern "C" __global__ void {source.name}(...)`.'
            ) from None
        self.limits = cupy.cuda.Device().attributes
        self.attributes = self.kernel.attributes
        self.parameters = _parameter_count(self.kernel.kernel.ptr)
        self.applied: dict[str, int] = {}

    def apply(self, gpu: Gpu, source: Any) -> None:
        for name, value in source._attributes.items():
            if name == "max_dynamic_shared_size_bytes":
                most = self.limits["MaxSharedMemoryPerBlockOptin"]
                most -= self.attributes["shared_size_bytes"]
                _check(source.name, "bytes of shared memory", value, 0, most, gpu.info.name)
            setattr(self.kernel, name, value)
        self.applied, self.attributes = dict(source._attributes), self.kernel.attributes


def _raw(gpu: Gpu, source: Any, log_stream: Any = None) -> _Raw:
    raw: _Raw | None = source._built.get(gpu.index)
    if raw is None:
        with _counted(gpu, watched=True):
            raw = source._built[gpu.index] = _Raw(source, log_stream)
    else:
        gpu.services.report("cache_hit")
    if raw.applied != source._attributes:
        raw.apply(gpu, source)
    return raw


@routine("RawKernel.compile")
def compile_raw(gpu: Gpu, source: Any, log_stream: Any, attributes: dict[str, int]) -> tuple[()]:
    attributes.update(_raw(gpu, source, log_stream).attributes)
    return ()


@routine("RawKernel")
def launch_raw(
    gpu: Gpu,
    source: Any,
    watched: bool,
    *args: Any,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    shared_mem: int,
) -> tuple[()]:
    raw, name, card = _raw(gpu, source), source.name, gpu.info.name
    if len(args) < raw.parameters:
        raise TypeError(f"The kernel {name} takes {raw.parameters} arguments, not {len(args)}.")
    for axis, extent in zip("xyz", grid, strict=False):
        _check(
            name, f"blocks along {axis}", extent, 1, raw.limits["MaxGridDim" + axis.upper()], card
        )
    for axis, extent in zip("xyz", block, strict=False):
        limit = raw.limits["MaxBlockDim" + axis.upper()]
        _check(name, f"threads along {axis}", extent, 1, limit, card)
    whose = f"for this kernel, {card}"
    limit = raw.attributes["max_threads_per_block"]
    _check(name, "threads in a block", math.prod(block), 1, limit, whose)
    limit = raw.attributes["max_dynamic_shared_size_bytes"]
    whose = f"unless max_dynamic_shared_size_bytes is raised, {card}"
    _check(name, "bytes of shared memory", shared_mem, 0, limit, whose)
    raw.kernel(grid, block, tuple(map(_raw_argument, args)), shared_mem=shared_mem)
    return ()


def _raw_argument(value: Any) -> Any:
    """CuPy takes a value of any layout as a host array of one element."""
    return numpy.frombuffer(value.tobytes(), value.dtype) if type(value) is numpy.void else value
