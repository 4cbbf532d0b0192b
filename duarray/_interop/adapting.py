"""Wraps other libraries' functions and methods, so that they receive real views of our arrays."""

from __future__ import annotations

import builtins
import contextlib
import enum
import sys
import types
from collections.abc import Callable, Mapping
from importlib.machinery import ExtensionFileLoader
from typing import Any, TypeVar, cast

from duarray._interop.libraries import COMPILED
from duarray._native import core

Target = TypeVar("Target")
Replaced = dict[int, Any]
"""Wrappers by the `id` of what they replace, which they keep alive."""

# Cython, pybind11 and nanobind make these types anew in each library. Ufuncs and f2py's functions
# are not among them, since they convert their arguments.
_COMPILED_KINDS = frozenset(
    "builtin_function_or_method builtin_method method_descriptor classmethod_descriptor "
    "wrapper_descriptor cython_function_or_method fused_cython_function instancemethod nb_func "
    "nb_method".split()
)
_SPECIAL_METHODS = frozenset(["__init__", "__call__", "__getitem__", "__setitem__"])
_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow matmul and or xor".split()
OPERATORS = frozenset(
    [f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")]
    + [f"__{name}__" for name in "eq ne lt le gt ge contains".split()]
)


class _Forwarded(str):
    """A class's `__doc__` or `__module__`, which for an instance is that of what it wraps."""

    name: str

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else getattr(instance._real, self.name)


class Adapted(core.Adapter):
    """It passes for the callable that it wraps."""

    __slots__ = ("__weakref__",)

    def __init_subclass__(cls) -> None:
        for name in ("__doc__", "__module__"):
            setattr(cls, name, forwarded := _Forwarded(vars(Adapted)[name]))
            forwarded.name = name

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return type(self._real)

    @property
    def __wrapped__(self) -> Any:
        return self._real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._real, name)

    def __dir__(self) -> list[str]:
        return dir(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._real == other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __getitem__(self, types: Any) -> Any:
        return _wrapper(self._real[types])  # one form of a fused Cython function

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Where the library's name leads here, the pickle is the same as without duarray."""
        real = self._real
        found: Any = sys.modules.get(getattr(real, "__module__", None) or "")
        for name in getattr(real, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        if found is self:
            return real.__qualname__
        return real.__reduce_ex__(protocol) if self._is_in_place else (adapt, (real,))


class _Function(Adapted):
    __slots__ = ()


class _Method(Adapted):
    __slots__ = ()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


class _Class(Adapted):
    __slots__ = ()

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._real)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._real)

    def __or__(self, other: Any) -> Any:
        return self._real | other

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self._real,)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return _Class  # code that is told of a type goes on to use the object as one


core.make_callable(_Function)
core.make_callable(_Class)
core.make_callable(_Method, is_method=True)


def _wrapper(function: Callable[..., Any], *details: bool) -> Any:
    binds = hasattr(type(function), "__get__") and type(function) is not types.MethodType
    return (_Method if binds else _Function)(function, *details)


def wrapped_in_place(function: Any, *, nests: bool = True, has_self: bool = False) -> Any:
    """A wrapper that is to take the function's place in its library."""
    return _wrapper(function, True, nests, has_self)


def _is_compiled(value: Any) -> bool:
    return type(value).__name__ in _COMPILED_KINDS


def _is_usual(name: str, function: Any) -> bool:
    return _is_compiled(function) and (name in _SPECIAL_METHODS or not name.startswith("__"))


def _is_public(name: str, function: Any) -> bool:
    is_function = _is_compiled(function) or type(function) is types.FunctionType
    return is_function and (name in _SPECIAL_METHODS | OPERATORS or not name.startswith("_"))


def wrap_methods(
    kind: type, wanted: Callable[[str, Any], bool] = _is_usual, *, nests: bool = True
) -> Replaced:
    replaced: Replaced = {}
    for name, member in list(vars(kind).items()):
        decorator = type(member) if type(member) in (staticmethod, classmethod) else None
        function = member.__func__ if decorator else member
        if wanted(name, function):
            has_self = decorator is not staticmethod and hasattr(type(function), "__get__")
            wrapper = wrapped_in_place(function, nests=nests, has_self=has_self)
            if type(function) is types.ClassMethodDescriptorType:
                decorator = classmethod
            with contextlib.suppress(TypeError, AttributeError):  # a metaclass may refuse
                core.set_method(kind, name, decorator(wrapper) if decorator else wrapper)
                replaced[id(function)] = wrapper
    return replaced


def _is_made_in(module_name: str, name: str, value: Any) -> bool:
    """A compiled module also holds what it has imported, and may not label its own."""
    home = getattr(value, "__module__", None)
    if home is None:
        return getattr(value, "__self__", None) is None
    if home == "numpy":
        return False  # its types are in every library's hands
    if home == "builtins":
        return isinstance(value, type) and value.__name__ == name and not hasattr(builtins, name)
    path = module_name.split(".")
    family = path[0].strip("_").partition("_")[0]
    return isinstance(home, str) and (home.strip("_").startswith(family) or home == path[-1])


def _has_methods(value: Any) -> bool:
    return issubclass(type(value), type) and not issubclass(value, (BaseException, enum.Enum))


def compiled_classes(module: types.ModuleType, module_name: str) -> list[type]:
    return [
        value
        for each in _with_submodules(module)
        for name, value in vars(each).items()
        if _has_methods(value) and _is_made_in(module_name, name, value)
    ]


def _with_submodules(module: types.ModuleType) -> list[types.ModuleType]:
    """Those that its own compiled code has made, which were never imported."""
    inner = [value for value in vars(module).values() if type(value) is types.ModuleType]
    made = [each for each in inner if each.__name__.startswith(f"{module.__name__}.")]
    return [module, *[m for each in made if each.__spec__ is None for m in _with_submodules(each)]]


def wrap_compiled(module: types.ModuleType, module_name: str) -> Replaced:
    """Wrap, in place, the compiled functions and methods that the module defines."""
    replaced: Replaced = {}
    nests, methods = COMPILED[module_name.partition(".")[0]]
    for names in map(vars, _with_submodules(module)):
        for name, value in names.items():
            if _is_compiled(value) and not name.startswith("__"):
                if _is_made_in(module_name, name, value):
                    wrapper = wrapped_in_place(value, nests=nests)
                    names[name] = replaced.setdefault(id(value), wrapper)
    for kind in compiled_classes(module, module_name) if methods else ():
        replaced |= wrap_methods(kind, nests=nests)
    return replaced


def rebind(replaced: Mapping[int, Any]) -> None:
    """Give the wrappers to the modules that have already imported the originals by name."""
    if not replaced:
        return
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType:
            names = vars(module)
            if not replaced.keys().isdisjoint(map(id, list(names.values()))):
                found = [(name, replaced.get(id(value))) for name, value in list(names.items())]
                names.update({name: wrapper for name, wrapper in found if wrapper is not None})


class _Module(types.ModuleType):
    """Another module, whose names are adapted as they are asked for."""

    def __init__(self, real: types.ModuleType) -> None:
        vars(self).update(__name__=real.__name__, __doc__=real.__doc__, __wrapped__=real)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if isinstance(value, types.ModuleType):
            is_part = value.__name__.partition(".")[0] == self.__name__.partition(".")[0]
            return adapt(value) if is_part else value
        if isinstance(value, type):
            is_own = _has_methods(value) and _is_made_in(self.__name__, name, value)
            return adapt(value) if is_own else value
        return adapt(value) if callable(value) else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)


def adapt(function_or_module: Target) -> Target:
    """The same function, class or module, but one that takes duarray's arrays.

    It receives real NumPy arrays over the same memory, so what it writes reaches ours. A class's
    methods are wrapped in place, since its instances may be made anywhere.
    """
    target: Any = function_or_module
    if issubclass(type(target), (Adapted, _Module)):
        return function_or_module
    if isinstance(target, types.ModuleType):
        if isinstance(getattr(target, "__loader__", None), ExtensionFileLoader):
            for kind in compiled_classes(target, target.__name__):  # which its functions may return
                wrap_methods(kind, _is_public)
        return cast(Target, _Module(target))
    if isinstance(target, type):
        for kind in target.__mro__:
            if _is_made_in(target.__module__, kind.__name__, kind):
                wrap_methods(kind, _is_public)
        makes_its_own = cast(Any, target).__new__ is not object.__new__
        return cast(Target, _Class(target) if makes_its_own else target)
    if not callable(target):
        raise TypeError(
            f"duarray.adapt takes a function, a class or a module, not {type(target).__name__}. "
            "For an object, adapt its class or one of its methods."
        )
    return cast(Target, _wrapper(target))
