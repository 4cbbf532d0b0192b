"""Makes each of NumPy's public modules and functions available under `duarray`, on first use."""

from __future__ import annotations

import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy

from duarray._dispatch import wrappers
from duarray._patches import is_stand_in

# These take no array data, or only look at attributes, and are NumPy's own objects here.
UNWRAPPED = frozenset(
    "isscalar iterable isfortran issubdtype isdtype promote_types broadcast_shapes seterr geterr "
    "seterrcall geterrcall setbufsize getbufsize set_printoptions get_printoptions printoptions "
    "show_config show_runtime get_include info test datetime_data typename frompyfunc "
    "lib.array_utils.normalize_axis_index lib.array_utils.normalize_axis_tuple".split()
)
UNWRAPPED_MODULES = ("typing", "dtypes", "exceptions", "f2py", "version", "distutils", "core")
INDEXERS = frozenset(["r_", "c_", "mgrid", "ogrid"])

OVERRIDES: dict[str, Callable[[], Any]] = {}
"""Makers of the objects that are our own rather than wrappers, by name."""

_functions: dict[int, Callable[..., Any]] = {}
_FUNCTION_TYPES = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    wrappers.DISPATCHER,
)


def public_name(function: Any) -> str | None:
    """A function's name without the leading "numpy.", if that is where it can be found."""
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__name__", "")
    if vars(numpy).get(name) is function:
        return name
    module = module.partition("._")[0]
    public = module.startswith("numpy.") and not name.startswith("_")
    is_there = public and getattr(sys.modules.get(module), name, None) is function
    return f"{module[6:]}.{name}" if is_there else None


def ours(function: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """Our version of one of NumPy's functions. `name` is for those that do not know their own."""
    found = _functions.get(id(function))
    if found is None:
        name = public_name(function) or name
        assert name is not None
        wrapper = function if _is_unwrapped(name) else wrappers.function(function, name)
        found = _functions.setdefault(id(function), wrapper)
    return found


def _is_unwrapped(name: str) -> bool:
    if name.startswith("testing."):  # the rest pass their arguments on to the user's own code
        return not name.endswith(("equal", "close", "less", "ulp", "compare"))
    return name in UNWRAPPED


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
        return wrappers.ufunc(
            value, "duarray" if name in vars(numpy) else f"duarray.{real.__name__[6:]}"
        )
    if path in INDEXERS:
        return wrappers.Indexer(value, name)
    if path == "nditer":
        return wrappers.constructor(value)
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
        if name in vars(real) and is_stand_in(real, name, vars(real)[name]):
            return vars(real)[name]
        value = attribute(real, name)
        # A name that NumPy makes afresh at each use is deprecated, and must warn each time.
        return namespace.setdefault(name, value) if name in vars(real) else value

    def names() -> list[str]:
        return sorted({*dir(real), *namespace["__all__"], *namespace.get("_OWN_NAMES", ())})

    public = [name for name in vars(real) if not name.startswith("_")]
    namespace.update(
        __getattr__=find, __dir__=names, __all__=list(getattr(real, "__all__", public))
    )
    namespace["__doc__"] = namespace.get("__doc__") or real.__doc__
