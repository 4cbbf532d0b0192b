"""Medians and quantiles. The device sorts; NumPy's own formulas say which elements to blend."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from duarray import _events
from duarray._devices.transfers import asnumpy
from duarray._dispatch.numpy_source import REPLACEMENTS, compose, private
from duarray._dispatch.offloading import np, owning, packed
from duarray._dispatch.registry import LIBRARY, OnHost
from duarray._functions.sorting import sort
from duarray._recording import operands
from duarray.backend import DeclinedError


def _numpys(name: str) -> Any:
    return private(f"lib._function_base_impl.{name}")


def _sorted_lanes(a: Any, axis: int | None) -> Any:
    a = operands.array_operand(a)
    if not a.size or (axis is not None and a.ndim > sort.MAX_RANK):
        raise OnHost
    return sort.in_order(a.reshape(-1) if axis is None else np.moveaxis(a, axis, -1))


def _valid_counts(lanes: Any) -> Any:
    """How many elements of each lane are not NaN, but at least one. It keeps the last axis."""
    counts = (~np.isnan(lanes)).sum(-1, keepdims=True)
    for _ in range((counts == 0).sum()):
        _events.warn("All-NaN slice encountered", RuntimeWarning)
    return np.maximum(counts, 1)


def _recipe(count: int, q: Any, method: str, dtype: Any, weak_q: bool) -> list[Any]:
    """Where the quantiles of `count` sorted values are: at these places, or between two.

    For two, there follow the shares of the way from the lower and from the upper, and which to use.
    """
    rule = _numpys("_QuantileMethods")[method]
    places = numpy.asarray(rule["get_virtual_index"](count, q))
    if rule["fix_gamma"] is None or (method == "linear" and places.dtype.kind in "iu"):
        return [places.astype(numpy.intp) % count]
    below, above = _numpys("_get_indexes")(numpy.empty(0, dtype), places, count)
    share = _numpys("_get_gamma")(places, below, rule)
    blend = numpy.result_type(dtype, 1.0) if weak_q else share.dtype
    shares = [part.astype(blend) for part in (share, 1 - share)]
    return [below % count, above % count, *shares, share >= 0.5]


def _blended(lanes: Any, recipe: list[Any], take: Callable[[Any, Any], Any]) -> Any:
    if len(recipe) == 1:
        return take(lanes, recipe[0])
    below, above, from_below, from_above, is_nearer_above = recipe
    low, high = take(lanes, below), take(lanes, above)
    gap = high - low
    return np.where(is_nearer_above, high - gap * from_above, low + gap * from_below)


def _quantiles(a: Any, q: Any, axis: Any, method: str, weak_q: bool, *, skips_nans: bool) -> Any:
    """The quantiles along the last axis, in place of `axis`."""
    if q.ndim > 2 or not q.size or method not in _numpys("_QuantileMethods"):
        raise OnHost  # NumPy has the error
    lanes, q = _sorted_lanes(a, axis), asnumpy(q).reshape(-1)
    has_nans = lanes.dtype.kind == "f"
    if not (has_nans and skips_nans):
        recipe = _recipe(lanes.shape[-1], q, method, lanes.dtype, weak_q)
        result = _blended(lanes, recipe, lambda values, places: values[..., places])
        return np.where(np.isnan(lanes[..., -1:]), numpy.nan, result) if has_nans else result
    counts = _valid_counts(lanes)[..., 0]
    distinct = np.unique(counts)
    recipes = [_recipe(count, q, method, lanes.dtype, weak_q) for count in distinct.tolist()]
    row = sort.search(distinct, counts, "left")
    recipe = [operands.operand(numpy.stack(part))[row] for part in zip(*recipes, strict=True)]
    return _blended(lanes, recipe, lambda values, places: np.take_along_axis(values, places, -1))


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return owning(result) if result.ndim else result[()]
    if out.shape != result.shape or not numpy.can_cast(result.dtype, out.dtype, "same_kind"):
        raise DeclinedError("`out` does not fit")
    np.copyto(out, result)
    return out


def _quantile_function(*, skips_nans: bool) -> Callable[..., Any]:
    def quantile(
        a: Any,
        q: Any,
        weights: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        weak_q: bool = False,
    ) -> Any:
        if weights is None:
            found = _quantiles(a, q, axis, method, weak_q, skips_nans=skips_nans)
        else:
            found = _weighted(a, q, weights, axis, skips_nans=skips_nans)
        found = packed(found) if skips_nans else found  # there NumPy fills lane by lane
        result = np.moveaxis(found, -1, 0).reshape(q.shape + found.shape[:-1])
        if weights is not None and out is None:
            return owning(packed(result))  # an array even if it is 0-d
        return _delivered(result if skips_nans else packed(result), out)

    return quantile


def _weighted(a: Any, q: Any, weights: Any, axis: Any, *, skips_nans: bool) -> Any:
    """The first values at which the running share of the weight reaches each of `q`."""
    a, weights = operands.array_operand(a), operands.array_operand(weights)
    if not a.size or not q.size or q.ndim > 2:
        raise OnHost
    lanes, weights = (
        each.reshape(-1) if axis is None else np.moveaxis(each, axis, -1)
        for each in (a, np.broadcast_to(weights, a.shape))
    )
    order = sort.order_of([lanes])
    lanes, weights = (np.take_along_axis(each, order, -1) for each in (lanes, weights))
    if skips_nans:
        weights = np.where(np.isnan(lanes), 0, weights)
    shares = weights.cumsum(-1, float)
    if not (np.isfinite(shares[..., -1]) & (shares[..., -1] > 0)).all():
        raise DeclinedError("a slice has no finite weight")
    shares = (shares / shares[..., -1:]).astype(q.dtype if q.dtype.kind == "f" else float)
    shares = np.where(shares == 0, -1, shares)  # a value with no weight is not even the least
    places = (shares[..., None, :] < q.reshape(-1, 1)).sum(-1)
    result = np.take_along_axis(lanes, np.minimum(places, lanes.shape[-1] - 1), -1)
    if skips_nans or lanes.dtype.kind != "f":
        return result
    return np.where(np.isnan(lanes[..., -1:]), numpy.nan, result)


def _median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False) -> Any:
    lanes = _sorted_lanes(a, axis)
    count = lanes.shape[-1]
    middle = lanes[..., (count - 1) // 2 : count // 2 + 1].mean(-1, keepdims=True)
    if lanes.dtype.kind in "fc":
        middle = np.where(np.isnan(lanes[..., -1:]), lanes[..., -1:], middle)
    return _delivered(_laid_out_like(a, axis, middle[..., 0]), out)


def _laid_out_like(a: Any, axis: Any, result: Any) -> Any:
    if result.ndim < 2:
        return result
    return np.full_like(np.moveaxis(a, axis, -1)[..., 0], result, result.dtype)


def _nanmedian(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False) -> Any:
    if a.dtype.kind not in "fc":
        return _median(a, axis, out)
    lanes = _sorted_lanes(a, axis)
    counts = _valid_counts(lanes)
    low, high = (np.take_along_axis(lanes, n // 2, -1) for n in (counts - 1, counts))
    wide = numpy.promote_types(a.dtype, "f")  # as `mean` sums float16
    between = (np.add(low, high, dtype=wide) / 2).astype(a.dtype)
    middle = np.where(counts % 2 == 1, low, between)
    return _delivered(_laid_out_like(a, axis, middle[..., 0]), out)


REPLACEMENTS |= {
    "lib._function_base_impl._median": _median,
    "lib._nanfunctions_impl._nanmedian": _nanmedian,
    "lib._function_base_impl._quantile_ureduce_func": _quantile_function(skips_nans=False),
    "lib._nanfunctions_impl._nanquantile_ureduce_func": _quantile_function(skips_nans=True),
}
compose(
    "median quantile percentile nanmedian nanquantile nanpercentile",
    how=LIBRARY,
    when=sort.SORTS,
)
