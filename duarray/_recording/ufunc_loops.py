"""Which ops and dtypes a ufunc call comes to, by NumPy's own rules."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from duarray._array.array import duarray
from duarray._layout import DType, is_numeric
from duarray._recording.elementwise import BOOL
from duarray.backend import DeclinedError, Op
from duarray.backend._ops import CAST, ROWS

COMPARISONS = frozenset(
    [numpy.equal, numpy.not_equal, numpy.less, numpy.less_equal, numpy.greater, numpy.greater_equal]
)
_WEAK = (int, float, complex)

Loop = tuple[DType, ...]


class Choice(NamedTuple):
    """One op for each output, their operands, and the dtypes of the operands and the outputs."""

    ops: tuple[Op, ...]
    values: list[Any]
    loop: Loop
    is_usual: bool = True  # whether `values` are the caller's arrays, and so order the result


def loop_for(ufunc: numpy.ufunc, operands: Sequence[Any], options: Mapping[str, Any]) -> Loop:
    """The dtypes of NumPy's loop, or NumPy's error. Outputs follow inputs, and may be None."""
    kinds: list[Any] = []
    chars = ""  # a dtype equals the Python type of the same name, which promotes differently
    for value in operands:
        kind: Any = type(value)
        if value is None or kind in _WEAK:
            kinds.append(None if value is None else kind)
            chars += "-"
        else:
            kind = BOOL if kind is bool else value.dtype
            kinds.append(kind)
            chars += kind.char
    dtype, signature = options.get("dtype"), options.get("signature")
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        is_class = isinstance(dtype, type) and issubclass(dtype, numpy.dtype)
        signature = (None,) * ufunc.nin + (dtype if is_class else numpy.dtype(dtype),) * ufunc.nout
    return _resolve(ufunc, tuple(kinds), chars, signature, options.get("casting", "same_kind"))


@functools.lru_cache(4096)
def _resolve(
    ufunc: numpy.ufunc, kinds: tuple[Any, ...], chars: str, signature: Any, casting: Any
) -> Loop:
    options = {} if signature is None else {"signature": signature}
    if casting == "equiv":
        # NumPy 2.2's `resolve_dtypes` crashes on this rule and a Python number, so a call judges.
        samples = [k if k is None else k() if type(k) is type else numpy.empty(0, k) for k in kinds]
        ufunc(*samples, casting=casting, **options)
        casting = "unsafe"
    if ufunc in COMPARISONS and any(kind is int for kind in kinds):
        # NumPy has a loop of its own for Python integers; ours converts them to the array's dtype.
        other = kinds[kinds[0] is int]
        if isinstance(other, numpy.dtype) and other.kind in "iu":
            kinds = (other, other, kinds[2])
    loop: Loop = ufunc.resolve_dtypes(kinds, casting=casting, **options)  # type: ignore[arg-type]
    if not all(map(is_numeric, loop)) or any(op.spelling(loop[0]) is None for op in ROWS[ufunc]):
        raise DeclinedError(f"there is no kernel for {loop[0]}")
    return loop


def choose(
    ufunc: numpy.ufunc, values: list[Any], loop: Loop, mask: Any, options: Mapping[str, Any]
) -> Choice:
    """The ufunc's own rows, unless the value of an operand calls for others."""
    if "signature" not in options and any(map(_is_cast_as_array, values, loop)):
        values = [numpy.array(v, type(v))[()] if type(v) in _WEAK else v for v in values]
        return choose(ufunc, values, loop, mask, options)._replace(is_usual=False)
    if ufunc is numpy.power:
        return _choose_power(values[0], values[1], loop, mask)
    if ufunc in COMPARISONS:
        for value, dtype in zip(values, loop, strict=False):
            if type(value) is int and dtype.kind in "iu" and not _fits(value, dtype):
                cells = [numpy.zeros(1, v.dtype) if type(v) is duarray else v for v in values]
                return Choice((CAST,), [ufunc(*cells).item()], (BOOL, BOOL), is_usual=False)
    return Choice(ROWS[ufunc], values, loop)


def _is_cast_as_array(value: Any, dtype: DType) -> bool:
    """Whether a Python number is of a higher kind than its loop, and gets its default dtype."""
    kind = type(value)
    return (kind is int and dtype.kind == "b") or (kind is complex and dtype.kind != "c")


def _choose_power(base: Any, exponent: Any, loop: Loop, mask: Any) -> Choice:
    is_array = type(exponent) is duarray
    if loop[1].kind == "i":
        if is_array and exponent.dtype != loop[1] and exponent.dtype.kind not in "bi":
            exponent = exponent.real.astype(loop[1])
        if mask is not None:
            exponent, is_array = mask * exponent, True  # what is left out may be negative
        if (exponent < 0).any() if is_array else exponent.real <= -1:
            for number, dtype in zip((base, exponent), loop, strict=False):
                if type(number) is int:
                    numpy.array(number, dtype)  # one that does not fit is refused first
            raise ValueError("Integers to negative integer powers are not allowed.")
    elif loop[0].kind == "f" and not is_array and (simpler := _exact_powers(loop[0]).get(exponent)):
        return Choice(ROWS[simpler], [base], (loop[0], loop[2]))
    checked = is_array and loop[1].kind == "i"
    return Choice(ROWS[numpy.power], [base, exponent], loop, is_usual=not checked)


def _fits(value: int, dtype: DType) -> bool:
    limits = numpy.iinfo(dtype)
    return bool(limits.min <= value <= limits.max)


@functools.cache
def _exact_powers(dtype: DType) -> dict[Any, numpy.ufunc]:
    powers: dict[Any, numpy.ufunc] = {2: numpy.square, -1: numpy.reciprocal, 1: numpy.positive}
    with numpy.errstate(invalid="ignore"):  # only some versions and dtypes take the square root
        takes_root = numpy.isnan(numpy.power(numpy.full(2, -numpy.inf, dtype), 0.5)[0])
    return {**powers, 0.5: numpy.sqrt} if takes_root else powers
