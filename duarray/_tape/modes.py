"""The floating-point error state and the streams under which a statement is recorded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, final

import numpy

from duarray._memory.devices import current_streams

if TYPE_CHECKING:
    from duarray._memory import streams


@final
class ErrorModes:
    """One combination of `errstate` settings and current streams."""

    def __init__(self, modes: Mapping[str, Any], chosen: streams.Choice) -> None:
        self.streams = chosen
        self.warns = frozenset([kind for kind, mode in modes.items() if mode == "warn"])
        self.deferrable = all(mode in ("warn", "ignore") for mode in modes.values())


_all_modes: dict[tuple[Any, ...], ErrorModes] = {}


def error_modes() -> ErrorModes:
    modes, chosen = numpy.geterr(), current_streams.get()
    key = (*modes.values(), chosen)
    return _all_modes.get(key) or _all_modes.setdefault(key, ErrorModes(modes, chosen))


def use_streams(chosen: streams.Choice) -> None:
    """Renews NumPy's `errstate` object too, since that is all that the core watches."""
    current_streams.set(chosen)
    numpy.seterr()
