"""`ndimage`'s filters, morphology and labels. Each is one routine of a device's library."""

from __future__ import annotations

import functools
import inspect
import math
import platform
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy
from scipy import ndimage

from duarray._array.array import duarray
from duarray._dispatch import device_library
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import OnHost
from duarray._dispatch.results import delivered
from duarray._scipy.table import (
    array_of,
    exact_bound,
    implements,
    on_host,
    require,
    require_finite,
)

Options = dict[str, Any]
OfValues = Callable[[Any], None] | None  # a check that must wait until the array has moved
Check = Callable[[Any, Options], OfValues]

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")
MAX_WINDOW = 1024  # along one axis, where SciPy's running sums and queues do not slow down
MAX_RADIUS = 4096  # of a Gaussian, whose weights a device takes long to find
LEAST_WEIGHT = 1e-6  # SciPy takes a weight under 2e-16 for zero, however small the others are
# Elsewhere SciPy's compiler may fuse a product and a sum, which can be cut to another integer.
ROUNDS_EACH_STEP = platform.machine() in ("x86_64", "AMD64")
_SHAPES = ("weights", "footprint", "structure")
_NOT_PASSED_ON = ("axes", "mask")


def _has_plain_mode(x: Any, options: Options) -> None:
    mode, outside = options.get("mode", "reflect"), options.get("cval", 0)
    require(type(mode) is str and mode in MODES, "its mode is unusual")
    with numpy.errstate(all="ignore"):
        fits = math.isfinite(outside) and numpy.array(outside).astype(x.dtype).item() == outside
    require(fits, "its dtype cannot hold `cval`")
    for shape in [options[name].shape for name in _SHAPES if name in options]:
        fits = len(shape) < x.ndim or all(m <= n for m, n in zip(shape, x.shape, strict=True))
        require(fits and all(shape), "the filter is empty, or larger than the array")


def _weighted(x: Any, options: Options) -> OfValues:
    _has_plain_mode(x, options)
    weights = options["weights"]
    is_usual = weights.dtype.kind in "biuf" and LEAST_WEIGHT < abs(weights * 1.0).max() < math.inf
    require(is_usual, "its weights are complex, tiny or not finite")
    options["weights"] = weights.astype(float)
    return _sums_fit(x, options, weights, are_whole=(weights % 1 == 0).all())


def _sums_fit(x: Any, options: Options, weights: Any, *, are_whole: bool) -> OfValues:
    """SciPy cuts each sum to an integer array's dtype, by way of an int32."""
    if x.dtype.char in "fd":
        return None
    require(x.dtype.char in "bBhHilq", f"it is of {x.dtype}")
    require(are_whole or ROUNDS_EACH_STEP, "its sums would be cut")
    room = 2**31 - abs(options.get("cval", 0)) * abs(weights * 1.0).sum()
    return lambda values: require(exact_bound(values, weights) < room, "a sum may overflow")


def _differences(x: Any, options: Options) -> OfValues:
    _has_plain_mode(x, options)
    return _sums_fit(x, options, numpy.array(4.0**x.ndim), are_whole=True)


def _smoothing(x: Any, options: Options) -> OfValues:
    reach = options.get("truncate", 4.0) * numpy.max(options["sigma"])
    radii = [each for each in numpy.ravel(options.get("radius", 0)) if each is not None]
    require(max([reach, *radii]) <= MAX_RADIUS, "its radius is large")
    _has_plain_mode(x, options)
    if numpy.any(options.get("order", 0)):
        _has_floats(x)
    return _sums_fit(x, options, numpy.array(2), are_whole=False)


def _derivatives(x: Any, options: Options) -> OfValues:
    return _smoothing(x, {**options, "order": 1})


def _has_floats(x: Any) -> None:
    require(x.dtype.char in "fd", "its sums would be cut to integers, or are complex")


def _uniform(x: Any, options: Options) -> OfValues:
    _has_plain_mode(x, options)
    _has_floats(x)
    require(numpy.max(options.get("size", 3)) <= MAX_WINDOW, "its window is long")
    return require_finite  # SciPy's running sum would carry a NaN to the end of its line


def _extreme(x: Any, options: Options) -> OfValues:
    _has_plain_mode(x, options)
    require("structure" not in options, "its structure is not flat")
    require(x.dtype.char in "?bBhHiIfd", "a float64 cannot hold its values")
    if "footprint" in options:
        options["footprint"] = options["footprint"].astype(bool)
    # SciPy passes over an axis of size 1 or less. Any origin will do there.
    sizes = numpy.array(options["footprint"].shape if "footprint" in options else options["size"])
    require(sizes.max() <= MAX_WINDOW, "its window is long")
    centres = sizes // 2 + options.get("origin", 0)
    require(((centres >= 0) & (centres < sizes)).all(), "its `origin` lies outside the filter")
    return require_finite


def _ranked(x: Any, options: Options) -> OfValues:
    if "footprint" not in options:
        options["footprint"] = numpy.ones(numpy.broadcast_to(options.pop("size"), x.ndim), bool)
    require(options["footprint"].any(), "its footprint is empty")
    require(options["footprint"].size <= x.size, "the filter is larger than the array")
    require(x.ndim > 1 or options["footprint"].all(), "its footprint has gaps")
    return _extreme(x, options)


def _binary(x: Any, options: Options) -> None:
    _has_plain_mode(x, options)
    require(x.dtype.kind in "biuf", "it is complex")
    require(not numpy.any(options.pop("origin", 0)), "it has an `origin`")
    require(options.get("border_value", 0) in (0, 1), "its `border_value` is not 0 or 1")
    if "structure" in options:
        structure = options["structure"] = options["structure"].astype(bool)
        # Without its centre, a structure that is applied until nothing changes may never stop.
        require(structure[tuple([n // 2 for n in structure.shape])], "its structure has no centre")


def _filling(x: Any, options: Options) -> None:
    require("structure" not in options and x.size < 2**30, "it has a structure, or is huge")
    _binary(x, options)


def _labelling(x: Any, options: Options) -> None:
    require(x.dtype.char != "e" and x.dtype.kind != "c" and x.size < 2**30, "its input is unusual")
    if "structure" in options:
        options["structure"] = options["structure"].astype(bool)


def _neighbours(x: Any, options: Options) -> int:
    """Roughly how many values the host reads for each one that it writes."""
    for name in _SHAPES:
        if name in options:
            return int(numpy.size(options[name]))
    if "sigma" in options:
        return int(8 * numpy.mean(on_host(options["sigma"])) + 1) * x.ndim  # type: ignore[no-any-return]
    return 3 * x.ndim  # type: ignore[no-any-return]


def _is_accepted(function: Callable[..., Any], x: Any, options: Options) -> bool:
    """SciPy checks the arguments, on a small array."""
    if "size" in options and not options.keys().isdisjoint(_SHAPES):
        return False  # it warns
    try:
        function(numpy.zeros((2,) * x.ndim, x.dtype), **options)
    except Exception:
        return False
    return True


def _takes_the_result(out: Any, name: str, x: Any) -> bool:
    """Whether SciPy would leave in `out` just what it would otherwise return."""
    if type(out) not in (duarray, numpy.ndarray) or name == "label" or not out.flags.writeable:
        return False
    dtype = bool if name.startswith("binary") else x.dtype
    return (out.shape, out.dtype) == (x.shape, dtype) and not np.may_share_memory(out, x)


def _plain(value: Any) -> Any:
    """An option as a number or a list of them. A float keeps its precision, as it does in SciPy."""
    if isinstance(value, (duarray, numpy.ndarray)):
        value = on_host(value)[()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(_plain, value))
    return value.item() if isinstance(value, (numpy.integer, numpy.bool_)) else value


def _filter(name: str, check: Check, cost: int, /, *args: Any, **kwargs: Any) -> Any:
    function, path = getattr(ndimage, name), f"scipy.ndimage.{name}"
    try:
        given = _signature(function).bind(*args, **kwargs).arguments
    except TypeError:
        raise OnHost from None
    given |= given.pop("kwargs", {})
    x = array_of(given.pop("input"))
    parameters = _signature(function).parameters
    unset = [key for key, each in parameters.items() if each.default is None is given.get(key)]
    options = {key: value for key, value in given.items() if key not in unset}
    if any(isinstance(value, Iterator) for value in options.values()):
        raise OnHost  # which can be read only once
    try:
        work = x.size * (cost + _neighbours(x, options))
    except (TypeError, ValueError, OverflowError):
        raise OnHost from None
    for key in _NOT_PASSED_ON:
        require(key not in options, f"it was given `{key}`")
    out = options.pop("output", None)
    require(out is None or _takes_the_result(out, name, x), "its `output` is unusual")
    for key, value in options.items():
        options[key] = on_host(value) if key in _SHAPES else _plain(value)
    if not _is_accepted(function, x, options):
        raise OnHost
    check_values = check(x, options)
    device_library.settle(path, [x], work)
    if check_values is not None:
        check_values(x)
    result = device_library.call(path, [x], work, **options)
    if name == "label":
        return result[0], int(result[1])
    result = delivered(result, out)
    return None if name == "binary_fill_holes" and out is not None else result


_signature = functools.cache(inspect.signature)

# The host's cost for each element, besides reading the neighbours, in cheap operations.
for _check, _cost, _names in (
    (_weighted, 4, "convolve convolve1d correlate correlate1d"),
    (_differences, 12, "laplace prewitt sobel"),
    (_uniform, 12, "uniform_filter uniform_filter1d"),
    (_smoothing, 8, "gaussian_filter gaussian_filter1d"),
    (_derivatives, 40, "gaussian_gradient_magnitude gaussian_laplace"),
    (_extreme, 24, "maximum_filter maximum_filter1d minimum_filter minimum_filter1d"),
    (_extreme, 24, "grey_closing grey_dilation grey_erosion grey_opening"),
    (_ranked, 150, "median_filter percentile_filter rank_filter"),
    (_binary, 12, "binary_closing binary_dilation binary_erosion binary_opening"),
    (_filling, 40, "binary_fill_holes"),
    (_labelling, 8, "label"),
):
    for _name in _names.split():
        implements(f"ndimage.{_name}")(functools.partial(_filter, _name, _check, _cost))
