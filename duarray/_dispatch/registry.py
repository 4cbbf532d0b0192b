"""Which NumPy functions have an implementation here, and the one way in which they are called."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy

from duarray._array import nearby
from duarray._array.array import MIN_SIZE, NUMBERS, PLAIN_DEVICE, current_device, duarray
from duarray._array.nests import find_arrays
from duarray._dispatch.fallback import NOT_AN_ARRAY, Results, run_on_host
from duarray._recording.replay import Replayed
from duarray.backend import DeclinedError

Function = TypeVar("Function", bound=Callable[..., Any])
Trigger = Callable[[Sequence[Any], Mapping[str, Any]], bool]
Quick = Callable[[Sequence[Any], Mapping[str, Any]], Any]
"""Tried ahead of all checks. It gives the result of a call that it knows, and None for others."""

FUSES, VIEW, LIBRARY, HOST = "fuses", "view", "device library", "host"
NO_IMPLEMENTATION = "it has no device implementation"

ALWAYS = 64  # for `replayed`

_DTYPES = [numpy.dtype(char) for char in "?bBhHiIlLqQefdFD"]
_NUMERIC_DTYPES = frozenset(map(id, _DTYPES))  # by identity: metadata does not count in `==`
_SIMPLE = NUMBERS | {str, type, slice, range, type(None), type(...), *map(type, _DTYPES)}
# Given at most two arguments, these only read them, keep no view, and do no more work than the
# product of their sizes or, for vectors, than their length.
_READERS = frozenset(
    prefix + name
    for name in "sum prod mean var std min max argmin argmax any all dot copy".split()
    for prefix in ("", "ndarray.")
) | {"matmul", "linalg.norm"}
_MAKERS = frozenset(
    name + suffix for name in ("empty", "zeros", "ones", "full") for suffix in ("", "_like")
) | {"arange", "eye", "identity"}


class OnHost(Exception):  # noqa: N818 - an outcome, not an error
    """Raised by an implementation when NumPy on the host is the right place. Not a fallback."""


class Implementation(NamedTuple):
    """`function` has NumPy's signature. It raises `DeclinedError` to fall back, or `OnHost`."""

    function: Callable[..., Any]
    how: str  # for the table in the docs
    when: Trigger
    quick: Quick | None = None


IMPLEMENTATIONS: dict[str, Implementation] = {}


def any_managed(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    for value in args:
        if type(value) is duarray and value._plain is None:
            return True
    return any(array._plain is None for array in find_arrays((*args, *kwargs.values()), []))


def may_grow(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """For functions that can make large work out of small operands."""
    arrays = find_arrays((*args, *kwargs.values()), [])
    sizes = [MIN_SIZE if array._plain is None else max(array._plain.size, 1) for array in arrays]
    return bool(arrays) and math.prod(sizes) >= MIN_SIZE


def always(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return True


def implements(
    *names: str,
    how: str = FUSES,
    when: Trigger = any_managed,
    quick: Quick | None = None,
    replayed: int = 0,
) -> Callable[[Function], Function]:
    """Register a function under NumPy's names, such as "sum", "linalg.norm" or "ndarray.fill".

    Calls with up to `replayed` positional arguments may be replayed. Given real numbers and only
    `replay.KEYWORDS`, such a function must warn of nothing but a number that overflows.
    """

    def register(function: Function) -> Function:
        for name in names:
            if name in IMPLEMENTATIONS:
                raise ValueError(f"{name} already has an implementation")
            if replayed:
                cached = Replayed(function, replayed)
                IMPLEMENTATIONS[name] = Implementation(cached, how, when, cached.again)
            else:
                IMPLEMENTATIONS[name] = Implementation(function, how, when, quick)
        return function

    return register


def attempt(
    implementation: Callable[..., Any],
    numpy_function: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """Call the implementation, and NumPy's function if that will not do the work."""
    reason: str | None
    try:
        return implementation(*args, **kwargs)
    except OnHost:
        reason = None
    except DeclinedError as declined:
        reason = str(declined)
    except ValueError as error:
        if NOT_AN_ARRAY not in str(error):
            raise
        reason = "an argument is of another type"
    except TypeError:
        if _binds(implementation, args, kwargs):
            raise
        reason = "its arguments are unusual"  # nothing has run, and NumPy will judge them
    return run_on_host(numpy_function, name, args, kwargs, reason)


def _binds(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A wrapper that passes its arguments on names their taker in `__wrapped__`."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def dispatch(
    numpy_function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call our implementation of `name`, or NumPy's.

    Calls with only small host arrays and simple values never leave this function: each helper
    would add about a tenth to their time.
    """
    found = IMPLEMENTATIONS.get(name)
    reals, pairs, work, vectors = [], [], 1, True
    for value in args:
        kind = type(value)
        if kind is duarray:
            real = value._small
            if real is None and name in _READERS and len(args) <= 2:
                real = nearby.small(value)
            if real is None:
                break
            pairs.append((value, real))
            value, work, vectors = real, work * real.size, vectors and real.ndim == 1
        elif kind is tuple or kind is list:
            if not _SIMPLE.issuperset(map(type, value)):
                value, work, vectors = _small_items(value, pairs), MIN_SIZE, False
                if value is None:
                    break
        elif kind not in _SIMPLE:
            break
        reals.append(value)
    else:
        if (
            (pairs or current_device.get() is PLAIN_DEVICE)
            and (not kwargs or _SIMPLE.issuperset(map(type, kwargs.values())))
            and (
                found is None
                or found.when is any_managed
                or (name in _READERS and pairs and (vectors or work < MIN_SIZE))
                or (name in _MAKERS and _makes_little(name, args, kwargs))
                or not found.when(args, kwargs)
            )
        ):
            result = numpy_function(*reals, **kwargs)
            if type(result) in _SIMPLE:
                return result
            if not (
                type(result) is numpy.ndarray
                and result.ndim
                and result.size < MIN_SIZE
                and id(result.dtype) in _NUMERIC_DTYPES
            ):
                return Results(pairs, PLAIN_DEVICE, args).wrapped(result)
            array, base = duarray(), result.base
            array._small = array._plain = result
            for value, real in pairs:
                if result is real:
                    return value
                if base is not None and (base is real or base is real.base):
                    array._base = getattr(value, "_base", value)
            return array
    if found is None:
        reason = None if name.startswith("testing.") else NO_IMPLEMENTATION
        return run_on_host(numpy_function, name, args, kwargs, reason)
    if found.quick is not None and (result := found.quick(args, kwargs)) is not None:
        return result
    if not found.when(args, kwargs):
        return run_on_host(numpy_function, name, args, kwargs)
    if any(map(_may_override, set(map(type, args)) - _SIMPLE)):
        return run_on_host(numpy_function, name, args, kwargs, "an argument is of another type")
    return attempt(found.function, numpy_function, name, args, kwargs)


def _small_items(sequence: Any, pairs: list[tuple[duarray, Any]]) -> Any:
    """The sequence with real arrays for ours, if it holds only small ones and simple values."""
    items = []
    for item in sequence:
        kind = type(item)
        if kind is duarray and item._small is not None:
            pairs.append((item, item._small))
            item = item._small
        elif kind not in _SIMPLE and not (
            (kind is tuple or kind is list) and _SIMPLE.issuperset(map(type, item))
        ):
            return None
        items.append(item)
    return type(sequence)(items)


def _makes_little(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    if not args or current_device.get() is not PLAIN_DEVICE:
        return False
    first = args[0]
    if name.endswith("_like"):
        return type(first) is duarray and len(args) <= 2 and "shape" not in kwargs
    if name == "arange":
        whole = len(args) <= 3 and not kwargs and {int}.issuperset(map(type, args))
        return whole and 2 * max(map(abs, args)) < MIN_SIZE
    if name in ("eye", "identity"):
        return type(first) is int and first**2 < MIN_SIZE and len(args) == 1 and "M" not in kwargs
    if type(first) is int:
        return first < MIN_SIZE
    return (
        type(first) is tuple and {int}.issuperset(map(type, first)) and math.prod(first) < MIN_SIZE
    )


def _may_override(kind: type) -> bool:
    return kind is not duarray and kind is not numpy.ndarray and hasattr(kind, "__array_function__")


def _on_host(*args: Any, **kwargs: Any) -> Any:
    raise OnHost


def belongs_on_host(*names: str) -> None:
    """Mark functions whose purpose is to take values out, such as printing and saving."""
    implements(*names, how=HOST, when=lambda args, kwargs: False)(_on_host)
