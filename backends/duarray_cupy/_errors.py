"""What CUDA's errors mean to the engine: make room and try again, or use the host."""

from __future__ import annotations

import re

from duarray.backend import DeclinedError, DeviceLostError

# Each library has an exception class, which only loading it would give us, and CuPy's sorts raise a
# plain RuntimeError. But all of them name their status.
_STATUS = re.compile(r"\b(?:CU[A-Z]+_STATUS_|CUFFT_|CUDA_ERROR_|cudaError)(\w+)")
_SHORTAGES = frozenset(
    [
        *("ALLOC_FAILED", "OUT_OF_MEMORY", "MemoryAllocation"),
        # A library says these when it has no room for its handle, or to load one of its kernels.
        *("NOT_INITIALIZED", "INTERNAL_ERROR", "EXECUTION_FAILED", "EXEC_FAILED", "SETUP_FAILED"),
    ]
)
# From CuPy 14.3 these load a library at its first call, so a missing one is no ImportError.
_LOADERS = ("cuda.", "nvmath.")


def _status(error: RuntimeError) -> str | None:
    found = None if isinstance(error, DeviceLostError) else _STATUS.search(str(error))
    return found[1] if found else None


def is_shortage(error: RuntimeError) -> bool:
    return _status(error) in _SHORTAGES


def translate(error: RuntimeError, *, may_decline: bool = True) -> None:
    """Raise the protocol's error for one of CUDA's, and return for any other.

    Call it outside `with gpu`, which first tells whether the device is lost.
    """
    if is_shortage(error):
        raise MemoryError(f"the GPU may be out of memory: {error}") from error
    if may_decline and (_status(error) or type(error).__module__.startswith(_LOADERS)):
        raise DeclinedError(f"CUDA refused it: {error}") from error
