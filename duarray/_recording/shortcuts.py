"""The shortest paths for one ufunc or store: small host operands, and others seen before.

A program's speed at small sizes, and its cost of recording at large ones, are the few lines here.
They repeat themselves because a shared helper would be one more Python call on every op.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import MIN_SIZE, duarray, managed
from duarray._layout import DType, Layout
from duarray._memory.buffer import Buffer
from duarray._signature import Signature
from duarray._tape import tape
from duarray._tape.record import errstate_token, follows_data, shortcut
from duarray._tape.tape import entries, limit

MAX_SHORTCUTS = 4096
NUMBERS = frozenset([float, int, complex, bool, *(numpy.dtype(c).type for c in "?bBhHiIlLqQefdFD")])
_AS_PYTHON: dict[type, type] = {
    **dict.fromkeys([float, numpy.float64, numpy.float32], float),
    **dict.fromkeys([int, numpy.int64, numpy.int32], int),
}

Slow = Callable[..., Any]
"""The general path. It takes the operands, and a list that receives a reusable signature."""
Lesson = tuple[Signature, bool, Any, Any, Any]
"""A signature, whether its work is small, and the Python type and the range of its number."""

_UNKNOWN: Any = None, False, None, None, None
_stores: dict[Any, Lesson] = {}


def _bounds(dtype: DType, kind: type) -> tuple[Any, Any] | None:
    """The numbers of this Python type that convert to `dtype` without an error or a warning."""
    if dtype.kind in "iu" and kind is int:
        return int(numpy.iinfo(dtype).min), int(numpy.iinfo(dtype).max)
    if dtype.kind in "fc":
        largest = float(numpy.finfo(dtype).max)
        if kind is int:
            largest = min(largest, 2.0**53)  # a longer int64 would be rounded twice
        return (-math.inf, math.inf) if largest > 1e300 else (-largest, largest)
    return None


def _learn(
    table: dict[Any, Lesson], key: Any, signature: Signature, other: Any = None, place: int = 0
) -> None:
    """`other` is the operand at `place`, which may be a number."""
    number: tuple[Any, Any, Any] = None, None, None
    if type(other) is duarray:
        if other._plain is not None or other._buffer.aliases:
            return
    elif other is not None:
        kind = _AS_PYTHON.get(type(other))
        bounds = kind and _bounds(signature.work.loop[place], kind)
        if not bounds:
            return
        number = kind, *bounds
    if len(table) >= MAX_SHORTCUTS:
        table.clear()
    small = signature.size < MIN_SIZE and signature.device.accelerator is None
    table[key] = signature, small, *number


def unary(on_host: Callable[[Any], Any], slow: Slow) -> Callable[[Any], Any]:
    known: dict[Any, Lesson] = {}

    def call(self: duarray) -> Any:
        real = self._small
        result = duarray()
        if real is not None:
            result._small = result._plain = on_host(real)
            return result
        token, modes = shortcut[0]
        if self._plain is not None or errstate_token() is not token:
            return slow(self, None)
        source = self._buffer
        key = (self._layout, source.device, modes)
        signature, small, _, _, _ = known.get(key, _UNKNOWN)
        if signature is None or source.aliases or (small and not follows_data(source, None)):
            learned: list[Signature] = []
            answer = slow(self, learned)
            if learned and not source.aliases:
                _learn(known, key, learned[0])
            return answer
        result._small = result._plain = None
        result._layout = signature.out
        result._buffer = buffer = Buffer()
        buffer.nbytes, buffer.device = signature.nbytes, signature.device
        entries.append(entry := (signature, buffer, source))
        if len(entries) >= limit[0]:
            tape.make_room(entry)
        return result

    return call


def binary(
    on_host: Callable[[Any, Any], Any],
    slow: Slow,
    *,
    reflected: bool = False,
    in_place: bool = False,
) -> Callable[[Any, Any], Any]:
    """With `reflected`, the array is the right operand. `slow` takes it first all the same."""
    known: dict[Any, Lesson] = {}

    def call(self: duarray, other: Any) -> Any:
        real = self._small
        kind = type(other)
        if real is not None:
            if kind is duarray:
                second = other._small
                if second is None or (
                    real.size * second.size >= MIN_SIZE and real.shape != second.shape
                ):
                    del real  # it would pass for an alias, and keep an updated array on the host
                    return slow(self, other, None)
            elif kind in NUMBERS:
                second = other
            else:
                return slow(self, other, None)
            if in_place:
                on_host(real, second)
                return self
            result = duarray()
            result._small = result._plain = (
                on_host(second, real) if reflected else on_host(real, second)
            )
            return result
        token, modes = shortcut[0]
        if self._plain is not None or errstate_token() is not token:
            return slow(self, other, None)
        source = self._buffer
        key: tuple[Any, ...]
        if kind is duarray:
            if other._plain is not None:
                return slow(self, other, None)
            second = other._buffer
            key = (self._layout, other._layout, source.device, second.device, modes)
            signature, small, _, _, _ = known.get(key, _UNKNOWN)
            if signature is None or source.aliases or second.aliases:
                return learn(self, other, key)
        else:
            key = (self._layout, kind, source.device, modes)
            signature, small, plain, least, greatest = known.get(key, _UNKNOWN)
            if (
                signature is None
                or source.aliases
                or not least <= (second := plain(other)) <= greatest
            ):
                return learn(self, other, key)
        if small and not follows_data(source, second):
            return slow(self, other, None)
        if in_place:
            result, buffer = self, source
        else:
            result = duarray()
            result._small = result._plain = None
            result._layout = signature.out
            result._buffer = buffer = Buffer()
            buffer.nbytes, buffer.device = signature.nbytes, signature.device
        if reflected:
            source, second = second, source
        entries.append(entry := (signature, buffer, source, second))
        if len(entries) >= limit[0]:
            tape.make_room(entry)
        return result

    def learn(self: duarray, other: Any, key: tuple[Any, ...]) -> Any:
        learned: list[Signature] = []
        answer = slow(self, other, learned)
        if learned and not self._buffer.aliases:
            _learn(known, key, learned[0], other, not reflected)
        return answer

    return call


def store(target: Buffer, layout: Layout, value: Any, slow: Slow) -> None:
    """Write `value` to a view of `target`. `slow` takes that view as an array."""
    token, modes = shortcut[0]
    kind = type(value)
    key: tuple[Any, ...]
    if kind is duarray and value._plain is None:
        source = value._buffer
        key = (layout, value._layout, target.device, source.device, modes)
        signature, small, _, _, _ = _stores.get(key, _UNKNOWN)
        is_known = signature is not None and not source.aliases
    else:
        source, key = value, (layout, kind, target.device, modes)
        signature, small, plain, least, greatest = _stores.get(key, _UNKNOWN)
        is_known = signature is not None and least <= (source := plain(value)) <= greatest
    is_usual = errstate_token() is token and not target.aliases
    if is_known and is_usual and (not small or follows_data(target, source)):
        entries.append(entry := (signature, target, source))
        if len(entries) >= limit[0]:
            tape.make_room(entry)
        return
    learned: list[Signature] = []
    is_keyed = kind in _AS_PYTHON or source is not value
    slow(managed(target, layout), value, learned if is_usual and is_keyed else None)
    if learned:
        _learn(_stores, key, learned[0], value)
