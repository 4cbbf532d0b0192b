"""Which NumPy functions have an implementation here, and the one way in which they are called."""

from __future__ import annotations

import importlib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy

from duarray._array.array import MIN_SIZE, NUMBERS, duarray
from duarray._array.nests import find_arrays
from duarray._dispatch import sizing
from duarray._dispatch.fallback import refuses_our_type, run_on_host
from duarray._dispatch.wrappers import NO_IMPLEMENTATION
from duarray._native.core import Replayed
from duarray.backend import DeclinedError

Function = TypeVar("Function", bound=Callable[..., Any])
Trigger = Callable[[Sequence[Any], Mapping[str, Any]], bool]
Quick = Callable[[Sequence[Any], Mapping[str, Any]], Any]
"""Tried ahead of all checks. It gives the result of a call that it knows, and None for others."""

FUSES, VIEW, LIBRARY, HOST = "fuses", "view", "device library", "host"

ALWAYS = 64  # for `replayed`

_SIMPLE = NUMBERS | {duarray, numpy.ndarray, str, type, slice, tuple, list, type(None)}
_HELPERS = ("_dispatch.ufuncs", "_dispatch.numpy_creation")
# The modules that register implementations, commonest first. Each is loaded only if it must be.
_CHAPTERS = """
    reduction.statistics indexing.choosing creation.conversion creation.ranges indexing.advanced
    manipulation.views manipulation.joining manipulation.rearranging math.rounding linalg.products
    indexing.taking manipulation.diagonals manipulation.padding math.comparing fft.transforms
    linalg.factorizations linalg.einsum linalg.tensordot reduction.cumulative convolution
    sorting.sort sorting.sets sorting.histograms sorting.quantiles
""".split()


class OnHost(Exception):  # noqa: N818 - an outcome, not an error
    """Raised by an implementation when NumPy on the host is the right place. Not a fallback."""


class Implementation(NamedTuple):
    """`function` has NumPy's signature. It raises `DeclinedError` to fall back, or `OnHost`."""

    function: Callable[..., Any]
    how: str  # for the table in the docs
    when: Trigger
    quick: Quick | None = None


IMPLEMENTATIONS: dict[str, Implementation] = {}


def load_all() -> dict[str, Implementation]:
    _load_until(None)
    return IMPLEMENTATIONS


def _load_until(name: str | None) -> None:
    for module in (*_HELPERS, *[f"_functions.{each}" for each in _CHAPTERS]):
        if name not in IMPLEMENTATIONS:
            importlib.import_module(f"duarray.{module}")


def lookup(name: str) -> Implementation | None:
    if name not in IMPLEMENTATIONS and name in sizing.IMPLEMENTED:
        _load_until(name)
    return IMPLEMENTATIONS.get(name)


def any_large_or_away(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return not all(array._is_at_hand for array in find_arrays((*args, *kwargs.values()), []))


def may_grow(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """For functions that can make large work out of small operands."""
    arrays = find_arrays((*args, *kwargs.values()), [])
    sizes = [max(array.size, 1) if array._is_at_hand else MIN_SIZE for array in arrays]
    return bool(arrays) and math.prod(sizes) >= MIN_SIZE


def always(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return True


def implements(
    *names: str,
    how: str = FUSES,
    when: Trigger = any_large_or_away,
    quick: Quick | None = None,
    replayed: int = 0,
    takes_numbers: bool = False,
) -> Callable[[Function], Function]:
    """Register a function under NumPy's names, such as "sum", "linalg.norm" or "ndarray.fill".

    Calls with up to `replayed` positional arguments may be replayed. Given real numbers, such a
    function must warn of nothing but a number that overflows. `takes_numbers` is as for `Replayed`.
    """

    def register(function: Function) -> Function:
        for name in names:
            if name in IMPLEMENTATIONS:
                raise ValueError(f"{name} already has an implementation")
            if replayed:
                cached = Replayed(function, replayed, takes_numbers)
                IMPLEMENTATIONS[name] = Implementation(cached, how, when)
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
        if not refuses_our_type(error):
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
    """Call our implementation of `name`, or NumPy's."""
    found = lookup(name)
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


def _may_override(kind: type) -> bool:
    return hasattr(kind, "__array_function__")


def _on_host(*args: Any, **kwargs: Any) -> Any:
    raise OnHost


def belongs_on_host(*names: str) -> None:
    """Mark functions whose purpose is to take values out, such as printing and saving."""
    implements(*names, how=HOST, when=lambda args, kwargs: False)(_on_host)


belongs_on_host(*sizing.TAKING_VALUES_OUT.split())
