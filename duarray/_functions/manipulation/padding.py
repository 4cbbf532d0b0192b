"""`pad`. The common modes read only the original array, so that they fuse with what follows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import duarray
from duarray._dispatch.numpy_creation import beside_operands
from duarray._dispatch.numpy_source import REPLACEMENTS, by_numpy, private
from duarray._dispatch.registry import ALWAYS, OnHost, implements
from duarray._functions.creation import filled
from duarray._functions.manipulation import joining
from duarray._functions.manipulation.joining import stretch
from duarray._layout import Layout
from duarray._recording import elementwise, operands
from duarray.backend import DeclinedError

Pairs = list[tuple[int, int]]

# For an axis of `n` with `left` added before it: the start and the step of each side's source.
_SIDES: dict[str, Callable[[int, int], Pairs]] = {
    "edge": lambda n, left: [(0, 0), (n - 1, 0)],
    "wrap": lambda n, left: [(n - left, 1), (0, 1)],
    "reflect": lambda n, left: [(left, -1), (n - 2, -1)],
    "symmetric": lambda n, left: [(left - 1, -1), (n - 1, -1)],
}

_general = beside_operands(by_numpy("pad"))


def _as_pairs(value: Any, ndim: int, as_index: bool = False) -> Any:
    """NumPy's own reading of widths and values, which has no business on a device."""
    real = host_access.values(value) if type(value) is duarray else value
    return private("lib._arraypad_impl._as_pairs")(real, ndim, as_index)


REPLACEMENTS["lib._arraypad_impl._as_pairs"] = _as_pairs


@implements("pad", replayed=ALWAYS)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if callable(mode):
        raise DeclinedError("the mode is a function of single rows")
    array = operands.array_operand(array)
    device = operands.common_device(operands.buffers_of([array]))
    if not array.ndim or not operands.is_deferred(array.size, device, [array]):
        raise OnHost
    if type(pad_width) is not dict and numpy.asarray(pad_width).dtype.kind == "i":
        widths = [(int(a), int(b)) for a, b in _as_pairs(pad_width, array.ndim, True)]
        value = kwargs.get("constant_values", 0)
        if mode == "constant" and set(kwargs) <= {"constant_values"} and numpy.isscalar(value):
            return _framed(array, widths, numpy.array(value)[()])
        narrow = all(max(pair) < n for pair, n in zip(widths, array.shape, strict=True))
        if type(mode) is str and mode in _SIDES and not kwargs and (narrow or mode == "edge"):
            return _extended(array, widths, _SIDES[mode])
    return _general(array, pad_width, mode, **kwargs)


def _layout_like(array: Any, shape: list[int]) -> Layout:
    axes = range(array.ndim)
    return layouts.packed(array.dtype, tuple(shape), axes[::-1] if array.flags.fnc else axes)


def _framed(array: Any, widths: Pairs, value: Any) -> Any:
    spans = [(left, n, right) for n, (left, right) in zip(array.shape, widths, strict=True)]
    result: Any = filled.blank(_layout_like(array, list(map(sum, spans))), array.device)
    elementwise.assign(result, value)
    result[tuple([slice(left, left + n) for left, n, _ in spans])] = array
    return result


def _extended(array: Any, widths: Pairs, sides: Callable[[int, int], Pairs]) -> Any:
    (buffer, source), shape, result = operands.as_view(array), list(array.shape), None
    for axis, pair in enumerate(widths):
        if any(pair):
            before, after = [
                stretch(source, axis, start, width, step)
                for (start, step), width in zip(sides(shape[axis], pair[0]), pair, strict=True)
            ]
            shape[axis] += sum(pair)
            out, parts = _layout_like(array, shape), (before, source, after)
            copies = joining.stores_along(out, axis, tuple([part for part in parts if part.size]))
            result = joining.assemble(out, copies, [buffer] * len(parts), array.device)
            buffer, source = result._buffer, out
    return array.copy("A") if result is None else result
