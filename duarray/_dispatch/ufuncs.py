"""Our ufuncs, which pass for NumPy's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, final

import numpy

from duarray._array.array import duarray
from duarray._array.nests import find_arrays
from duarray._dispatch import registry
from duarray._dispatch.fallback import run_on_host
from duarray._recording import operands, shortcuts, ufunc_calls
from duarray._signature import Signature
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS

_FAMILIAR = shortcuts.NUMBERS | {duarray, numpy.ndarray}


def is_foreign(value: Any) -> bool:
    """Whether the value is another library's container, which may want to hold our arrays."""
    kind = type(value)
    overrides = getattr(kind, "__array_ufunc__", None) is not None
    return overrides and kind is not duarray and not issubclass(kind, numpy.ndarray)


def takes_shortcut(real: numpy.ufunc, inputs: Sequence[Any]) -> bool:
    """Whether a call of the real ufunc, as in `numpy.float64(2) * x`, can go to ours as it is."""
    return real in ROWS and _FAMILIAR.issuperset(map(type, inputs))


def call(
    real: numpy.ufunc,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    learned: list[Signature] | None = None,
) -> Any:
    """`real(*args, **kwargs)` by the general path."""
    if not _FAMILIAR.issuperset(map(type, args)) and any(map(is_foreign, args)):
        return real(*args, **kwargs)
    if real not in ROWS:
        return registry.dispatch(real, real.__name__, args, kwargs)
    if duarray not in map(type, args) and not find_arrays((*args, *kwargs.values()), []):
        return run_on_host(real, real.__name__, args, kwargs)
    inputs, outputs, options = args[: real.nin], tuple(args[real.nin :]), kwargs
    reason = "its arguments are unusual"
    if outputs:
        options = {"out": outputs + (None,) * (real.nout - len(outputs)), **kwargs}
    regular = len(inputs) == real.nin and not (outputs and "out" in kwargs)
    if regular and ufunc_calls.OPTIONS.issuperset(options):
        out = options.get("out")
        target = out[0] if type(out) is tuple and len(out) == 1 else out
        try:
            if real.nout == 1 and (not options or (len(options) == 1 and type(target) is duarray)):
                return ufunc_calls.apply(real, inputs, target, learned)
            return ufunc_calls.apply_with_options(real, inputs, options)
        except DeclinedError as declined:
            reason = str(declined)
    return run_on_host(real, real.__name__, args, kwargs, reason)


@registry.implements("ufunc.outer", when=registry.may_grow)
def outer(real: numpy.ufunc, first: Any, second: Any, /, **options: Any) -> Any:
    if real.nin != 2:
        real.outer(0, 0)  # raises NumPy's error
    first, second = operands.array_operand(first), operands.array_operand(second)
    return call(real, (first.reshape(first.shape + (1,) * second.ndim), second), options)


def call_method(
    real: numpy.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    function, name = getattr(real, method), f"{real.__name__}.{method}"
    found = registry.IMPLEMENTATIONS.get(f"ufunc.{method}")
    if found is None or real not in ROWS:
        return run_on_host(function, name, args, kwargs, registry.NO_IMPLEMENTATION)
    if not found.when(args, kwargs):
        return run_on_host(function, name, args, kwargs)
    return registry.attempt(functools.partial(found.function, real), function, name, args, kwargs)


@final
class Ufunc:
    """A NumPy ufunc that also takes our arrays."""

    def __init__(self, real: numpy.ufunc, module: str) -> None:
        self._real = real
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__, self.__doc__ = module, real.__doc__
        self._arity = real.nin if real in ROWS and real.nout == 1 else 0
        self._unary = shortcuts.unary(real, lambda x, learned: call(real, (x,), {}, learned))
        self._binary = shortcuts.binary(real, lambda x, y, learned: call(real, (x, y), {}, learned))
        self._reflected = shortcuts.binary(
            real, lambda y, x, learned: call(real, (x, y), {}, learned), reflected=True
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is duarray:
            if not kwargs:
                if self._arity == 1 == len(args):
                    return self._unary(args[0])
                if self._arity == 2 == len(args):
                    return self._binary(args[0], args[1])
        elif not kwargs and shortcuts.NUMBERS.issuperset(map(type, args)):
            return self._real(*args)
        elif not kwargs and self._arity == 2 == len(args) and type(args[1]) is duarray:
            return self._reflected(args[1], args[0])
        return call(self._real, args, kwargs)

    def reduce(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self._real, "reduce", args, kwargs)

    def accumulate(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self._real, "accumulate", args, kwargs)

    def reduceat(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self._real, "reduceat", args, kwargs)

    def outer(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self._real, "outer", args, kwargs)

    def at(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self._real, "at", args, kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return numpy.ufunc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __dir__(self) -> list[str]:
        return dir(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __reduce__(self) -> str:
        return self.__name__

    def __reduce_ex__(self, protocol: Any) -> str:
        return self.__name__


_ufuncs: dict[numpy.ufunc, Ufunc] = {}


def ours(real: numpy.ufunc, module: str = "duarray") -> Callable[..., Any]:
    return _ufuncs.get(real) or _ufuncs.setdefault(real, Ufunc(real, module))
