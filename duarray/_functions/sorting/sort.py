"""Sorts and searches. A device sorts only integers, so other values become integer keys first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array import host_access
from duarray._array.array import duarray
from duarray._dispatch import device_library
from duarray._dispatch.numpy_source import REPLACEMENTS, compose, private
from duarray._dispatch.offloading import np, offloads, owning, packed
from duarray._dispatch.registry import LIBRARY, OnHost, implements
from duarray._dispatch.sizing import SORT_COST
from duarray._functions.indexing import bounds
from duarray._recording import elementwise, operands

SORTS = offloads(SORT_COST)

MAX_RANK = 32  # NumPy refuses to sort more


def _bits(values: Any) -> tuple[Any, int]:
    """Floats as signed integers, and the mask of all but the sign."""
    return values.view(f"i{values.itemsize}"), (1 << (8 * values.itemsize - 1)) - 1


def _keys(values: Any, descending: bool = False) -> list[Any]:
    """Integer arrays, the least significant first, that compare as NumPy's sorts do the values."""
    kind = values.dtype.kind
    if kind == "c":
        real, imag = values.real, values.imag
        nans = np.isnan(real).astype("u1") * 2 + np.isnan(imag)
        return [*_keys(imag, descending), *_keys(real, descending), nans]
    if kind == "f":
        bits, largest = _bits(values)
        size = bits & largest  # so that the two zeros are equal
        signed = np.where(bits >= 0 if descending else bits < 0, -size, size)
        return [np.where(np.isnan(values), largest, signed)]
    keys = values.astype("u1") if kind == "b" else values
    return [~keys if descending else keys]


def _by_routine(name: str, keys: Any) -> Any:
    if keys.size == keys.shape[-1] and keys.ndim > 1:  # one vector can have a radix sort
        return _by_routine(name, keys.reshape(-1)).reshape(keys.shape)
    result = device_library.call(name, [packed(keys)], SORT_COST * keys.size)
    if name == "argsort_keys":
        bounds.remember(result, (0, keys.shape[-1] - 1))
    return result


def order_of(columns: Sequence[Any], descending: bool = False) -> Any:
    """The stable order along the last axis. The last column decides first."""
    order = None
    for column in columns:
        for keys in _keys(column, descending):
            if order is None:
                order = _by_routine("argsort_keys", keys)
            else:
                step = _by_routine("argsort_keys", np.take_along_axis(keys, order, -1))
                order = np.take_along_axis(order, step, -1)
    return order


def in_order(values: Any, *, stable: bool = False, descending: bool = False) -> Any:
    """The values sorted along the last axis. Only zeros and NaNs can show whether it is stable."""
    kind = values.dtype.kind
    if kind == "c" or (kind == "f" and (stable or descending)):
        return np.take_along_axis(values, order_of([values], descending), -1)
    if kind == "f":
        # Flipping all but the sign of negative floats orders them, and undoes itself.
        bits, largest = _bits(values)
        keys = np.where(np.isnan(values), bits & largest, np.where(bits < 0, bits ^ largest, bits))
        del bits
        keys = _by_routine("sort_keys", keys)
        return np.where(keys < 0, keys ^ largest, keys).view(values.dtype)
    result = _by_routine("sort_keys", _keys(values)[0]).astype(values.dtype, copy=False)
    return result[..., ::-1] if descending else result


def _lanes(a: Any, axis: Any) -> tuple[Any, int]:
    """The array with `axis` swapped to the end, and that axis."""
    if not a.size or not 0 < a.ndim <= MAX_RANK:
        raise OnHost
    axis = normalize_axis_index(axis, a.ndim)
    return a.swapaxes(axis, -1), axis


def _indices(a: Any, axis: Any, descending: bool = False) -> Any:
    flat = axis is None or not a.ndim
    lanes, axis = _lanes(a.reshape(-1), -1) if flat else _lanes(a, axis)
    return owning(packed(order_of([lanes], descending).swapaxes(axis, -1)))


def _check_arguments(method: str, a: Any, *args: Any, **options: Any) -> None:
    """Let NumPy try them on one element. Which keywords it takes depends on its version."""
    probe = numpy.zeros((1,) * a.ndim, operands.operand(a).dtype)
    try:
        getattr(probe, method)(*args, **options)
    except TypeError:
        raise OnHost from None  # NumPy has the error


@implements("ndarray.sort_in_place", how=LIBRARY, when=SORTS)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
    _check_arguments("sort", a, axis, kind, order, **options)
    elementwise.check_writeable(a, "sort array")
    lanes, _ = _lanes(a, axis)
    stable = bool(options.get("stable")) or str(kind).lstrip("b'")[0] in "smSM"
    descending = bool(options.get("descending"))
    elementwise.assign(lanes, in_order(lanes, stable=stable, descending=descending))


@implements("ndarray.argsort", how=LIBRARY, when=SORTS)
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    _check_arguments("argsort", a, axis, kind, order, **options)
    return _indices(a, axis, bool(options.get("descending")))


def _check_kth(a: Any, kth: Any, axis: Any) -> None:
    places = host_access.values(operands.array_operand(kth))
    extent = a.size if axis is None or not a.ndim else a.shape[normalize_axis_index(axis, a.ndim)]
    if places.dtype.kind not in "iu" or places.ndim > 1 or not places.size:
        raise OnHost  # NumPy has the error, or nothing to do
    if int(places.min()) < -extent or int(places.max()) >= extent:
        raise OnHost


# A sorted array is partitioned around every element.
@implements("ndarray.partition_in_place", how=LIBRARY, when=SORTS)
def partition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> None:
    _check_arguments("partition", a, 0, axis, kind, order)
    _check_kth(a, kth, axis)
    sort(a, axis)


@implements("ndarray.argpartition", how=LIBRARY, when=SORTS)
def argpartition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> Any:
    _check_arguments("argpartition", a, 0, axis, kind, order)
    _check_kth(a, kth, axis)
    return _indices(a, axis)


@implements("lexsort", how=LIBRARY, when=SORTS)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    if type(keys) not in (tuple, list, duarray) or (type(keys) is duarray and keys.ndim < 2):
        raise OnHost
    columns = [operands.array_operand(key) for key in keys]
    if len({column.shape for column in columns}) != 1:
        raise OnHost  # NumPy has the error
    order = order_of([_lanes(column, axis)[0] for column in columns])
    return owning(packed(order.swapaxes(axis, -1)))


def search(table: Any, values: Any, side: str) -> Any:
    """`searchsorted` with an array for a result, even a 0-d one."""
    dtype = numpy.promote_types(table.dtype, values.dtype)
    work = values.size * table.size.bit_length() * 4
    return device_library.call(
        "searchsorted", [packed(table, dtype), packed(values, dtype), side], work
    )


@implements("searchsorted", "ndarray.searchsorted", how=LIBRARY, when=SORTS)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a, v = operands.array_operand(a), operands.array_operand(v)
    if a.ndim != 1 or not a.size or side not in ("left", "right"):
        raise OnHost
    if sorter is not None:
        sorter = operands.array_operand(sorter)
        if (
            sorter.shape != a.shape
            or sorter.dtype.kind == "b"
            or not numpy.can_cast(sorter.dtype, numpy.intp)
        ):
            raise OnHost  # NumPy has the error
        if not bounds.is_within(sorter, 0, a.size):
            raise OnHost
        a = a[sorter]
    found = search(a, v, side)
    return found if found.ndim else host_access.element(found)


def _monotonicity(bins: Any) -> int:
    """1 if the bins never fall, -1 if they never rise, and otherwise 0."""
    return int(private("_core.multiarray._monotonicity")(host_access.values(bins)))


REPLACEMENTS["_core.multiarray._monotonicity"] = _monotonicity
compose("sort argsort partition argpartition digitize sort_complex", how=LIBRARY, when=SORTS)
