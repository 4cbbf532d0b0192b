"""The random draws that need not bring an array to the host, or make one there."""

from __future__ import annotations

import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array.array import MIN_SIZE, current_device, duarray, managed
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.registry import OnHost
from duarray._functions.random.generators import fetched
from duarray._intent import DEVICE
from duarray._memory.devices import Device
from duarray._native.core import Function
from duarray._recording import elementwise, operands
from duarray._tape import library, placement, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError

DRAW_COST = 4  # of one number on the host, in cheap operations
_INTEGERS = (int, numpy.integer)
_REALS = (int, float, numpy.integer, numpy.floating)


def _large_shape(size: Any) -> tuple[int, ...]:
    shape = size if type(size) in (tuple, list) else (size,)
    if not all(isinstance(n, _INTEGERS) and type(n) is not bool and n > 0 for n in shape):
        raise OnHost
    shape = tuple(map(int, shape))
    if math.prod(shape) < max(MIN_SIZE, 2):
        raise OnHost
    return shape


def _unit_draws(generator: Any, shape: tuple[int, ...], dtype: Any, device: Device) -> Any:
    bits, count = generator.bit_generator, math.prod(shape)
    if not isinstance(bits, numpy.random.PCG64) or dtype not in (numpy.float32, numpy.float64):
        raise OnHost
    place = placement.choose(device, (), count, DRAW_COST * count)[0]
    if place is None or count * dtype.itemsize > (place.limit or place.info.total_memory):
        raise OnHost
    with bits.lock:
        state = bits.state
        try:
            view = library.call(place, device, "random.pcg64", [state, shape, dtype], {})
        except DeclinedError:
            raise OnHost from None  # no data moves, so this is not a fallback
        bits.state = _state_after(state, count, dtype)
    assert type(view) is View
    return managed(*view)


def _state_after(state: Any, count: int, dtype: Any) -> Any:
    bits: Any = numpy.random.PCG64(0)
    bits.state = {**state, "bit_generator": "PCG64"}  # a subclass gives its own name
    if dtype == numpy.float64:
        return {**state, "state": bits.advance(count).state["state"]}
    # A word makes two numbers. NumPy draws the last word, since it keeps half of that.
    words, last = divmod(count - state["has_uint32"] - 1, 2)
    numpy.random.Generator(bits.advance(words)).random(last + 1, numpy.float32)
    return {**bits.state, "bit_generator": state["bit_generator"]}


def random(generator: Any, size: Any = None, dtype: Any = numpy.float64, out: Any = None) -> Any:
    if out is None:
        return _unit_draws(generator, _large_shape(size), numpy.dtype(dtype), current_device.get())
    if type(out) is not duarray or out.dtype != dtype or not out.flags.writeable:
        raise OnHost
    if not out.flags.forc or (size is not None and _large_shape(size) != out.shape):
        raise OnHost  # NumPy has the error
    target = out if out.flags.c_contiguous else out.T  # NumPy fills it in the order of memory
    shape = _large_shape(target.shape)
    elementwise.assign(target, _unit_draws(generator, shape, out.dtype, out.device))
    return out


def uniform(generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    bounds = [low, high]
    if all(isinstance(bound, _REALS) for bound in bounds):
        low, high, shape = float(low), float(high), _large_shape(size)
        width, device = high - low, current_device.get()
        valid = 0 <= width < math.inf and math.copysign(1, width) > 0
    else:
        bounds = list(map(operands.array_operand, bounds))
        shapes = [bound.shape for bound in bounds]
        shape = _large_shape(operands.broadcast_shapes(*shapes) if size is None else size)
        fits = operands.broadcast_shapes(shape, *shapes) == shape
        if not fits or any(bound.dtype.kind == "c" for bound in bounds):
            raise OnHost
        device = operands.common_device(operands.buffers_of(bounds), current_device.get())
        if not library.may_offload(device, math.prod(shape)):
            raise OnHost
        low, high = (bound.astype(float, copy=False) for bound in bounds)
        width = high - low
        valid = ((width >= 0) & (width < math.inf)).all()
    if not valid:
        raise OnHost  # NumPy has the error
    result = _unit_draws(generator, shape, numpy.dtype(float), device)
    result *= width
    result += low
    return result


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
    draw.__name__: draw for draw in (random, uniform, permutation, shuffle, permuted, choice)
}
BY_RANDOM_STATE = {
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
