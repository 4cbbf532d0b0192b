"""Python's operators on the array type."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy

from duarray._memory.layout import DType
from duarray._namespace import elementwise, registry, shortcuts, ufuncs
from duarray._namespace.array import described, duarray
from duarray._namespace.fallback import run_on_host
from duarray._planner.signature import Signature
from duarray.backend import DeclinedError

ARITHMETIC = {
    "add": numpy.add,
    "sub": numpy.subtract,
    "mul": numpy.multiply,
    "truediv": numpy.divide,
    "floordiv": numpy.floor_divide,
    "mod": numpy.remainder,
    "lshift": numpy.left_shift,
    "rshift": numpy.right_shift,
    "and": numpy.bitwise_and,
    "or": numpy.bitwise_or,
    "xor": numpy.bitwise_xor,
    "pow": numpy.power,
}
COMPARISONS = {
    "eq": numpy.equal,
    "ne": numpy.not_equal,
    "lt": numpy.less,
    "le": numpy.less_equal,
    "gt": numpy.greater,
    "ge": numpy.greater_equal,
}
UNARY = {
    "neg": numpy.negative,
    "pos": numpy.positive,
    "abs": numpy.absolute,
    "invert": numpy.invert,
}


def _general(
    name: str, ufunc: numpy.ufunc, *, reflected: bool = False, in_place: bool = False
) -> shortcuts.Slow:
    method = getattr(numpy.ndarray, name)

    def slow(self: duarray, other: Any, learned: list[Signature] | None = None) -> Any:
        inputs = (other, self) if reflected else (self, other)
        options = {"out": (self,)} if in_place else {}
        if ufuncs.is_foreign(other):
            return ufunc(*inputs, **options)
        try:
            return elementwise.apply(ufunc, inputs, learned, **options)
        except DeclinedError as declined:
            reason = str(declined)
        return run_on_host(method, f"ndarray.{name}", (self, other), {}, reason)

    return slow


def _unary(ufunc: numpy.ufunc) -> Callable[..., Any]:
    return shortcuts.unary(ufunc, lambda self, learned: ufuncs.call(ufunc, (self,), {}, learned))


class _PowerProbe(numpy.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: numpy.ufunc, *args: Any, **kwargs: Any) -> numpy.ufunc:  # type: ignore[override]
        return ufunc


@functools.lru_cache(256, typed=True)
def _power_ufunc(dtype: DType, exponent: Any) -> Any:
    """The ufunc that `**` calls. For a few exponents it is not `power`; which, varies by version."""
    return _PowerProbe(1, dtype) ** exponent


def _power(general: Callable[[Any, Any], Any], *, in_place: bool) -> Callable[..., Any]:
    def power(self: duarray, exponent: Any, modulus: None = None) -> Any:
        if modulus is not None:
            return NotImplemented
        if self._small is None and type(exponent) in shortcuts.NUMBERS and exponent in (2, 0.5, -1):
            dtype = described(self).dtype
            ufunc = _power_ufunc(dtype, exponent) if dtype.kind in "biufc" else numpy.power
            if ufunc.nin == 1:
                return ufuncs.ours(ufunc)(self, **({"out": self} if in_place else {}))
        return general(self, exponent)

    return power


def _matmul(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def matmul(self: duarray, other: Any) -> Any:
        if type(other) in (duarray, numpy.ndarray) or ufuncs.is_foreign(other):
            return ufuncs.call(numpy.matmul, (other, self) if reflected else (self, other), {})
        method = getattr(numpy.ndarray, name)
        if type(other) in (list, tuple):
            return matmul(self, numpy.asarray(other))
        return run_on_host(method, f"ndarray.{name}", (self, other), {}, "the operand is unusual")

    return matmul


def _matmul_in_place(self: duarray, other: Any) -> Any:
    return registry.dispatch(numpy.ndarray.__imatmul__, "ndarray.__imatmul__", (self, other), {})


def operator_methods() -> dict[str, Callable[..., Any]]:
    methods = {f"__{name}__": _unary(ufunc) for name, ufunc in UNARY.items()}
    for stem, ufunc in {**ARITHMETIC, **COMPARISONS}.items():
        name = f"__{stem}__"
        methods[name] = shortcuts.binary(getattr(operator, name), _general(name, ufunc))
    for stem, ufunc in ARITHMETIC.items():
        name = f"__r{stem}__"
        slow = _general(name, ufunc, reflected=True)
        methods[name] = shortcuts.binary(getattr(operator, f"__{stem}__"), slow, reflected=True)
        name = f"__i{stem}__"
        slow = _general(name, ufunc, in_place=True)
        methods[name] = shortcuts.binary(getattr(operator, name), slow, in_place=True)
    return methods | {
        "__pow__": _power(methods["__pow__"], in_place=False),
        "__ipow__": _power(methods["__ipow__"], in_place=True),
        "__divmod__": _general("__divmod__", numpy.divmod),
        "__rdivmod__": _general("__rdivmod__", numpy.divmod, reflected=True),
        "__matmul__": _matmul("__matmul__"),
        "__rmatmul__": _matmul("__rmatmul__", reflected=True),
        "__imatmul__": _matmul_in_place,
    }
