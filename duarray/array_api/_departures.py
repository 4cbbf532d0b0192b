"""The functions for which the standard asks more than NumPy gives, or something else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import duarray
from duarray._dispatch.offloading import np
from duarray._memory.devices import Device

_FAMILIAR = (numpy.ndarray, numpy.generic, bool, int, float, complex, list, tuple)


def _is_from_a_device_library(value: Any) -> bool:
    if isinstance(value, _FAMILIAR):
        return False
    from array_api_compat import is_cupy_array, is_jax_array, is_torch_array

    return bool(is_cupy_array(value) or is_torch_array(value) or is_jax_array(value))


def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    """An array with the values of `obj`. CuPy's, PyTorch's and JAX's come by DLPack."""
    if _is_from_a_device_library(obj):
        obj = np.from_dlpack(obj)
    if device is not None and type(obj) is duarray:
        moved = obj.to_device(device) if copy is not False else obj
        if copy is False and obj.device != Device(device):
            raise ValueError(f"Unable to avoid a copy from {obj.device} to {device}.")
        return np.asarray(moved, dtype, copy=copy if moved is obj else None)
    return np.asarray(obj, dtype, device=device, copy=copy)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    """`x` with another dtype."""
    result = np.asarray(x).astype(dtype, copy=copy)
    return result if device is None else result.to_device(device)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`x` held within bounds, which do not change its dtype."""
    x = np.asarray(x)
    return np.asarray(np.clip(x, min, max), device=x.device).astype(x.dtype, copy=False)


def count_nonzero(x: Any, /, *, axis: Any = None, keepdims: bool = False) -> Any:
    """The number of elements that are not zero."""
    return np.sum(np.asarray(x).astype(bool, copy=False), axis, numpy.intp, keepdims=keepdims)


def sort(x: Any, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """A sorted copy of `x`."""
    if not descending:
        return np.sort(x, axis, stable=stable)
    return np.flip(np.sort(np.flip(x, axis), axis, stable=stable), axis)


def argsort(x: Any, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """The indices that sort `x`. Ties keep their order, in either direction."""
    if not descending:
        return np.argsort(x, axis, stable=stable)
    backwards = np.argsort(np.flip(x, axis), axis, stable=stable)
    return x.shape[axis] - 1 - np.flip(backwards, axis)


def unique_values(x: Any, /) -> Any:
    """The distinct elements. They are sorted, since scikit-learn counts on that."""
    return np.unique(x, equal_nan=False)


def expand_dims(x: Any, /, axis: Any = 0) -> Any:
    """`x` with a new axis of length one."""
    return np.expand_dims(x, axis)


def take_along_axis(x: Any, indices: Any, /, axis: int = -1) -> Any:
    """The elements at `indices` along one axis."""
    return np.take_along_axis(x, indices, axis)


def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Any, ...]:
    """Coordinate matrices from coordinate vectors."""
    return tuple(np.meshgrid(*arrays, indexing=indexing))


def _limits(real: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def limits(type: Any, /) -> Any:
        """The limits of a dtype, or of an array's."""
        return real(type.dtype if isinstance(type, numpy.ndarray) else type)

    return limits


def _frequencies(name: str) -> Callable[..., Any]:
    def frequencies(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Any:
        """The sample frequencies of a transform of length `n`."""
        return asarray(getattr(numpy.fft, name)(n, d), dtype, device=device)

    return frequencies


def _as_complex(values: Any) -> Any:
    return values.astype(numpy.promote_types(values.dtype, numpy.complex64), copy=False)


def eig(x: Any, /) -> Any:
    """Eigenvalues and eigenvectors, complex whatever their values."""
    result = np.linalg.eig(x)
    return result._make(map(_as_complex, result))


def eigvals(x: Any, /) -> Any:
    """Eigenvalues, complex whatever their values."""
    return _as_complex(np.linalg.eigvals(x))


_OWN = (
    *(asarray, astype, clip, count_nonzero, sort, argsort),
    *(unique_values, expand_dims, take_along_axis, meshgrid),
)
TOP_LEVEL: dict[str, Any] = {function.__name__: function for function in _OWN}
TOP_LEVEL |= {"finfo": _limits(numpy.finfo), "iinfo": _limits(numpy.iinfo)}
FFT = {name: _frequencies(name) for name in ("fftfreq", "rfftfreq")}
LINALG = {"eig": eig, "eigvals": eigvals}
