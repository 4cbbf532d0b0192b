"""The NumPy functions that CuPy's libraries stand in for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import cupy
from cupy.cuda.compiler import CompileException

from duarray.backend import DeclinedError, DeviceArray
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines import (
    convolution,  # noqa: F401
    counting,  # noqa: F401 - each registers its routines
    cupyx_scipy,  # noqa: F401
    fft,  # noqa: F401
    filters,  # noqa: F401
    linalg,  # noqa: F401
    matmul,  # noqa: F401
    nonzero,  # noqa: F401
    random,  # noqa: F401
    regions,  # noqa: F401
    scans,  # noqa: F401
    scatter,  # noqa: F401
    sorting,  # noqa: F401
    sparse,  # noqa: F401
    splines,  # noqa: F401
    user_kernels,
)
from duarray_cupy._routines.table import ROUTINES


def call(gpu: Gpu, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if name not in ROUTINES:
        raise DeclinedError(f"the cuda backend has no {name}")
    keywords = {key: _as_cupy(value) for key, value in options.items()}
    try:
        result = ROUTINES[name](gpu, *map(_as_cupy, args), **keywords)
    except ImportError as error:
        raise DeclinedError(f"a CUDA library failed to load: {error}") from error
    except CompileException as error:  # of one of CuPy's own kernels
        if name in user_kernels.NAMES:
            raise
        raise gpu.failed_to_compile(error) from error
    given = {v.memory.mem.ptr for v in (*args, *options.values()) if type(v) is DeviceArray}
    if isinstance(result, tuple):
        return tuple([_as_result(part, given) for part in result])
    return _as_result(result, given)


def _as_cupy(value: Any) -> Any:
    if type(value) is not DeviceArray:
        return value
    return cupy.ndarray(value.shape, value.dtype, value.memory + value.offset, value.strides)


def _as_result(array: Any, taken: set[int]) -> DeviceArray:
    """A result must start an allocation of its own: kernels count on that alignment."""
    compact = array.flags.c_contiguous or array.flags.f_contiguous
    if not compact or array.data.ptr != array.data.mem.ptr or array.data.ptr in taken:
        array = array.copy()
    taken.add(array.data.ptr)
    return DeviceArray(array.data, array.dtype, array.shape, array.strides)
