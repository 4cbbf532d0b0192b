"""NVIDIA's driver without CuPy. It starts on a thread of its own, which holds no lock."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading

_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"


def has_driver() -> bool:
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        return False
    return True


def launch_entry() -> int:
    return ctypes.cast(ctypes.CDLL(_LIBRARY).cuLaunchKernel, ctypes.c_void_p).value or 0


@functools.cache
def _waker() -> threading.Thread:
    # Not a daemon, since the driver must not be torn down while it starts.
    return threading.Thread(target=_make_context, name="duarray", daemon=False)


def _make_context() -> None:
    """CuPy takes the same context, and meets any error again."""
    driver, device, context = ctypes.CDLL(_LIBRARY), ctypes.c_int(), ctypes.c_void_p()
    if not driver.cuInit(0) and not driver.cuDeviceGet(ctypes.byref(device), 0):
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


def wake() -> None:
    if has_driver():
        with contextlib.suppress(RuntimeError):  # it has begun already, or there is no thread
            _waker().start()


def wait_until_awake() -> None:
    if _waker().is_alive():
        _waker().join()
