"""A sparse matrix times one of our arrays. The matrices themselves are SciPy's own.

A matrix stays on the device from one product to the next only while nobody can have changed it.
For that time its class is a twin, which sees the first use of any attribute and then steps aside.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from typing import Any

import numpy
from scipy import sparse

from duarray._array.array import adopt, duarray, wrap
from duarray._dispatch import device_library, registry
from duarray._dispatch.offloading import packed
from duarray._dispatch.registry import OnHost
from duarray._memory.devices import AUTO, Device
from duarray._native import core
from duarray._scipy.table import require
from duarray._settings import settings

PATH = "scipy.sparse.csr_product"
FORMATS = ("csr", "csc", "coo", "dia", "bsr")
COST_OF_AN_ENTRY = 2
PRODUCTS_BEFORE_CONVERTING = 4
_HARMLESS = frozenset("shape _shape ndim format _format dot _matmul_dispatch".split())


class _Resident:
    """What is known of a matrix that has not changed."""

    def __init__(self, matrix: Any) -> None:
        self.count, self.dtype, self.products = matrix.nnz, matrix.dtype, 0
        self.parts: list[duarray] = []
        self.forget = weakref.finalize(matrix, _residents.pop, id(matrix), None)


_residents: dict[int, _Resident] = {}


def _step_aside(matrix: Any, kind: type) -> None:
    object.__setattr__(matrix, "__class__", kind)
    if (resident := _residents.get(id(matrix))) is not None:
        resident.forget()


@functools.cache
def _twin(kind: type) -> type:
    def get(self: Any, name: str) -> Any:
        if name == "__class__":
            return kind
        if name not in _HARMLESS:
            _step_aside(self, kind)
        return object.__getattribute__(self, name)

    def change(self: Any, name: str, *value: Any) -> None:
        _step_aside(self, kind)
        (setattr if value else delattr)(self, name, *value)  # type: ignore[operator]

    members = {"__getattribute__": get, "__setattr__": change, "__delattr__": change}
    return type(kind.__name__, (kind,), {**members, "__module__": kind.__module__, "__slots__": ()})


def _is_private(holder: Any, key: Any) -> bool:
    """Whether an attribute's memory can be reached only through the matrix."""
    if type(holder[key]) is tuple:
        has_arrays = any(isinstance(item, numpy.ndarray) for item in holder[key])
        is_own = not has_arrays or sys.getrefcount(holder[key]) == 2
        return is_own and all(_is_private(holder[key], i) for i in range(len(holder[key])))
    link = holder[key]
    while issubclass(type(link), numpy.ndarray):
        if sys.getrefcount(link) > _ONE_HOLDER or weakref.getweakrefcount(link):
            return False
        if link.base is None:
            return bool(link.flags.owndata)
        link = link.base
    return link is holder[key] and type(link) is not duarray


def _count_of_one_holder() -> int:
    holder = [object()]
    link = holder[0]
    return sys.getrefcount(link)


_ONE_HOLDER = _count_of_one_holder()


def _resident(matrix: Any) -> _Resident | None:
    found = _residents.get(id(matrix))
    if found is None and all(_is_private(vars(matrix), name) for name in vars(matrix)):
        if sys.getrefcount(vars(matrix)) == 2:  # nor does anyone hold its attributes' dict
            found = _residents[id(matrix)] = _Resident(matrix)
            matrix.__class__ = _twin(matrix.__class__)
    return found


def _unwatched(matrix: Any) -> Any:
    """Another matrix with the same attributes, for our own reads, which change nothing."""
    other = object.__new__(matrix.__class__)
    vars(other).update(object.__getattribute__(matrix, "__dict__"))
    return other


def _parts(matrix: Any, device: Device, dtype: Any, *, are_private: bool) -> list[duarray]:
    other = _unwatched(matrix)
    other.data = other.data.astype(dtype, copy=False)  # before entries in one place are summed
    rows = other.tocsr()
    starts, columns, values = rows.indptr, rows.indices, rows.data
    count = int(starts[-1])
    is_whole = len(starts) == matrix.shape[0] + 1 and 0 < count <= min(len(columns), len(values))
    columns, values = columns[:count], values[:count]
    # A kernel would read wherever they point.
    is_valid = is_whole and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    require(is_valid and 0 <= columns.min() <= columns.max() < matrix.shape[1], "it is malformed")
    take = adopt if are_private else wrap
    return [x if type(x) is duarray else take(x, device) for x in (values, columns, starts)]


def _on_device(matrix: Any, x: duarray) -> Any:
    if matrix.ndim != 2 or x.ndim not in (1, 2) or len(x) != matrix.shape[1] or not x.size:
        raise OnHost
    known = _residents.get(id(matrix))
    count, dtype = (known.count, known.dtype) if known else (matrix.nnz, matrix.dtype)
    work = (count * COST_OF_AN_ENTRY + matrix.shape[0]) * (x.size // len(x))
    device_library.offload_device(work, [x])
    require(matrix.format in FORMATS, f"its format is {matrix.format}")
    dtype = numpy.result_type(dtype, x.dtype)
    require(count and dtype.char in "fdFD", f"it is empty, or of {dtype}")
    resident = _resident(matrix)
    if x.device is AUTO:  # a matrix that is used once is multiplied sooner than it is moved
        if resident is None:
            raise OnHost
        resident.products += 1
        if resident.products < (2 if matrix.format == "csr" else PRODUCTS_BEFORE_CONVERTING):
            raise OnHost
    parts = resident.parts if resident and resident.parts else None
    if parts is None or (parts[0].device, parts[0].dtype) != (x.device, dtype):
        parts = _parts(matrix, x.device, dtype, are_private=resident is not None)
        if resident is not None:
            resident.parts = parts
    return device_library.call(PATH, [*map(packed, parts), packed(x, dtype)], work)


def _patch(base: Any) -> None:
    by_scipy = base._matmul_dispatch

    def on_host(matrix: Any, x: Any) -> Any:
        return by_scipy(_unwatched(matrix) if id(matrix) in _residents else matrix, x)

    @functools.wraps(by_scipy)
    def product(matrix: Any, x: Any) -> Any:
        if type(x) is not duarray or not x.ndim:
            return by_scipy(matrix, x)
        if x._is_at_hand or (core.is_host_only(x.device) and not core.the_tape.may_start):
            result = by_scipy(matrix, core.real_views(x))
            return wrap(result, x.device) if type(result) is numpy.ndarray else result
        return registry.attempt(_on_device, on_host, "scipy.sparse product", (matrix, x), {})

    base._matmul_dispatch = product


if settings.adapt:
    with contextlib.suppress(AttributeError):  # where SciPy has moved it, SciPy does the work
        _patch(sparse._base._spbase)
