"""Which NumPy functions have an implementation here, and the one way in which they are called."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from duarray._namespace.array import MIN_SIZE, duarray
from duarray._namespace.fallback import find_arrays, run_on_host
from duarray.backend import DeclinedError

Function = TypeVar("Function", bound=Callable[..., Any])
Trigger = Callable[[Sequence[Any], Mapping[str, Any]], bool]

FUSES, VIEW, LIBRARY, HOST = "fuses", "view", "device library", "host"
NO_IMPLEMENTATION = "it has no device implementation"


class OnHost(Exception):  # noqa: N818 - an outcome, not an error
    """Raised by an implementation when NumPy on the host is the right place. Not a fallback."""


class Implementation(NamedTuple):
    """`function` has NumPy's signature. It raises `DeclinedError` to fall back, or `OnHost`."""

    function: Callable[..., Any]
    how: str  # for the table in the docs
    when: Trigger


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
    *names: str, how: str = FUSES, when: Trigger = any_managed
) -> Callable[[Function], Function]:
    """Register a function under NumPy's names, such as "sum", "linalg.norm" or "ndarray.fill"."""

    def register(function: Function) -> Function:
        for name in names:
            IMPLEMENTATIONS[name] = Implementation(function, how, when)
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
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        reason = "its arguments are unusual"  # the call itself failed; NumPy will judge them
    return run_on_host(numpy_function, name, args, kwargs, reason)


def dispatch(
    numpy_function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    found = IMPLEMENTATIONS.get(name)
    if found is None:
        return run_on_host(numpy_function, name, args, kwargs, NO_IMPLEMENTATION)
    if not found.when(args, kwargs):
        return run_on_host(numpy_function, name, args, kwargs)
    return attempt(found.function, numpy_function, name, args, kwargs)


def _on_host(*args: Any, **kwargs: Any) -> Any:
    raise OnHost


def belongs_on_host(*names: str) -> None:
    """Mark functions whose purpose is to take values out, such as printing and saving."""
    implements(*names, how=HOST, when=lambda args, kwargs: False)(_on_host)
