"""The table of routines, which the modules beside this one fill."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Routine = TypeVar("Routine", bound=Callable[..., Any])

ROUTINES: dict[str, Callable[..., Any]] = {}
"""Each takes the `Gpu`, then NumPy's arguments with CuPy arrays, and may raise `DeclinedError`."""


def routine(name: str) -> Callable[[Routine], Routine]:
    def register(function: Routine) -> Routine:
        ROUTINES[name] = function
        return function

    return register


def by_cupy(name: str, function: Callable[..., Any]) -> None:
    """Register a CuPy function that agrees with NumPy as it is."""
    ROUTINES[name] = lambda gpu, *args, **options: function(*args, **options)
