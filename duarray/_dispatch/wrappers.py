"""Objects that stand for NumPy's functions, methods, ufuncs, classes and indexers.

The core serves their calls where it can. The Python behind them loads only when it cannot.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, final

import numpy

from duarray._dispatch import sizing
from duarray._general import general
from duarray._native import core

DISPATCHER = type(numpy.sum)
NO_IMPLEMENTATION = "it has no device implementation"


class Function(core.Function):
    """Equal to the NumPy function that it wraps, so that tables for `__array_function__` work."""

    def _general(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return general.call_function(self, args, options)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        # A builtin does not become a method when it is kept on a class.
        binds = instance is not None and type(self._real) in (types.FunctionType, DISPATCHER)
        return types.MethodType(self, instance) if binds else self

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> Any:
        return self.__qualname__


class Method(core.Function):
    def _general(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return general.call_method(self, args, options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return self.__qualname__


def named(wrapper: core.Function, module: str, qualified_name: str) -> Any:
    """Give a wrapper its name, and the documentation and the signature of what it wraps."""
    vars(wrapper).update(
        __wrapped__=wrapper._real,
        __doc__=wrapper._real.__doc__,
        __module__=module,
        __qualname__=qualified_name,
        __name__=qualified_name.rpartition(".")[2],
    )
    return wrapper


def function(real: Callable[..., Any], path: str) -> Any:
    """Our version of `real`, which is at `path` under `numpy`."""
    module, _, name = f"duarray.{path}".rpartition(".")
    return named(Function(real, path, sizing.rule_for(path)), module, name)


@final
class _UfuncMethod(Function):
    __self__: Ufunc

    def _general(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return general.call_ufunc_method(self.__self__._real, self.__name__, args, options)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self.__name__)


def _ufunc_method(name: str) -> functools.cached_property[Any]:
    def make(ufunc: Ufunc) -> Any:
        path = f"ufunc.{name}"
        method = _UfuncMethod(getattr(ufunc._real, name), path, sizing.rule_for(path))
        method.__self__ = ufunc
        return named(method, ufunc.__module__, path)

    return functools.cached_property(make)


@final
class Ufunc(core.Ufunc):
    """It passes for NumPy's."""

    reduce, accumulate, reduceat, outer, at = map(
        _ufunc_method, ("reduce", "accumulate", "reduceat", "outer", "at")
    )

    def __init__(self, real: numpy.ufunc, module: str) -> None:
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__, self.__doc__ = module, real.__doc__

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return numpy.ufunc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __dir__(self) -> list[str]:
        return dir(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __reduce__(self) -> str:
        return self.__name__

    def __reduce_ex__(self, protocol: Any) -> str:
        return self.__name__


_ufuncs: dict[numpy.ufunc, Ufunc] = {}


def ufunc(real: numpy.ufunc, module: str = "duarray") -> Ufunc:
    return _ufuncs.get(real) or _ufuncs.setdefault(real, Ufunc(real, module))


class Indexer:
    """`r_`, `mgrid` and their like."""

    __module__ = "duarray"

    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name, self.__doc__ = real, name, real.__doc__
        self._get = Function(real.__getitem__, name, sizing.rule_for(name))

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __reduce__(self) -> str:
        return self._name


class Constructor(type):
    _real: type

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return general.run_on_host(cls._real, cls.__name__, args, kwargs, NO_IMPLEMENTATION)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._real, name)


def constructor(real: type) -> type:
    """For a class of NumPy's that writes only to real arrays. Its instances are NumPy's own."""
    members = {"_real": real, "__module__": "duarray", "__doc__": real.__doc__}
    return Constructor(real.__name__, (), members)


for _kind in (Function, _UfuncMethod, Ufunc):
    core.make_callable(_kind)
core.make_callable(Method, is_method=True)
