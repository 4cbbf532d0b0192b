"""How real NumPy, Python and other libraries get at our arrays."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy

from duarray._array import host_access
from duarray._array.array import MIN_SIZE, PLAIN_DEVICE, duarray, export, wrap
from duarray._array.nests import find_arrays
from duarray._devices import exchange, transfers
from duarray._dispatch import modules
from duarray._dispatch.fallback import run_on_host
from duarray._general import general
from duarray._layout import is_numeric
from duarray._ndarray.flags import export_may_become_writeable


def as_real(self: duarray, dtype: Any = None, copy: bool | None = None) -> Any:
    if copy or (dtype is not None and numpy.dtype(dtype) != self.dtype):
        return numpy.array(host_access.values(self), dtype, copy=copy)
    return exchange.shared_on_host(self).view()


def buffer_source(self: duarray, wants_format: bool) -> Any:
    real: Any = exchange.shared_on_host(self)
    if not wants_format and real.dtype.kind in "mM":
        return real.view(numpy.int64)  # NumPy too gives their bytes, but no format
    # NumPy asks for a buffer before it calls `__array__`, and must not get another dtype from it.
    if real.dtype.kind != "S" and not is_numeric(real.dtype):
        seen = numpy.asarray(memoryview(real)).dtype
        if (
            seen != real.dtype
            or seen.metadata != real.dtype.metadata
            or seen.type != real.dtype.type
        ):
            raise BufferError(f"cannot describe dtype {real.dtype} in a buffer")
    return real


def wants_a_lease(self: duarray, frame: FrameType | None) -> bool:
    """Whether NumPy is converting a read-only view, which only a lease lets it make writeable."""
    if not self._is_numeric or self._writeable:
        return False
    return general.name_in_use(frame) in ("asarray", "asanyarray") and export_may_become_writeable(
        self
    )


def array_interface(self: duarray) -> dict[str, Any]:
    frame = sys._getframe().f_back
    asked_for = general.name_in_use(frame)
    # NumPy would prefer this to `__array__`, and lose what it cannot say of the dtype.
    is_direct = asked_for in ("__array_interface__", "getattr", "hasattr")
    if not (is_direct or is_numeric(self.dtype)) or wants_a_lease(self, frame):
        raise AttributeError("__array_interface__")
    if asked_for == "hasattr":  # which drops the value, so nothing need move or stay
        return {}
    with_lease = exchange.shared_on_host(self)
    self._note_address()
    return with_lease.__array_interface__


def _struct(self: duarray) -> Any:
    if not (self._is_numeric and self._is_at_hand and self._writeable):
        raise AttributeError("__array_struct__")
    return export(self, writeable=True).__array_struct__


def _array_function(self: duarray, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not all(kind is duarray or issubclass(kind, numpy.ndarray) for kind in types):
        return NotImplemented
    arrays = find_arrays((*args, *kwargs.values()), [])
    name = modules.public_name(function)
    if not arrays and not hasattr(function, "_implementation"):
        return transfers.within(self.device, modules.ours(function, name), *args, **kwargs)  # like=
    if not arrays or name is None:
        if hasattr(function, "_implementation"):
            return function._implementation(*args, **kwargs)
        return run_on_host(function, function.__name__, args, kwargs, "it takes only real arrays")
    result = modules.ours(function)(*args, **kwargs)
    role = general.role_of(sys._getframe().f_back)
    if role == "library":
        return _unwrapped(result, kwargs.get("out"), lambda array: True)
    if role == "keeper" or not all(map(_is_small, arrays)):
        return result
    return _unwrapped(result, kwargs.get("out"), _is_small)


def for_library(result: Any, out: Any, frame: FrameType) -> Any:
    """The result of a real ufunc, which an installed library may pass straight to C."""
    is_library = general.role_of(frame) == "library"
    return _unwrapped(result, out, lambda array: True) if is_library else result


def _is_small(array: duarray) -> bool:
    return not array._is_numeric or (array.size < MIN_SIZE and array.device is PLAIN_DEVICE)


def _unwrapped(result: Any, out: Any, wanted: Callable[[duarray], bool]) -> Any:
    if type(result) is duarray:
        is_given = any(result is each for each in find_arrays([out], []))
        return export(result, writeable=True) if wanted(result) and not is_given else result
    if isinstance(result, tuple) or type(result) is list:
        items = [_unwrapped(item, out, wanted) for item in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    return result


def _array_wrap(self: duarray, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    if return_scalar and not array.ndim:
        return array[()]
    return (
        wrap(array, self.device) if type(array) is numpy.ndarray and not _is_small(self) else array
    )


def _namespace(self: duarray, *, api_version: str | None = None) -> Any:
    if api_version != numpy.__array_api_version__:  # which NumPy 2.5 claims, but refuses here
        numpy.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
    return importlib.import_module("duarray.array_api")


MEMBERS: dict[str, Any] = {
    "__array__": as_real,
    "__bytes__": lambda self: bytes(host_access.values(self)),
    "__array_struct__": property(_struct),
    "__array_function__": _array_function,
    "__array_wrap__": _array_wrap,
    "__array_namespace__": _namespace,
    "__dlpack__": exchange.dlpack,
    "__dlpack_device__": exchange.dlpack_device,
    "__cuda_array_interface__": property(exchange.cuda_array_interface),
    "__sizeof__": lambda self: object.__sizeof__(self) + self.nbytes * (self.base is None),
    "__complex__": lambda self: complex(host_access.one_value(self)),
}
