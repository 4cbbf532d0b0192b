"""Runs planned kernels on NVIDIA GPUs: our own CUDA C++, with CuPy for memory and libraries.

Importing this package does not import CuPy; starting the backend does.
"""

from __future__ import annotations

import operator

from duarray.backend import Backend, BackendUnavailableError, Services
from duarray_cupy._driver import has_driver, wait_until_awake, wake
from duarray_cupy._importing import import_cupy

__all__ = ["has_driver", "start", "wait_until_awake", "wake"]

_REMEDY = (
    "A GPU needs NVIDIA's driver, and duarray's cuda12 or cuda13 extra to match the CUDA version "
    "that nvidia-smi shows. A card older than compute capability 7.5 needs the cuda12 extra."
)
_WHEN_FULL = "Other programs hold the card's memory; nvidia-smi lists them."
# What every kernel needs of `cupy.cuda` and CuPy does not promise to keep.
UNDOCUMENTED = (
    "function.Module driver.moduleGetFunction driver.launchKernel driver.CUDADriverError "
    "nvrtc.createProgram nvrtc.compileProgram nvrtc.destroyProgram nvrtc.getProgramLog "
    "nvrtc.getCUBIN nvrtc.getPTX nvrtc.getSupportedArchs nvrtc.NVRTCError"
).split()


def start(services: Services) -> Backend:
    """The backend, or `BackendUnavailableError` with the cause and the remedy."""
    stage = "CuPy failed to import"
    try:
        wake()
        cupy = import_cupy()
        wait_until_awake()
        stage = "CUDA found no usable device"
        if not cupy.cuda.runtime.getDeviceCount():
            raise RuntimeError("the device count is 0")
        stage = "CUDA's compiler library, NVRTC, failed to load"
        cupy.cuda.nvrtc.getVersion()
        stage = "This version of CuPy lacks a part that duarray uses"
        operator.attrgetter(*UNDOCUMENTED)(cupy.cuda)
        stage = "CUDA failed to start"
        card = cupy.cuda.runtime.getDeviceProperties(0)
        oldest = divmod(min(cupy.cuda.nvrtc.getSupportedArchs()), 10)
        if (card["major"], card["minor"]) < oldest:
            stage = "The card is too old for this version of CUDA"
            raise RuntimeError(
                f"{card['name'].decode()} has compute capability {card['major']}.{card['minor']}, "
                f"and NVRTC compiles for {oldest[0]}.{oldest[1]} and later"
            )
        from duarray_cupy._backend import CupyBackend

        return CupyBackend(services)
    except Exception as cause:
        detail = " ".join(f"{type(cause).__name__}: {cause}".split())[:300]
        is_full = isinstance(cause, MemoryError) or "out of memory" in detail
        remedy = _WHEN_FULL if is_full else _REMEDY
        raise BackendUnavailableError(f"{stage} ({detail}). {remedy}") from cause
