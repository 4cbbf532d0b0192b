"""`signal`'s convolutions and `stft`, mostly in terms of our own transforms."""

from __future__ import annotations

import functools
import importlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy

from duarray._devices.transfers import within
from duarray._dispatch import device_library
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import OnHost
from duarray._scipy.fft import cost_of_transform
from duarray._scipy.table import (
    array_of,
    exact_bound,
    implements,
    is_whole,
    on_host,
    require,
    require_finite,
)

PADDINGS = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
EXTENSIONS = {"zeros": "constant", "even": "reflect", "constant": "edge"}
COST_OF_A_PRODUCT = 3
MAX_DIRECT_TAPS = 1024
MAX_TAPS_FOR_EACH = 16


def _pair(first: Any, second: Any, mode: Any) -> tuple[Any, Any]:
    a, b = array_of(first), array_of(second)
    if a.ndim != b.ndim or type(mode) is not str or mode not in ("full", "same", "valid"):
        raise OnHost
    return a, b


def _covers(a: Any, b: Any) -> bool:
    return all(n >= m for n, m in zip(a.shape, b.shape, strict=True))


def _quick_length(least: int) -> int:
    """The next number whose only factors are 2, 3 and 5."""
    odd = [3**i * 5**j for i in range(least.bit_length()) for j in range(least.bit_length() // 2)]
    return min(each << (-(-least // each) - 1).bit_length() for each in odd)  # type: ignore[no-any-return]


def _middle(full: Any, shape: Sequence[int]) -> Any:
    starts = [(n - m) // 2 for n, m in zip(full.shape, shape, strict=True)]
    return full[tuple([slice(start, start + m) for start, m in zip(starts, shape, strict=True)])]


def _circular(fft: Any, a: Any, b: Any, sizes: list[int], axes: list[int]) -> Any:
    is_real = "c" not in (a.dtype.kind, b.dtype.kind)
    there, back = (fft.rfftn, fft.irfftn) if is_real else (fft.fftn, fft.ifftn)
    first, second = there(a, sizes, axes), there(b, sizes, axes)  # NumPy might swap temporaries
    return back(first * second, sizes, axes)


def _by_transforms(name: str, /, in1: Any, in2: Any, mode: Any = "full", axes: Any = None) -> Any:
    a, b = _pair(in1, in2, mode)
    named = range(a.ndim) if axes is None else [axes] if is_whole(axes) else axes
    if type(named) not in (range, list, tuple) or not all(map(is_whole, named)):
        raise OnHost
    chosen = sorted({int(axis) % a.ndim for axis in named if -a.ndim <= axis < a.ndim})
    along = [axis for axis in chosen if a.shape[axis] > 1 and b.shape[axis] > 1]
    pairs = list(zip(a.shape, b.shape, strict=True))
    others_fit = all(n == m or 1 in (n, m) for i, (n, m) in enumerate(pairs) if i not in along)
    is_nested = len({pairs[i][0] > pairs[i][1] for i in along if pairs[i][0] != pairs[i][1]}) < 2
    if len(chosen) != len(named) or not (along and others_fit and (is_nested or mode != "valid")):
        raise OnHost
    full = [n + m - 1 if i in along else max(n, m) for i, (n, m) in enumerate(pairs)]
    if mode == "valid" and any(pairs[i][0] < pairs[i][1] for i in along):
        a, b = b, a  # as in SciPy: a complex product's last bit depends on the order
    path, sizes = f"scipy.signal.{name}", [_quick_length(full[axis]) for axis in along]
    try:
        device_library.settle(path, [a, b], 3 * cost_of_transform(full, along))
    except OnHost:
        # These are SciPy's own steps, less an import that takes as long as a GPU's start.
        is_the_same = name == "fftconvolve" and "c" not in (a.dtype.kind, b.dtype.kind)
        if not is_the_same or "scipy.signal" in sys.modules:
            raise
        by_scipy = functools.partial(_circular, importlib.import_module("scipy.fft"))
        result = run_on_host(by_scipy, path, (a, b, sizes, along), {})
    else:
        require("e" not in (a.dtype.char, b.dtype.char), "it is float16")
        require_finite(a, b)
        a, b = (x if x.dtype.kind in "fc" else x.astype(float) for x in (a, b))
        result = _circular(np.fft, a, b, sizes, along)
    valid = [abs(n - m) + 1 if i in along else max(n, m) for i, (n, m) in enumerate(pairs)]
    shape = {"full": full, "same": a.shape, "valid": valid}[mode]
    return _middle(result[tuple(map(slice, full))], shape).copy()


for _name in ("fftconvolve", "oaconvolve"):
    implements(f"signal.{_name}")(functools.partial(_by_transforms, _name))


def _direct(name: str, a: Any, b: Any, mode: str, starts: Sequence[int], padding: str) -> Any:
    """The convolution's valid part, once `a` is padded. `starts` are those of its "same" part."""
    pairs = list(zip(a.shape, b.shape, strict=True))
    count = math.prod([abs(n - m) + 1 if mode == "valid" else n for n, m in pairs])
    path, work = f"scipy.signal.{name}", count * b.size * COST_OF_A_PRODUCT
    require(_covers(a, b), "its second operand is the larger")
    require(b.size <= MAX_TAPS_FOR_EACH * count, "its valid part is small")  # each has one thread
    dtype = numpy.result_type(a.dtype, b.dtype)
    require(dtype.kind in "iuf" and dtype.char != "e", f"it is of {dtype}")
    device_library.settle(path, [a], work)
    weights = on_host(b).astype(dtype)
    require(numpy.isfinite(weights).all(), "a value is not finite")
    if dtype.kind != "f":  # a device adds them as floats
        require(exact_bound(a, weights) < 2**53, "a sum may be too large")
    require_finite(a)
    a = a.astype(dtype, copy=False)
    if mode != "valid":
        widths = [(m - 1 - start, start) for m, start in zip(b.shape, starts, strict=True)]
        a = np.pad(a, widths if mode == "same" else [(m - 1, m - 1) for m in b.shape], padding)
    return device_library.call(path, [a, weights, "valid"], work)


def _in_two_dimensions(
    correlates: bool,
    /,
    in1: Any,
    in2: Any,
    mode: Any = "full",
    boundary: Any = "fill",
    fillvalue: Any = 0,
) -> Any:
    a, b = _pair(in1, in2, mode)
    if a.ndim != 2 or type(boundary) is not str or boundary not in PADDINGS:
        raise OnHost
    require(type(fillvalue) in (int, float) and fillvalue == 0, "it has a `fillvalue`")
    starts = [(m - (not correlates)) // 2 for m in b.shape]
    b = b[::-1, ::-1] if correlates else b
    return _direct("convolve2d", a, b, mode, starts, PADDINGS[boundary])


def _in_any_dimensions(
    correlates: bool, /, in1: Any, in2: Any, mode: Any = "full", method: Any = "auto"
) -> Any:
    a, b = _pair(in1, in2, mode)
    if method not in ("auto", "direct", "fft") or not (_covers(a, b) or _covers(b, a)):
        raise OnHost
    b = np.flip(b).conj() if correlates else b
    dtype = numpy.result_type(a.dtype, b.dtype)
    is_long = min(a.size, b.size) > MAX_DIRECT_TAPS or dtype.kind == "c"
    if method == "fft" or (method == "auto" and is_long):
        require(dtype.kind in "fc", "it would round its transforms to integers")
        return _by_transforms("convolve", a, b, mode).astype(dtype, copy=False)
    return _direct("convolve", a, b, mode, [(m - 1) // 2 for m in b.shape], "constant")


for _name, _correlates in (("convolve", False), ("correlate", True)):
    for _suffix, _function in (("2d", _in_two_dimensions), ("", _in_any_dimensions)):
        implements(f"signal.{_name}{_suffix}")(functools.partial(_function, _correlates))


@implements("signal.stft")
def stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = 256,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = False,
    return_onesided: Any = True,
    boundary: Any = "zeros",
    padded: Any = True,
    axis: Any = -1,
    scaling: Any = "spectrum",
) -> Any:
    x = array_of(x)
    if not (is_whole(nperseg) and is_whole(axis) and -x.ndim <= axis < x.ndim):
        raise OnHost
    overlap, length = nperseg // 2 if noverlap is None else noverlap, nfft or nperseg
    is_usual = is_whole(overlap) and is_whole(length) and 0 <= overlap < nperseg <= length
    if not is_usual or nperseg >= x.shape[axis] or scaling not in ("spectrum", "psd") or nfft == 0:
        raise OnHost
    nperseg, overlap, length, axis = map(int, (nperseg, overlap, length, axis))
    step, half = nperseg - overlap, nperseg // 2
    work = cost_of_transform([x.size // step, length], [1])
    require(not detrend, "it has `detrend`")
    require(boundary is None or boundary in EXTENSIONS, "its `boundary` is unusual")
    require(x.dtype.char in ("fd" if return_onesided else "fdFD"), f"it is of {x.dtype}")
    device_library.settle("scipy.signal.stft", [x], work)
    is_named = isinstance(window, (str, tuple))
    get_window = importlib.import_module("scipy.signal").get_window
    taper = get_window(window, nperseg) if is_named else on_host(window)
    require(taper.shape == (nperseg,) and taper.dtype.kind == "f", "its window is unusual")

    dtype, samples = numpy.result_type(x.dtype, numpy.complex64), np.moveaxis(x, axis, -1)
    leading = [(0, 0)] * (x.ndim - 1)
    if boundary is not None:
        samples = np.pad(samples, [*leading, (half, half)], EXTENSIONS[boundary])
    if padded:
        samples = np.pad(samples, [*leading, (0, (nperseg - samples.shape[-1]) % step)])
    frames = np.lib.stride_tricks.sliding_window_view(samples, nperseg, -1)[..., ::step, :]
    taper = taper.astype(x.real.dtype)
    gain = abs(taper.sum()) if scaling == "spectrum" else math.sqrt(fs * (taper * taper).sum())
    transform = np.fft.rfft if return_onesided else np.fft.fft
    spectra = (transform(frames * taper, length) / float(gain)).astype(dtype, copy=False)

    frequencies = (numpy.fft.rfftfreq if return_onesided else numpy.fft.fftfreq)(length, 1 / fs)
    times = (numpy.arange(frames.shape[-2]) * step + nperseg / 2) / float(fs)
    times -= nperseg / 2 / fs * (boundary is not None)
    scales = [within(x.device, np.array, each) for each in (frequencies, times)]
    return *scales, np.moveaxis(spectra, -1, axis % x.ndim)
