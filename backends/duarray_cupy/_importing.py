"""Imports CuPy, which by itself fails to import or compile where it cannot write to its cache."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from duarray.backend import kernel_cache


class _Forgiving:
    """CuPy's store for the kernels that it compiles, with a fault costing only a compile."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def load(self, *args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._store.load(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(OSError):
            self._store.save(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


def _cache_root() -> str | None:
    try:
        root = kernel_cache.folder().parent
        kernel_cache.make_private(root)
    except OSError:
        return None
    return str(root)


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


def import_cupy() -> Any:
    root = _cache_root()
    # With no folder of its own it needs one that exists, to which it then writes nothing.
    with _variable("CUPY_CACHE_DIR", root or os.sep), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about optional parts that we do not use
        import cupy
    compiler: Any = sys.modules.get("cupy.cuda.compiler")
    store = getattr(compiler, "_kernel_cache_backend", None)
    if root is None or store is None:
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    else:
        compiler._kernel_cache_backend = _Forgiving(store)
    return cupy
