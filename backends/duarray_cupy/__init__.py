"""Runs planned kernels on NVIDIA GPUs: our own CUDA C++, with CuPy for memory and libraries.

Importing this package does not import CuPy; starting the backend does.
"""

from __future__ import annotations

from duarray.backend import Backend, BackendUnavailableError, Services
from duarray_cupy._importing import import_cupy

_REMEDY = (
    "A GPU needs NVIDIA's driver, and duarray's cuda12 or cuda13 extra to match the CUDA version "
    "that nvidia-smi shows."
)


def start(services: Services) -> Backend:
    """The backend, or `BackendUnavailableError` with the cause and the remedy."""
    stage = "CuPy failed to import"
    try:
        cupy = import_cupy()
        stage = "CUDA found no usable device"
        if not cupy.cuda.runtime.getDeviceCount():
            raise RuntimeError("the device count is 0")
        stage = "CUDA's compiler library, NVRTC, failed to load"
        cupy.cuda.nvrtc.getVersion()
        stage = "CUDA failed to start"
        from duarray_cupy._backend import CupyBackend

        return CupyBackend(services)
    except Exception as cause:
        detail = " ".join(f"{type(cause).__name__}: {cause}".split())[:300]
        raise BackendUnavailableError(f"{stage} ({detail}). {_REMEDY}") from cause
