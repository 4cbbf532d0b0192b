"""The random draws that need not bring an array to the host, or make one there."""

from __future__ import annotations

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array.array import duarray
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.registry import OnHost
from duarray._functions.random import distributions
from duarray._functions.random.generators import fetched
from duarray._intent import DEVICE
from duarray._native.core import Function
from duarray._tape import tape


def _away(array: Any, axis: Any) -> int:
    """The axis, if it is better to draw positions and gather than to fetch the array."""
    if type(array) is not duarray or array._is_at_hand or not (array.size and array.ndim):
        raise OnHost
    if array.device.accelerator is None:
        tape.compute([array._buffer])
        if array._buffer.state is not DEVICE:
            raise OnHost
    return normalize_axis_index(axis, array.ndim)


def permutation(generator: Any, x: Any, axis: Any = 0) -> Any:
    axis = _away(x, axis)
    return x[(slice(None),) * axis + (generator.permutation(x.shape[axis]),)]


def shuffle(generator: Any, x: Any, axis: Any = 0) -> None:
    _away(x, axis)
    if not x.flags.writeable:
        raise OnHost  # NumPy has the error
    x[...] = permutation(generator, x, axis)


def permuted(generator: Any, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    _away(x, 0 if axis is None else axis)
    target = x.copy("K") if out is None else out
    if type(target) is not duarray or target.shape != x.shape or not target.flags.writeable:
        raise OnHost
    if not numpy.can_cast(x.dtype, target.dtype):
        raise OnHost  # NumPy has the error
    # Without an axis, NumPy shuffles a contiguous result in the order of its memory.
    order: Any = "F" if target.flags.f_contiguous else "C"
    places = numpy.asarray(numpy.arange(x.size).reshape(x.shape), order=order)
    target[...] = x.reshape(-1)[generator.permuted(places, axis=axis, out=places)]
    return target


def choice(
    generator: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
) -> Any:
    axis = _away(a, axis)
    places = generator.choice(a.shape[axis], size, replace, fetched(p), shuffle=shuffle)
    return _chosen(a, places, axis, size)


def legacy_choice(state: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    _away(a, 0)
    if a.ndim > 1:
        raise OnHost  # NumPy has the error
    return _chosen(a, state.choice(len(a), size, replace, fetched(p)), 0, size)


def _chosen(a: Any, places: Any, axis: int, size: Any) -> Any:
    if a.ndim == 1 and size is not None and not numpy.ndim(places):
        return a[int(places), ...].copy()  # `size=()` asks for an array
    return a.take(places, axis)


BY_GENERATOR = {
    **distributions.BY_GENERATOR,
    **{draw.__name__: draw for draw in (permutation, shuffle, permuted, choice)},
}
BY_RANDOM_STATE = {
    **distributions.BY_RANDOM_STATE,
    "permutation": lambda state, x: permutation(state, x),
    "shuffle": lambda state, x: shuffle(state, x),
    "choice": legacy_choice,
}


def draw(method: Function, twin: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """A draw from the real generator `twin` that the core has left to Python."""
    table = BY_GENERATOR if isinstance(twin, numpy.random.Generator) else BY_RANDOM_STATE
    name = method._path.removeprefix("random.")
    real, given = getattr(type(twin), name), (twin, *args)
    if name in table:
        return registry.attempt(table[name], real, method._path, given, options)
    if name == "get_state":
        return real(*given, **options)
    return run_on_host(real, method._path, given, options)
