"""The distributions that a device draws by itself, from NumPy's streams."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy
from numpy.random import MT19937, PCG64, Generator, RandomState

from duarray._array.array import MIN_SIZE, current_device, duarray, managed
from duarray._dispatch import wrappers
from duarray._dispatch.offloading import owning
from duarray._dispatch.registry import OnHost
from duarray._functions.indexing.index_keys import MAX_DIMENSIONS
from duarray._functions.random.generators import NORMAL_COST, UNIFORM_COST
from duarray._layout import Shape
from duarray._memory.devices import AUTO, Accelerator, Device
from duarray._recording import elementwise, operands
from duarray._tape import library, placement, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError

MIN_WORK = 16 * MIN_SIZE  # of draws that wait for the device, to learn the generator's state
FLOAT = numpy.dtype(float)
_INTEGERS = (int, numpy.integer)
_REALS = (int, float, numpy.integer, numpy.floating)


def _large_shape(size: Any) -> Shape:
    shape = size if type(size) in (tuple, list) else (size,)
    if not all(isinstance(n, _INTEGERS) and type(n) is not bool and n > 0 for n in shape):
        raise OnHost
    shape = tuple(map(int, shape))
    if math.prod(shape) < max(MIN_SIZE, 2) or len(shape) > MAX_DIMENSIONS:
        raise OnHost
    return shape


def _standard(generator: Any, method: str, shape: Shape, dtype: Any, device: Device) -> Any:
    """What a method without parameters draws."""
    is_legacy, count = isinstance(generator, RandomState), math.prod(shape)
    bits = generator._bit_generator if is_legacy else generator.bit_generator
    work = count * (UNIFORM_COST if method == "random" else NORMAL_COST)
    jumps = method == "random" and isinstance(bits, PCG64) and dtype in (FLOAT, numpy.float32)
    if not jumps and (type(bits) not in (PCG64, MT19937) or dtype != FLOAT):
        raise OnHost
    if not jumps and device is AUTO and work < MIN_WORK:
        raise OnHost
    account = library.account_of("random.pcg64" if jumps else "random.draws")
    place = placement.choose(device, (), count, work, account)
    if place is None or count * dtype.itemsize > (place.limit or place.info.total_memory):
        raise OnHost
    with bits.lock:
        try:
            if jumps:
                view = library.call(place, device, "random.pcg64", [bits.state, shape, dtype], {})
                bits.state = _state_after(bits.state, count, dtype)
            else:
                view = _continued(generator, type(bits), method, count, place, device)
        except DeclinedError:
            raise OnHost from None  # no data moves, so this is not a fallback
    assert type(view) is View
    return owning(managed(*view).reshape(shape))


def _state_after(state: Any, count: int, dtype: Any) -> Any:
    bits: Any = PCG64(0)
    bits.state = {**state, "bit_generator": "PCG64"}  # a subclass gives its own name
    if dtype == FLOAT:
        return {**state, "state": bits.advance(count).state["state"]}
    # A word makes two numbers. NumPy draws the last word, since it keeps half of that.
    words, last = divmod(count - state["has_uint32"] - 1, 2)
    Generator(bits.advance(words)).random(last + 1, numpy.float32)
    return {**bits.state, "bit_generator": state["bit_generator"]}


@functools.cache
def _understudy(is_legacy: bool, bits: Any) -> Any:
    """A backend draws from this, since the user's generator is locked meanwhile."""
    return (RandomState if is_legacy else Generator)(bits(0))


def _hand_over(source: Any, target: Any) -> None:
    if isinstance(source, RandomState):
        target.set_state(source.get_state(legacy=False))
    else:
        target.bit_generator.state = source.bit_generator.state


def _continued(
    generator: Any, bits: Any, method: str, count: int, place: Accelerator, device: Device
) -> Any:
    understudy = _understudy(isinstance(generator, RandomState), bits)
    with tape.lock:
        _hand_over(generator, understudy)
        view = library.call(place, device, "random.draws", [understudy, method, count], {})
        _hand_over(understudy, generator)
    return view


def _filling(method: str, generator: Any, size: Any, dtype: Any, out: Any) -> Any:
    if out is None:
        shape = _large_shape(size)
        return _standard(generator, method, shape, numpy.dtype(dtype), current_device.get())
    if type(out) is not duarray or out.dtype != dtype or not out.flags.writeable:
        raise OnHost
    if not out.flags.forc or (size is not None and _large_shape(size) != out.shape):
        raise OnHost  # NumPy has the error
    target = out if out.flags.c_contiguous else out.T  # NumPy fills it in the order of memory
    shape = _large_shape(target.shape)
    elementwise.assign(target, _standard(generator, method, shape, out.dtype, out.device))
    return out


def _parameters(size: Any, *given: Any) -> tuple[Shape, Device, list[Any]]:
    """The draws' shape and device, and the parameters as floats or arrays of them."""
    if all(isinstance(value, _REALS) for value in given):
        return _large_shape(size), current_device.get(), list(map(float, given))
    arrays = list(map(operands.array_operand, given))
    shapes = [array.shape for array in arrays]
    shape = _large_shape(operands.broadcast_shapes(*shapes) if size is None else size)
    fits = operands.broadcast_shapes(shape, *shapes) == shape
    if not fits or any(array.dtype.kind == "c" for array in arrays):
        raise OnHost
    device = operands.common_device(operands.buffers_of(arrays), current_device.get())
    if not library.may_offload(device, math.prod(shape)):
        raise OnHost
    return shape, device, [array.astype(float, copy=False) for array in arrays]


def _scaled(draw: Callable[[], Any], scale: Any, shift: Any = None) -> Any:
    if numpy.any(numpy.signbit(scale) | ~numpy.isfinite(scale)):
        raise OnHost  # NumPy has the error, if there is one
    with numpy.errstate(all="ignore"):  # as within NumPy's draws
        result = draw()
        result *= scale
        if shift is not None:
            result += shift
    return result


def random(generator: Any, size: Any = None, dtype: Any = FLOAT, out: Any = None) -> Any:
    return _filling("random", generator, size, dtype, out)


def standard_normal(generator: Any, size: Any = None, dtype: Any = FLOAT, out: Any = None) -> Any:
    return _filling("standard_normal", generator, size, dtype, out)


def standard_exponential(
    generator: Any, size: Any = None, dtype: Any = FLOAT, method: Any = "zig", out: Any = None
) -> Any:
    if method != "zig":
        raise OnHost
    return _filling("standard_exponential", generator, size, dtype, out)


def uniform(generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    shape, device, (low, high) = _parameters(size, low, high)
    return _scaled(lambda: _standard(generator, "random", shape, FLOAT, device), high - low, low)


def normal(generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    shape, device, (loc, scale) = _parameters(size, loc, scale)
    return _scaled(
        lambda: _standard(generator, "standard_normal", shape, FLOAT, device), scale, loc
    )


def _exponentials(generator: Any, shape: Shape, device: Device) -> Any:
    if isinstance(generator, RandomState):
        return -wrappers.ufunc(numpy.log)(1 - _standard(generator, "random", shape, FLOAT, device))
    return _standard(generator, "standard_exponential", shape, FLOAT, device)


def exponential(generator: Any, scale: Any = 1.0, size: Any = None) -> Any:
    shape, device, (scale,) = _parameters(size, scale)
    return _scaled(lambda: _exponentials(generator, shape, device), scale)


_SHARED: dict[str, Any] = {draw.__name__: draw for draw in (uniform, normal, exponential)}
BY_GENERATOR = _SHARED | {
    draw.__name__: draw for draw in (random, standard_normal, standard_exponential)
}
BY_RANDOM_STATE = _SHARED | {
    "rand": lambda state, *shape: random(state, shape),
    "randn": lambda state, *shape: standard_normal(state, shape),
    "random": lambda state, size=None: random(state, size),
    "random_sample": lambda state, size=None: random(state, size),
    "standard_normal": lambda state, size=None: standard_normal(state, size),
    "standard_exponential": lambda state, size=None: exponential(state, 1, size),
}
