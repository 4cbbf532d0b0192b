"""Distinct values, membership and the set operations, all by sorting."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array import host_access
from duarray._dispatch.numpy_source import REPLACEMENTS, compose
from duarray._dispatch.offloading import np, owning, packed
from duarray._dispatch.registry import LIBRARY, OnHost, implements
from duarray._functions.sorting import sort
from duarray._functions.sorting.sort import SORTS
from duarray._recording import operands
from duarray.backend import DeclinedError

MAX_COMPARISONS = 16  # a set this small is compared with, in one fused kernel


@implements("unique", how=LIBRARY, when=SORTS)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    **options: Any,
) -> Any:
    ar = operands.array_operand(ar)
    if not ar.size:
        raise OnHost
    # NumPy checks the arguments, and shows whether NaNs count as equal: that varies with `axis`.
    two_nans = numpy.full((2, *[1] * (ar.ndim - 1)) if ar.ndim else (), numpy.nan)
    if axis is not None:
        axis = normalize_axis_index(axis, ar.ndim)
        two_nans = two_nans.swapaxes(0, axis)
    merges_nans = numpy.unique(two_nans, axis=axis, **options).size == 1
    items = ar.reshape(-1) if axis is None else np.moveaxis(ar, axis, 0)
    count = len(items)
    if items.ndim > 1:
        order = sort.order_of(list(items.reshape(count, -1).T)[::-1])
        items = items[order]
    elif return_index or return_inverse:
        order = sort.order_of([items])
        items = items[order]
    else:
        items = sort.in_order(items)
    differs = items[1:] != items[:-1]
    if items.ndim > 1:
        differs = differs.any(tuple(range(1, items.ndim)))
    elif merges_nans and ar.dtype.kind in "fc":
        differs &= ~np.isnan(items[:-1])
    is_first = np.concatenate([numpy.ones(1, bool), differs])
    del differs
    starts = is_first.nonzero()[0]
    values = items[starts]
    results = [np.moveaxis(packed(values), 0, axis) if items.ndim > 1 else values]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = np.empty_like(order)
        inverse[order] = is_first.cumsum() - 1
        results.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(np.concatenate([starts[1:], numpy.array([count])]) - starts)
    return tuple(results) if len(results) > 1 else results[0]


@implements("isin", how=LIBRARY, when=SORTS)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Any:
    element, members = operands.array_operand(element), operands.array_operand(test_elements)
    members = members.reshape(-1)
    integers = element.dtype.kind in "biu" and members.dtype.kind in "biu"
    if kind not in (None, "sort", "table") or (kind == "table" and not integers):
        raise OnHost  # NumPy has the error
    if not element.size or not members.size:
        return np.full_like(element, bool(invert), bool, "C")
    if kind == "table" and members.dtype.kind == "i":
        if int(members.max()) - int(members.min()) > numpy.iinfo(members.dtype).max:
            raise OnHost  # here too
    flat = element.reshape(-1)
    if members.size <= MAX_COMPARISONS:
        found = functools.reduce(
            operator.or_, [flat == each for each in host_access.values(members)]
        )
    elif integers and numpy.promote_types(flat.dtype, members.dtype).kind == "f":
        raise DeclinedError("no integer type holds both operands")
    else:
        members = sort.in_order(members)
        found = members[np.minimum(sort.search(members, flat, "left"), members.size - 1)] == flat
    return owning((~found if invert else found).reshape(element.shape))


# `setdiff1d` calls this, by one name or the other.
REPLACEMENTS["lib._arraysetops_impl._isin"] = REPLACEMENTS["lib._arraysetops_impl._in1d"] = (
    lambda *args, **options: np.isin(*args, **options)
)
compose(
    "unique_all unique_counts unique_inverse unique_values intersect1d setxor1d union1d setdiff1d",
    how=LIBRARY,
    when=SORTS,
)
