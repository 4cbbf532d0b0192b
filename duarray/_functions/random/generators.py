"""NumPy's random generators, giving our arrays. Importing this imports `numpy.random`.

Each of ours forwards to a real twin on the same bit generator. Were it to call its base class,
NumPy's C code would call back into our methods and be handed our arrays.
"""

from __future__ import annotations

from typing import Any

import numpy
import numpy.random

from duarray._dispatch import sizing, wrappers
from duarray._general import general
from duarray._native import core

MODULE = "duarray.random"
_SEEDED = ("SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_GLOBAL_STATE = numpy.random.rand.__self__  # type: ignore[attr-defined]
UNIFORM_COST, NORMAL_COST = 4, 16  # of one number on the host, in cheap operations
_DRAWING = core.Rule(readers=2, for_devices=True, cost=0)
_RULES = {
    "shuffle": core.Rule(for_devices=True, cost=0),
    "get_state": sizing.VALUES,
    # A device can make these from nothing.
    **{
        name: core.Rule("counts", readers, for_devices=True, cost=cost)
        for cost, readers, names in (
            (UNIFORM_COST, 2, "random"),
            (UNIFORM_COST, sizing.ALL, "rand random_sample uniform"),
            (NORMAL_COST, 2, "standard_normal standard_exponential"),
            (NORMAL_COST, sizing.ALL, "randn normal exponential"),
        )
        for name in names.split()
    },
}


class _Draw(wrappers.Method):
    def _general(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if not args:
            return self._real()  # NumPy has the error
        return general.draw(self, args[0]._twin, args[1:], options)


class _GlobalDraw(wrappers.Function):
    """The module's functions draw from NumPy's own global generator."""

    def _general(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return general.draw(self, _GLOBAL_STATE, args, options)


core.make_callable(_Draw, is_method=True)
core.make_callable(_GlobalDraw)


def _method(owner: type, name: str) -> Any:
    qualified = f"{owner.__name__}.{name}"
    method = _Draw(getattr(owner, name), f"random.{name}", _RULES.get(name, _DRAWING), on_twin=True)
    return wrappers.named(method, MODULE, qualified)


def fetched(value: Any) -> Any:
    return core.export(value, writeable=False).copy() if type(value) is core.duarray else value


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
        options = {key: fetched(value) for key, value in kwargs.items()}
        return make(*map(fetched, args), **options)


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
        self._twin = numpy.random.RandomState(fetched(seed))
        super().__init__(*self._twin.__reduce__()[1])  # its bit generator has no public name

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, *self._twin.__reduce__()[1:]


def default_rng(seed: Any = None) -> Any:
    generator = numpy.random.default_rng(fetched(seed))
    return generator if generator is seed else Generator(generator.bit_generator)


default_rng.__module__, default_rng.__doc__ = MODULE, numpy.random.default_rng.__doc__

for _ours in (Generator, RandomState):
    _base = _ours.__mro__[1]
    for _name, _member in vars(_base).items():
        # NumPy's `spawn` already makes instances of the subclass.
        if callable(_member) and not _name.startswith("_") and _name != "spawn":
            setattr(_ours, _name, _method(_base, _name))


def public_names() -> dict[str, Any]:
    """What `duarray.random` has in place of NumPy's."""
    names = {own.__name__: own for own in (Generator, RandomState, default_rng)}
    for name in _SEEDED:
        real = getattr(numpy.random, name)
        names[name] = _Seeded(name, (real,), {"__module__": MODULE, "__doc__": real.__doc__})
    for name in numpy.random.__all__:
        real = getattr(numpy.random, name)
        if getattr(real, "__self__", None) is _GLOBAL_STATE:
            function = _GlobalDraw(real, f"random.{name}", _RULES.get(name, _DRAWING))
            names[name] = wrappers.named(function, MODULE, name)
    return names
