"""What NumPy's own code needs in order to build new arrays beside ours."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import current_device, duarray
from duarray._array.nests import find_arrays
from duarray._devices import transfers
from duarray._dispatch import modules
from duarray._dispatch.numpy_source import REPLACEMENTS, by_numpy
from duarray._dispatch.registry import OnHost, Trigger, any_large_or_away, implements
from duarray._recording import operands


def beside_operands(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with the arrays that it creates going to its operands' device."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values())
        if any(isinstance(v, numpy.ndarray) and type(v) not in _EXACT for v in values):
            raise OnHost  # a subclass has its own ways
        buffers = operands.buffers_of(find_arrays(values, []))
        device = operands.common_device(buffers) if buffers else current_device.get()
        return transfers.within(device, function, *args, **kwargs)

    return call


def compose_creating(names: str, when: Trigger = any_large_or_away) -> None:
    """Like `compose`, for functions that start from `empty`, `zeros` or `arange`."""
    for name in names.split():
        implements(name, when=when)(beside_operands(by_numpy(name)))


class _Converter:
    """NumPy's `_array_converter`, whose own would turn our arrays into real ones."""

    def __init__(self, *values: Any) -> None:
        self._arrays = tuple(map(modules.ours(numpy.asarray), values))

    def __getitem__(self, number: int) -> Any:
        return self._arrays[number]

    def as_arrays(self, **options: Any) -> tuple[Any, ...]:
        return self._arrays

    def wrap(self, array: Any, to_scalar: bool = False) -> Any:
        return array


_EXACT = (duarray, numpy.ndarray)
REPLACEMENTS["_core._multiarray_umath._array_converter"] = _Converter
