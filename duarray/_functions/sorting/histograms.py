"""Counts and histograms."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy

from duarray._devices import transfers
from duarray._dispatch import device_library
from duarray._dispatch.numpy_creation import beside_operands
from duarray._dispatch.numpy_source import by_numpy
from duarray._dispatch.offloading import np, offloads, packed
from duarray._dispatch.registry import LIBRARY, OnHost, implements
from duarray._dispatch.sizing import SCAN_COST, SORT_COST
from duarray._functions.indexing import bounds
from duarray._functions.sorting import sort
from duarray._recording import operands

MAX_BINS = 1 << 40  # NumPy has the error for more

_ravel_and_check_weights = by_numpy("lib._histograms_impl._ravel_and_check_weights")
_get_bin_edges = by_numpy("lib._histograms_impl._get_bin_edges")


@implements("count_nonzero", when=offloads(1))
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    counts = operands.array_operand(a).astype(bool, copy=False).sum(axis, keepdims=keepdims)
    if axis is None and not keepdims:
        return type(numpy.count_nonzero(()))(counts)  # a Python int in older versions
    return counts


@functools.cache
def _ceiling(char: str) -> int:
    """The number of bins that is sure to hold every value of this dtype, if any is."""
    if char not in "?bBhHiIlLqQ":
        raise OnHost
    numpy.bincount(numpy.zeros(1, char))  # not every version takes uint64
    return {"?": 2, "B": 1 << 8, "H": 1 << 16}.get(char, MAX_BINS + 1)


def _tally(values: Any, weights: Any, bins: int) -> Any:
    """`bincount` of values in [0, bins)."""
    work = SCAN_COST * values.size
    if weights is None:
        return device_library.call("count_values", [packed(values), bins], work)
    keys = packed(values, numpy.min_scalar_type(bins - 1))  # fewer bits sort faster
    return device_library.call("sum_weights", [keys, packed(weights, numpy.float64), bins], work)


@implements("bincount", how=LIBRARY, when=offloads(SCAN_COST))
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = operands.array_operand(x)
    if x.ndim != 1 or not x.size or not isinstance(minlength, (int, numpy.integer)):
        raise OnHost
    if weights is not None:
        weights = operands.array_operand(weights)
        if weights.shape != x.shape or weights.dtype.kind == "c":
            raise OnHost  # NumPy has the error
    bins = operator.index(minlength)
    if bins < _ceiling(x.dtype.char):
        least, greatest = bounds.extremes(x)
        if least < 0 or bins < 0:
            raise OnHost
        bins = max(bins, greatest + 1)
    if bins > MAX_BINS:
        raise OnHost
    return _tally(x, weights, bins)


@implements("histogram", how=LIBRARY, when=offloads(SORT_COST))
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = operands.array_operand(a)
    weights = weights if weights is None else operands.array_operand(weights)
    if not a.size:
        raise OnHost
    device = operands.common_device(operands.buffers_of([a, bins, weights]))
    a, weights = _ravel_and_check_weights(a, weights)
    edges, uniform = transfers.within(device, _get_bin_edges, a, bins, range, weights)
    count = len(operands.operand(edges)) - 1
    if count < 1:
        raise OnHost
    low, high = uniform[:2] if uniform else (edges[:1], edges[-1:])
    compared = a.astype(edges.dtype, copy=False) if uniform else a
    # The last bin includes its right edge. One more bin takes the values that are left out.
    places = sort.search(edges[1:], compared, "right")
    places = np.where((a >= low) & (a <= high), np.minimum(places, count - 1), count)
    places = places.astype(numpy.min_scalar_type(count))
    counts = _totals(places, weights, count + 1)[:count].copy()
    if density:
        counts = counts / (edges[1:] - edges[:-1]).astype(float) / counts.sum()
    return counts, edges


def _totals(places: Any, weights: Any, bins: int) -> Any:
    """`_tally` in the weights' own dtype."""
    if weights is None:
        return _tally(places, None, bins)
    totals = _tally(places, weights.real, bins).astype(weights.dtype, copy=False)
    if weights.dtype.kind == "c":
        totals.imag[...] = _tally(places, weights.imag, bins)
    return totals


for _name in ("histogram_bin_edges", "histogramdd", "histogram2d"):
    implements(_name, how=LIBRARY, when=offloads(SORT_COST))(beside_operands(by_numpy(_name)))
