"""The simulated device's routines that NumPy has no name for. Any other name is NumPy's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

ROUTINES: dict[str, Callable[..., Any]] = {}
"""Each takes read-only NumPy arrays, and gives an array or a tuple of them."""
