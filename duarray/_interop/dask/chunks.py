"""Our arrays as the chunks of `dask.array`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.array
import numpy
from dask.array import dispatch, register_chunk_type
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._array.array import duarray
from duarray._devices.transfers import asnumpy
from duarray._dispatch.offloading import np


class PCG64(numpy.random.PCG64):
    """NumPy's own stream. Dask takes its generators from the package that defines this class."""


def _count(
    x: Any, *, axis: Any = None, keepdims: bool = False, dtype: Any = float, **_: Any
) -> Any:
    return np.sum(
        np.broadcast_to(np.ones_like(x, dtype, shape=()), x.shape), axis, keepdims=keepdims
    )


def _count_numbers(x: Any, **options: Any) -> Any:
    return np.sum(~np.isnan(x), **options)


def _percentile(x: Any, *args: Any, **kwargs: Any) -> Any:
    return dispatch.percentile_lookup.dispatch(numpy.ndarray)(x, *args, **kwargs)


def _to_ours(chunk: Any) -> Any:
    """A copy: a graph may keep the original, and work on shared memory does not fuse."""
    return chunk if type(chunk) is duarray else np.array(dispatch.to_numpy_dispatch(chunk))


def _filled(name: str) -> Callable[..., Any]:
    def create(*args: Any, meta: Any = None, **kwargs: Any) -> Any:
        with dask.config.set({"array.backend": "numpy"}):
            meta = np.empty(0) if meta is None else meta
            return getattr(dask.array, name)(*args, meta=meta, **kwargs)

    return create


class Backend(ArrayBackendEntrypoint):  # type: ignore[misc]
    """What `array.backend: duarray` and `x.to_backend("duarray")` select."""

    ones, zeros, empty, full = (
        staticmethod(_filled(name)) for name in ("ones", "zeros", "empty", "full")
    )

    @staticmethod
    def arange(*args: Any, like: Any = None, **kwargs: Any) -> Any:
        like = np.empty(0) if like is None else like
        with dask.config.set({"array.backend": "numpy"}):
            return dask.array.arange(*args, like=like, **kwargs)

    @property
    def RandomState(self) -> Any:  # noqa: N802 - Dask's name
        from duarray.random import RandomState

        return RandomState

    @property
    def default_bit_generator(self) -> Any:
        return PCG64

    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return _to_ours

    @classmethod
    def to_backend(cls, data: Any, **kwargs: Any) -> Any:
        return data if type(data._meta) is duarray else data.map_blocks(_to_ours, **kwargs)


register_chunk_type(duarray)
array_creation_dispatch.register_backend("duarray", Backend())
for _lookup, _function in (
    (dispatch.concatenate_lookup, np.concatenate),
    (dispatch.take_lookup, np.take),
    (dispatch.tensordot_lookup, np.tensordot),
    (dispatch.einsum_lookup, np.einsum),
    (dispatch.empty_lookup, np.empty),
    (dispatch.numel_lookup, _count),
    (dispatch.nannumel_lookup, _count_numbers),
    (dispatch.percentile_lookup, _percentile),
    (dispatch.to_numpy_dispatch, asnumpy),
):
    _lookup.register(duarray, _function)
