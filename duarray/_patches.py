"""Tells a library's own objects from those that a test has put in their place for a while."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Iterator
from typing import Any

import numpy

_PYTHONS = ("builtins", "types", "typing", "_cython")


def _is_foreign(value: Any, package: str) -> bool:
    if type(value) is types.MethodType:
        value = value.__func__
    if type(value) is types.FunctionType:
        maker = value.__globals__.get("__name__")  # `functools.wraps` copies `__module__`
    else:
        maker = value.__module__ if issubclass(type(value), type) else type(value).__module__
    return not str(maker).startswith((package, "numpy", "duarray", *_PYTHONS))


_AT_IMPORT = dict(vars(numpy))


def _has_replaced(name: str, value: Any) -> bool:
    own = _AT_IMPORT.get(name, value)
    return own is not value and not _is_foreign(own, "numpy")


def is_stand_in(module: types.ModuleType, name: str, value: Any) -> bool:
    """Such a value must not be kept, or it would outlast its patch."""
    package = module.__name__.partition(".")[0]
    return (module is numpy and _has_replaced(name, value)) or _is_foreign(value, package)


def in_force() -> dict[str, Any]:
    """The patches of NumPy's main module."""
    changed = [(k, v) for k, v in vars(numpy).copy().items() if _AT_IMPORT.get(k, v) is not v]
    return {name: value for name, value in changed if _has_replaced(name, value)}


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """For loading a part of the engine, whose tables keep NumPy's functions."""
    patches = in_force()
    vars(numpy).update({name: _AT_IMPORT[name] for name in patches})
    try:
        yield
    finally:
        vars(numpy).update(patches)
