"""Python's operators on the array type."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import MIN_SIZE, described, duarray, plain
from duarray._dispatch import registry, ufuncs
from duarray._dispatch.fallback import run_on_host
from duarray._functions.linalg import strategies
from duarray._layout import DType
from duarray._recording import shortcuts, ufunc_calls, zero_d
from duarray._recording.replay import Replayed
from duarray._signature import Signature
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


def _by_numpy(name: str, self: duarray, other: Any, reason: str) -> Any:
    method = getattr(numpy.ndarray, name)
    if isinstance(other, numpy.ndarray):
        # The whole operator gives a subclass's reflected method its turn first, as for `matrix`.
        method = divmod if name == "__divmod__" else getattr(operator, name, method)
    return run_on_host(method, f"ndarray.{name}", (self, other), {}, reason)


def _general(
    name: str, ufunc: numpy.ufunc, *, reflected: bool = False, in_place: bool = False
) -> shortcuts.Slow:
    def slow(self: duarray, other: Any, learned: list[Signature] | None = None) -> Any:
        inputs = (other, self) if reflected else (self, other)
        if type(other) is not duarray and type(other) not in shortcuts.NUMBERS:
            if ufuncs.is_foreign(other):
                return ufunc(*inputs, out=(self,)) if in_place else ufunc(*inputs)
            if not in_place and getattr(type(other), "__array_ufunc__", ufunc) is None:
                return NotImplemented  # it has opted out of ufuncs, so no data need move
        try:
            if ufunc.nout > 1:
                return ufunc_calls.apply_with_options(ufunc, inputs, {})
            result = ufunc_calls.apply(ufunc, inputs, self if in_place else None, learned)
            return result if type(result) is duarray else zero_d.kept(result, inputs)
        except DeclinedError as declined:
            reason = str(declined)
        return _by_numpy(name, self, other, reason)

    return slow


def _unary(ufunc: numpy.ufunc) -> Callable[..., Any]:
    def slow(self: duarray, learned: list[Signature] | None) -> Any:
        return zero_d.kept(ufuncs.call(ufunc, (self,), {}, learned), (self,))

    return shortcuts.unary(ufunc, slow)


class _PowerProbe(numpy.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: numpy.ufunc, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return ufunc, self.dtype


@functools.lru_cache(256, typed=True)
def _power_call(dtype: DType, exponent: Any, in_place: bool) -> Any:
    """The ufunc that `**` calls, and on which dtype. Each version has its own special exponents."""
    probe = _PowerProbe(1, dtype)
    return probe.__ipow__(exponent) if in_place else probe**exponent


def _power(general: Callable[[Any, Any], Any], *, in_place: bool) -> Callable[..., Any]:
    def power(self: duarray, exponent: Any, modulus: None = None) -> Any:
        if modulus is not None:
            return NotImplemented
        if self._small is not None or type(exponent) not in shortcuts.NUMBERS:
            return general(self, exponent)
        return by_number(self, exponent) if in_place else again((self, exponent), {}, True)

    def by_number(self: duarray, exponent: Any) -> Any:
        own = described(self).dtype
        if exponent not in (2, 0.5, -1, 1, 0) or own.kind not in "biufc":
            return general(self, exponent)
        ufunc, dtype = _power_call(own, exponent, in_place)
        if ufunc.nin == 2 or exponent == 0:
            return general(self, exponent if ufunc.nin == 2 else 0)
        if in_place:
            return ufuncs.call(ufunc, (self, self), {})
        return zero_d.kept(ufuncs.ours(ufunc)(self if dtype == own else self.astype(dtype)), [self])

    again = Replayed(by_number).again
    return power


def _matmul(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def matmul(self: duarray, other: Any) -> Any:
        if type(other) is duarray and not reflected:
            a, b = self._small, other._small
            if a is not None and b is not None and a.size * b.size < MIN_SIZE:
                product = a @ b
                return plain(product) if type(product) is numpy.ndarray else product
            if (quick := strategies.quick_product((self, other), {})) is not None:
                return quick
        if type(other) in (duarray, numpy.ndarray) or ufuncs.is_foreign(other):
            return ufuncs.call(numpy.matmul, (other, self) if reflected else (self, other), {})
        if type(other) in (list, tuple):
            return matmul(self, numpy.asarray(other))
        return _by_numpy(name, self, other, "the operand is unusual")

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
