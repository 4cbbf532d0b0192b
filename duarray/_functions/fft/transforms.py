"""Fourier transforms. A device does them unscaled, and the scaling fuses with what follows."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray import _layout as layouts
from duarray._array.array import MIN_SIZE, current_device, duarray
from duarray._dispatch import device_library
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.numpy_source import by_numpy, compose
from duarray._dispatch.registry import LIBRARY, OnHost, any_large_or_away, implements
from duarray._dispatch.results import arranged, check_out, delivered, layout_of
from duarray._functions.fft import on_cores
from duarray._layout import DType
from duarray._recording import operands
from duarray._settings import settings
from duarray._tape import record

MAX_AXES = 3  # in one cuFFT plan
_INTEGERS = (int, numpy.integer)


def _unscaled(kind: str, a: Any, sizes: Sequence[int], axes: Sequence[int]) -> Any:
    order = [axis for axis in range(a.ndim) if axis not in axes] + list(axes)
    work = max(a.size, math.prod(sizes)) * math.prod(sizes).bit_length()
    trailing, norm = tuple(range(-len(axes), 0)), "forward" if kind[0] == "i" else "backward"
    in_order = order == sorted(order)
    source = a if in_order else a.transpose(order)
    result = device_library.call(f"fft.{kind}n", [source, tuple(sizes), trailing, norm], work)
    return result if in_order else result.transpose([order.index(axis) for axis in range(a.ndim)])


@functools.lru_cache(256)
def _scale(kind: str, norm: Any, sizes: tuple[int, ...], dtype: DType) -> float:
    """NumPy rounds the factor of its first transform to the input's precision, even float16."""
    if norm != "ortho" and (norm == "forward") == (kind[0] == "i"):
        return 1.0
    first = 0 if kind == "irfft" else len(sizes) - 1
    scale = 1.0
    for place, n in enumerate(sizes):
        precision = dtype if place == first else numpy.promote_types(dtype, numpy.float32)
        divisor = numpy.sqrt(n, dtype=precision) if norm == "ortho" else n
        scale *= float(numpy.reciprocal(divisor, dtype=precision))
    return scale


def _transform(kind: str, a: Any, sizes: list[Any], axes: list[int], norm: Any, out: Any) -> Any:
    """The transform over distinct axes. A size of None is the usual one for its axis."""
    shape = list(a.shape)
    for place, axis in enumerate(axes):
        halved = place == len(axes) - 1
        if sizes[place] is None:
            sizes[place] = 2 * (shape[axis] - 1) if halved and kind == "irfft" else shape[axis]
        if not isinstance(sizes[place], _INTEGERS) or sizes[place] < 1:
            raise OnHost  # NumPy has the error
        n = sizes[place] = int(sizes[place])
        shape[axis] = n // 2 + 1 if halved and kind == "rfft" else n
    if norm not in (None, "backward", "ortho", "forward") or (kind, a.dtype.kind) == ("rfft", "c"):
        raise OnHost
    real = numpy.result_type(a.real.dtype, 1.0)
    dtype = numpy.result_type(a.dtype, 1j)
    if kind == "irfft":
        dtype = real if len(axes) == 1 else numpy.dtype(dtype.char.lower())
    check_out(out, tuple(shape), dtype)
    source = a.astype(numpy.float32) if a.dtype.char == "e" else a
    try:
        result = _unscaled(kind, source, sizes, axes)
    except OnHost:
        has_rows = a.ndim > 1 and a.size > 2 * MIN_SIZE and settings.threads > 1
        if not (has_rows and out is None and record.is_deferrable()):
            raise
        return run_on_host(on_cores.transform, f"fft.{kind}", (a, kind, sizes, axes, norm), {})
    scale = _scale(kind, norm, tuple(sizes), real)
    if scale != 1:
        result = result * scale
    if out is not None:
        return delivered(result, out)
    return arranged(result, layouts.copy_order(layout_of(a), "K"), dtype)


def _over_one_axis(
    kind: str, /, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None
) -> Any:
    a = operands.array_operand(a)
    if not isinstance(axis, _INTEGERS) or not -a.ndim <= axis < a.ndim:
        raise OnHost  # NumPy has the error
    return _transform(kind, a, [n], [normalize_axis_index(int(axis), a.ndim)], norm, out)


def _over_axes(
    kind: str, /, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None
) -> Any:
    a = operands.array_operand(a)
    named = range(a.ndim) if axes is None and s is None else axes
    if _are_integers(named, -a.ndim, a.ndim) and (s is None or _are_integers(s, 1, math.inf)):
        distinct = list(dict.fromkeys([int(axis) % a.ndim for axis in named]))
        sizes = [None] * len(named) if s is None else list(s)
        # NumPy puts each axis's complex transform in `out`, so only the first may resize.
        resizes = any(n not in (None, a.shape[i]) for n, i in zip(sizes[:-1], named, strict=False))
        fits = out is None or kind == "irfft" or not resizes
        if fits and 0 < len(distinct) == len(named) == len(sizes) <= MAX_AXES:
            return _transform(kind, a, sizes, distinct, norm, out)
    return by_numpy(f"fft.{kind}n")(a, s, axes, norm, out)  # one axis at a time


def _over_two_axes(
    kind: str, /, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None
) -> Any:
    if out is not None:  # which some versions ignore
        return by_numpy(f"fft.{kind}2")(a, s, axes, norm, out)
    return _over_axes(kind, a, s, axes, norm)


def _are_integers(values: Any, start: int, stop: float) -> bool:
    return type(values) in (tuple, list, range) and all(
        isinstance(value, _INTEGERS) and start <= value < stop for value in values
    )


def _is_or_becomes_large(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A filter's few taps are often padded to the size of an image."""
    sizes = args[1] if len(args) > 1 else kwargs.get("s", kwargs.get("n"))
    sizes = sizes if type(sizes) in (tuple, list) else [sizes]
    if _are_integers(sizes, 1, math.inf) and math.prod(map(int, sizes)) >= MIN_SIZE:
        return bool(args) and type(args[0]) is duarray
    return any_large_or_away(args, kwargs)


def _is_long(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    n = args[0] if args else kwargs.get("n")
    if not isinstance(n, _INTEGERS):
        return False
    return bool(n >= MIN_SIZE or current_device.get().accelerator)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _function in (("", _over_one_axis), ("n", _over_axes), ("2", _over_two_axes)):
        _register = implements(f"fft.{_kind}{_suffix}", how=LIBRARY, when=_is_or_becomes_large)
        _register(functools.partial(_function, _kind))

compose("fft.hfft fft.ihfft", how=LIBRARY)
compose("fft.fftshift fft.ifftshift")
compose("fft.fftfreq fft.rfftfreq", when=_is_long)
