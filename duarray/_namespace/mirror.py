"""Makes each of NumPy's public modules and functions available under `duarray`, on first use."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from duarray._memory.devices import Device
from duarray._namespace import placement, registry, ufuncs
from duarray._namespace.array import current_device, duarray, wrap

# These take no array data, or only look at attributes, and are NumPy's own objects here.
UNWRAPPED = frozenset(
    "isscalar iterable isfortran issubdtype isdtype promote_types broadcast_shapes seterr geterr "
    "seterrcall geterrcall setbufsize getbufsize set_printoptions get_printoptions printoptions "
    "show_config show_runtime get_include info test datetime_data typename frompyfunc "
    "lib.array_utils.normalize_axis_index lib.array_utils.normalize_axis_tuple".split()
)
UNWRAPPED_MODULES = ("typing", "dtypes", "exceptions", "f2py", "version", "distutils", "core")
INDEXERS = frozenset(["r_", "c_", "mgrid", "ogrid"])
# These return their argument if it needs no change. For a real array, they return ours over it.
CONVERSIONS = frozenset(["array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"])

OVERRIDES: dict[str, Callable[[], Any]] = {}
"""Makers of the objects that are our own rather than wrappers, by name."""

_functions: dict[int, Callable[..., Any]] = {}
_FUNCTION_TYPES = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type(numpy.sum))


def public_name(function: Any) -> str | None:
    """A function's name without the leading "numpy.", if that is where it can be found."""
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__name__", "")
    if vars(numpy).get(name) is function:
        return name
    public = module.startswith("numpy.") and "._" not in module and not name.startswith("_")
    return f"{module[6:]}.{name}" if public else None


def ours(function: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """Our version of one of NumPy's functions. `name` is for those that do not know their own."""
    found = _functions.get(id(function))
    if found is None:
        name = public_name(function) or name
        assert name is not None
        found = _functions.setdefault(id(function), _wrapper(function, name))
    return found


def _wrapper(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    if name in UNWRAPPED:
        return function
    dispatch, converts, is_like = registry.dispatch, name in CONVERSIONS, name.endswith("_like")

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            return _on_device(kwargs.pop("device"), wrapper, args, kwargs)
        if is_like and args and type(args[0]) is duarray:
            return placement.within(args[0].device, dispatch, function, name, args, kwargs)
        result = dispatch(function, name, args, kwargs)
        if converts and type(result) is numpy.ndarray:
            return wrap(result, current_device.get())
        return result

    module, _, short_name = f"duarray.{name}".rpartition(".")
    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = module, short_name, short_name
    return wrapper


def _on_device(named: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if named is None:
        return function(*args, **kwargs)
    device = Device(named)
    return placement.landed(placement.within(device, function, *args, **kwargs), device)


class _Indexer:
    """`r_`, `mgrid` and their like."""

    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name, self.__doc__ = real, name, real.__doc__

    def __getitem__(self, key: Any) -> Any:
        return registry.dispatch(self._real.__getitem__, self._name, (key,), {})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __reduce__(self) -> str:
        return self._name

    __module__ = "duarray"


def attribute(real: types.ModuleType, name: str) -> Any:
    """What `name` is in our mirror of the module `real`."""
    path = f"{real.__name__}.{name}"[6:]
    if path in OVERRIDES:
        return OVERRIDES[path]()
    value = getattr(real, name)
    if name.startswith("_") or path.startswith(tuple(f"{m}." for m in UNWRAPPED_MODULES)):
        return value
    if isinstance(value, types.ModuleType):
        inside = value.__name__.startswith("numpy.") and sys.modules.get(f"numpy.{path}") is value
        return importlib.import_module(f"duarray.{path}") if inside else _aliased(value, path)
    if isinstance(value, numpy.ufunc):
        return ufuncs.ours(
            value, "duarray" if name in vars(numpy) else f"duarray.{real.__name__[6:]}"
        )
    if path in INDEXERS:
        return _Indexer(value, name)
    is_function = isinstance(value, _FUNCTION_TYPES) or "cython_function" in type(value).__name__
    return ours(value, path) if is_function else value


def _aliased(module: types.ModuleType, path: str) -> types.ModuleType:
    """A module that NumPy offers under another name than its own, as it does `emath`."""
    if not module.__name__.startswith("numpy."):
        return module
    mirrored = types.ModuleType(f"duarray.{path}")
    populate(vars(mirrored), module)
    return sys.modules.setdefault(mirrored.__name__, mirrored)


def populate(namespace: dict[str, Any], real: types.ModuleType) -> None:
    """Make the module with this namespace find the names of `real` when they are asked for."""

    def find(name: str) -> Any:
        if name in ("__path__", "__file__", "__cached__"):
            raise AttributeError(name)
        value = namespace[name] = attribute(real, name)
        return value

    def names() -> list[str]:
        return sorted({*dir(real), *namespace.get("_OWN_NAMES", ())})

    public = [name for name in vars(real) if not name.startswith("_")]
    namespace.update(
        __getattr__=find, __dir__=names, __all__=list(getattr(real, "__all__", public))
    )
    namespace["__doc__"] = namespace.get("__doc__") or real.__doc__


class Finder:
    """Answers `import duarray.x` where `numpy.x` is public and we have no module of that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("duarray.") or "._" in name:
            return None
        try:
            real = importlib.util.find_spec(f"numpy.{name[8:]}")
        except (ImportError, AttributeError):
            return None
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        populate(vars(module), importlib.import_module(f"numpy.{module.__name__[8:]}"))
