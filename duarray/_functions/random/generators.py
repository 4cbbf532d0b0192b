"""NumPy's random generators, giving our arrays. Importing this imports `numpy.random`.

Each of ours forwards to a real twin on the same bit generator. Were it to call its base class,
NumPy's C code would call back into our methods and be handed our arrays.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy
import numpy.random

from duarray._array.array import MIN_SIZE, current_device, duarray, wrap
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._functions.random import draws

MODULE = "duarray.random"
_SEEDED = ("SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SIZE_POSITIONS = {"random": 0, "uniform": 2}  # of the draws that a device can make from nothing


def _drawing(owner: type, name: str, special: Callable[..., Any] | None) -> Callable[..., Any]:
    real, path, ndarray = getattr(owner, name), f"random.{name}", numpy.ndarray
    size_at = _SIZE_POSITIONS.get(name) if special else None

    def general(twin: Any, args: Any, kwargs: Any) -> Any:
        if special is None:
            return run_on_host(real, path, (twin, *args), kwargs)
        return registry.attempt(special, real, path, (twin, *args), kwargs)

    @functools.wraps(real)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        twin, given = self._twin, (*args, *kwargs.values()) if kwargs else args
        for value in given:
            if type(value) is duarray:
                return general(twin, args, kwargs)
        if size_at is not None and given:
            size = args[size_at] if len(args) > size_at else kwargs.get("size")
            if size is not None and _may_be_large(size):
                return general(twin, args, kwargs)
        result = real(twin, *args, **kwargs)
        if type(result) is not ndarray or id(result) in map(id, given):
            return result  # a scalar, or the caller's own `out`
        return wrap(result, current_device.get())

    method.__module__ = MODULE
    return method


def _may_be_large(size: Any) -> bool:
    count = 1
    for extent in size if type(size) is tuple else (size,):
        if type(extent) is not int:
            return True
        count *= extent
    return count >= MIN_SIZE


class _GlobalState:
    """The module's functions draw from NumPy's own global generator."""

    _twin = numpy.random.rand.__self__  # type: ignore[attr-defined]


class _LikeItsBase(type):
    """Our classes count all instances of NumPy's as their own. Users' subclasses do not."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        wanted = cls.__mro__[1] if cls.__module__ == MODULE else cls
        return type.__subclasscheck__(wanted, subclass)


class _Seeded(_LikeItsBase):
    """A class that makes NumPy's own objects, whose C code would refuse our arrays as seeds."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        make = cls.__mro__[1] if cls.__module__ == MODULE else super().__call__
        options = {key: draws.fetched(value) for key, value in kwargs.items()}
        return make(*map(draws.fetched, args), **options)


class Generator(numpy.random.Generator, metaclass=_LikeItsBase):
    __module__, __doc__ = MODULE, numpy.random.Generator.__doc__

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(bit_generator)
        self._twin = numpy.random.Generator(bit_generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)


class RandomState(numpy.random.RandomState, metaclass=_LikeItsBase):
    __module__, __doc__ = MODULE, numpy.random.RandomState.__doc__

    def __init__(self, seed: Any = None) -> None:
        self._twin = numpy.random.RandomState(draws.fetched(seed))
        super().__init__(*self._twin.__reduce__()[1])  # its bit generator has no public name

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, *self._twin.__reduce__()[1:]


def default_rng(seed: Any = None) -> Any:
    generator = numpy.random.default_rng(draws.fetched(seed))
    return generator if generator is seed else Generator(generator.bit_generator)


default_rng.__module__, default_rng.__doc__ = MODULE, numpy.random.default_rng.__doc__

for _ours, _special in ((Generator, draws.BY_GENERATOR), (RandomState, draws.BY_RANDOM_STATE)):
    _base = _ours.__mro__[1]
    for _name, _member in vars(_base).items():
        # NumPy's `spawn` already makes instances of the subclass.
        if callable(_member) and not _name.startswith("_") and _name != "spawn":
            setattr(_ours, _name, _drawing(_base, _name, _special.get(_name)))


def _module_function(name: str) -> Callable[..., Any]:
    method = getattr(RandomState, name)

    @functools.wraps(getattr(numpy.random, name))
    def function(*args: Any, **kwargs: Any) -> Any:
        return method(_GlobalState, *args, **kwargs)

    function.__module__, function.__qualname__ = MODULE, name
    return function


def public_names() -> dict[str, Any]:
    """What `duarray.random` has in place of NumPy's."""
    names = {own.__name__: own for own in (Generator, RandomState, default_rng)}
    for name in _SEEDED:
        real = getattr(numpy.random, name)
        names[name] = _Seeded(name, (real,), {"__module__": MODULE, "__doc__": real.__doc__})
    for name in numpy.random.__all__:
        if getattr(getattr(numpy.random, name), "__self__", None) is _GlobalState._twin:
            names[name] = _module_function(name)
    return names
