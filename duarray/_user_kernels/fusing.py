"""CuPy's `fuse`. The tape fuses any function, so the decorator has only to name the result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from duarray import _events
from duarray._user_kernels.launching import checked_name

MAX_NAMED_LINES = 4096


def fuse(function: Callable[..., Any] | None = None, /, *, kernel_name: str | None = None) -> Any:
    """Mark a function of arrays as one kernel, which `profile()` shows under its own name.

    Written `@fuse`, `@fuse()` or `@fuse(kernel_name=...)`. It works on every backend.
    """
    if kernel_name is not None:
        checked_name(kernel_name)
    if function is None:
        return functools.partial(fuse, kernel_name=kernel_name)
    if not callable(function):
        raise TypeError(f"fuse takes a function, not a {type(function).__name__}.")
    if code := getattr(function, "__code__", None):
        names = _events.kernel_names
        for _, _, number in code.co_lines():
            names[code.co_filename, number] = kernel_name or function.__name__
        for line in list(names)[:-MAX_NAMED_LINES]:
            names.pop(line, None)
    return function


fuse.__module__ = "duarray"
