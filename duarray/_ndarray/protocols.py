"""How real NumPy, Python and other libraries get at our arrays."""

from __future__ import annotations

import copy
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from duarray._array import callers, host_access, nearby
from duarray._array.array import (
    MIN_SIZE,
    PLAIN_DEVICE,
    become,
    device_of,
    duarray,
    export,
    pin,
    wrap,
)
from duarray._array.nests import find_arrays
from duarray._devices import exchange, transfers
from duarray._dispatch import modules, ufuncs
from duarray._dispatch.fallback import run_on_host
from duarray._layout import is_numeric
from duarray._memory import sharing
from duarray._ndarray import printing

_WANTS_FORMAT = 0x4


def as_real(self: duarray, dtype: Any = None, copy: bool | None = None) -> Any:
    if copy or (dtype is not None and numpy.dtype(dtype) != self.dtype):
        return numpy.array(host_access.values(self), dtype, copy=copy)
    return exchange.shared_on_host(self).view()


def _buffer(self: duarray, flags: int) -> memoryview:
    real: Any = exchange.shared_on_host(self)
    if not flags & _WANTS_FORMAT and real.dtype.kind in "mM":
        return memoryview(real.view(numpy.int64))  # NumPy too gives their bytes, but no format
    view = memoryview(real)
    # NumPy asks for a buffer before it calls `__array__`, and must not get another dtype from it.
    if real.dtype.kind != "S" and not is_numeric(real.dtype):
        seen = numpy.asarray(view).dtype
        if (
            seen != real.dtype
            or seen.metadata != real.dtype.metadata
            or seen.type != real.dtype.type
        ):
            raise BufferError(f"cannot describe dtype {real.dtype} in a buffer")
    return view


class _Memory(numpy.ndarray[Any, Any]):
    """The interface's `data`: to NumPy a buffer, whose holder keeps the memory alive and coherent.

    Other readers expect (address, read-only). They get that, and the array is pinned.
    """

    array: duarray

    def __getitem__(self, index: Any) -> Any:
        return pin(self.array).__array_interface__["data"][index]

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __repr__(self) -> str:
        return f"<{self.size} bytes of an array>"

    __str__ = __repr__


def _interface(self: duarray) -> dict[str, Any]:
    if not is_numeric(self.dtype):
        raise AttributeError("__array_interface__")
    real = exchange.shared_on_host(self)
    span = sharing.Span(real)
    memory = numpy.asarray(span).view(_Memory)
    memory.array = self
    description = {**real.__array_interface__, "strides": real.strides, "offset": span.offset}
    return {**description, "data": memory}


def _struct(self: duarray) -> Any:
    if self._small is None:
        raise AttributeError("__array_struct__")
    return self._small.__array_struct__


def _array_ufunc(
    self: duarray, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any
) -> Any:
    if method == "__call__" and not kwargs and ufuncs.takes_shortcut(ufunc, inputs):
        return ufuncs.ours(ufunc)(*inputs)
    if any(map(ufuncs.is_foreign, (*inputs, *kwargs.get("out", ()), kwargs.get("where")))):
        return NotImplemented
    if method == "__call__":
        return ufuncs.call(ufunc, inputs, kwargs)
    return ufuncs.call_method(ufunc, method, inputs, kwargs)


def _array_function(self: duarray, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not all(kind is duarray or issubclass(kind, numpy.ndarray) for kind in types):
        return NotImplemented
    arrays = find_arrays((*args, *kwargs.values()), [])
    name = modules.public_name(function)
    if not arrays and not hasattr(function, "_implementation"):
        return transfers.within(
            device_of(self), modules.ours(function, name), *args, **kwargs
        )  # like=
    if not arrays or name is None:
        if hasattr(function, "_implementation"):
            return function._implementation(*args, **kwargs)
        return run_on_host(function, function.__name__, args, kwargs, "it takes only real arrays")
    result = modules.ours(function)(*args, **kwargs)
    caller = callers.module_of(sys._getframe().f_back)
    if caller.startswith(callers.WANT_REAL):
        return _unwrapped(result, kwargs.get("out"), lambda array: True)
    if caller.startswith(callers.WANT_OURS) or not all(map(_is_small, arrays)):
        return result
    # Any other library may pass what NumPy's functions give it straight to C.
    return _unwrapped(result, kwargs.get("out"), _is_small)


def _is_small(array: duarray) -> bool:
    if array._plain is not None:
        return True
    return array._layout.size < MIN_SIZE and array._buffer.device is PLAIN_DEVICE


def _unwrapped(result: Any, out: Any, wanted: Callable[[duarray], bool]) -> Any:
    if type(result) is duarray:
        return export(result, writeable=True) if wanted(result) and result is not out else result
    if isinstance(result, tuple) or type(result) is list:
        items = [_unwrapped(item, out, wanted) for item in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    return result


def _array_wrap(self: duarray, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    if return_scalar and not array.ndim:
        return array[()]
    return (
        wrap(array, device_of(self))
        if type(array) is numpy.ndarray and self._plain is None
        else array
    )


def _of_values(name: str) -> Callable[..., Any]:
    """A method that only reads the values, and keeps no view of them."""
    method = getattr(numpy.ndarray, name)

    def read(self: duarray, *args: Any, **kwargs: Any) -> Any:
        real = self._plain
        return method(host_access.values(self) if real is None else real, *args, **kwargs)

    read.__name__, read.__doc__ = name, method.__doc__
    return read


def _of_one_value(name: str) -> Callable[[duarray], Any]:
    """A conversion to a number. It fails by shape alone, so a large array need not move for it."""
    method = getattr(numpy.ndarray, name)

    def convert(self: duarray) -> Any:
        if self._plain is None and self._layout.size > 1:
            return method(numpy.broadcast_to(numpy.zeros((), self.dtype), self.shape))
        return method(host_access.values(self))

    return convert


def _length(self: duarray) -> int:
    real = self._plain
    if real is not None:
        return len(real)
    if not self._layout.shape:
        raise TypeError("len() of unsized object")
    return self._layout.shape[0]


def _iterate(self: Any) -> Any:
    if not self.ndim:
        raise TypeError("iteration over a 0-d array")
    if self._small is not None and self._small.ndim == 1:
        return iter(self._small)
    if self._plain is None and self.ndim == 1 and nearby.window(self) is not None:
        return iter(export(self, writeable=False))  # the lease keeps later writes visible
    return map(self.__getitem__, range(len(self)))


def _contains(self: Any, value: Any) -> bool:
    return bool(modules.ours(numpy.any)(self == value))


def _delete(self: duarray, key: Any) -> None:
    raise ValueError("cannot delete array elements")


def _reduce(self: duarray, protocol: int = 0) -> tuple[Any, ...]:
    """A pickle holds a real array and the name of a public function, so any version opens it."""
    if callers.writes_npy_file(sys._getframe().f_back):  # which must open without duarray
        return tuple(host_access.values(self).__reduce_ex__(protocol))
    if self._plain is not None:
        return modules.ours(numpy.asarray), (self._plain.view(),)
    real = transfers.asnumpy(self)
    if real.strides != self.strides and not self.flags.forc:
        real = numpy.ascontiguousarray(real)  # as NumPy pickles a view with gaps or reversals
    # A loaded array lies in the pickle's own bytes, which we could never adopt, so it is copied.
    return modules.ours(numpy.array), (real,)


def _set_state(self: duarray, state: Any) -> None:
    real = numpy.empty(0)
    real.__setstate__(state)
    become(self, wrap(real.copy("K"), device_of(self)))


def _deep_copy(self: duarray, memo: dict[int, Any]) -> Any:
    if self._plain is not None and self._plain.dtype.hasobject:
        return wrap(copy.deepcopy(self._plain, memo))
    return self.copy("K")


def _namespace(self: duarray, *, api_version: str | None = None) -> Any:
    if api_version != numpy.__array_api_version__:  # which NumPy 2.5 claims, but refuses here
        numpy.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
    return importlib.import_module("duarray.array_api")


PROTOCOLS: dict[str, Any] = {
    "__array__": as_real,
    "__buffer__": _buffer,
    "__bytes__": lambda self: bytes(host_access.values(self)),
    "__array_interface__": property(_interface),
    "__array_struct__": property(_struct),
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "__array_wrap__": _array_wrap,
    "__array_finalize__": lambda self, parent: None,
    "__array_priority__": 0.0,
    "_baseclass": numpy.ndarray,  # or masked arrays would try to view their data as our type
    "__array_namespace__": _namespace,
    "__class_getitem__": classmethod(lambda cls, item: numpy.ndarray.__class_getitem__(item)),
    "__dlpack__": exchange.dlpack,
    "__dlpack_device__": exchange.dlpack_device,
    "__cuda_array_interface__": property(exchange.cuda_array_interface),
    "__len__": _length,
    "__iter__": _iterate,
    "__contains__": _contains,
    "__delitem__": _delete,
    "__reduce__": _reduce,
    "__reduce_ex__": _reduce,
    "__setstate__": _set_state,
    "__repr__": lambda self: repr(printing.printable(self)),
    "__str__": lambda self: str(printing.printable(self)),
    "__format__": lambda self, spec: format(printing.printable(self), spec),
    "__copy__": lambda self: self.copy("K"),
    "__deepcopy__": _deep_copy,
    "__sizeof__": lambda self: object.__sizeof__(self) + self.nbytes * (self.base is None),
    **{
        name: _of_one_value(name)
        for name in ("__bool__", "__int__", "__float__", "__complex__", "__index__")
    },
    **{name: _of_values(name) for name in "item tolist tobytes tofile dump dumps".split()},
}
