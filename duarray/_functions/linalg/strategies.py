"""The ways to compute a product: as a fused reduction, by a device's library, or by BLAS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import MIN_SIZE, duarray, managed
from duarray._dispatch import device_library
from duarray._dispatch.registry import OnHost
from duarray._functions.reduction import reductions
from duarray._intent import HOST
from duarray._layout import DType
from duarray._memory.devices import AUTO, offload_target
from duarray._native.core import Buffer, Replayed, is_host_only, the_tape
from duarray._planner.estimates import product_work
from duarray._recording import elementwise, operands
from duarray._signature import PRODUCT, Work
from duarray._tape import library, record
from duarray.backend import DeclinedError
from duarray.backend._ops import ROWS

MAX_DEFERRED_TERMS = 1 << 31  # a longer product hides the time of its own flush
MIN_FUSED_ON_HOST = 64 * MIN_SIZE  # terms; fewer stay in the cache until BLAS reads them
MAX_SHORT_SUM = 16  # terms for which NumPy's call of an inner loop costs more than they do
MIN_WORTH_MOVING = 1 << 19  # elements of an operand on the host that placement should see


def accumulator(dtype: DType) -> DType:
    return numpy.dtype(numpy.float32) if dtype.char == "e" else dtype


def sum_of_products(factors: Sequence[Any], axes: tuple[int, ...], dtype: DType) -> Any:
    """A reduction, so that the work that makes its factors fuses in. A full one is a scalar."""
    wide, multiply = accumulator(dtype), ROWS[numpy.multiply][0]
    device = operands.common_device(operands.buffers_of(factors))
    terms = factors[0]
    for factor in factors[1:]:
        shape = operands.broadcast_shapes(terms.shape, factor.shape)
        terms = elementwise.compute(multiply, [terms, factor], (wide, wide), wide, shape, device)
    if not axes and len(factors) > 1 and wide.kind in "fc":
        add = ROWS[numpy.add][0]  # a sum starts from zero, even that of one negative zero
        terms = elementwise.compute(add, [terms, 0], (wide, wide), wide, terms.shape, device)
    if len(axes) < terms.ndim:
        axes = tuple([axis % terms.ndim for axis in axes])
        if axes:
            terms = reductions.fold(numpy.add, terms.astype(wide, copy=False), axes)
        return reductions.finish(terms, axes, False, None, ()).astype(dtype, copy=False)
    total = reductions.fold(numpy.add, terms.astype(wide, copy=False))
    del terms
    return dtype.type(reductions.finish(total, axes, False, None, factors))


def _gains_on_host(buffers: Sequence[Buffer], size: int, sums: int = 1) -> bool:
    """NumPy's one pass is quicker, unless its sums are short or an operand need not be stored."""
    return size >= MIN_FUSED_ON_HOST and (
        size <= MAX_SHORT_SUM * sums
        or any(buffer.is_pending(readers_too=False) for buffer in buffers)
    )


def is_worth_fusing(factors: Sequence[Any], size: int, sums: int = 1) -> bool:
    """Whether so many sums, of `size` terms in all, should be a reduction on the tape."""
    buffers = operands.buffers_of(factors)
    device = operands.common_device(buffers)
    return operands.is_deferred(size, device, factors) and (
        _gains_on_host(buffers, size, sums) or library.may_offload(device, size)
    )


def _fuses(array: duarray, *others: duarray) -> bool:
    """Whether a product that reads `array` once is better as a reduction than left to BLAS."""
    buffer = array._buffer
    if buffer.copy is not None:
        return True
    if is_host_only(buffer.device):
        return _gains_on_host(operands.buffers_of([array, *others]), array.size)
    is_headed_there = buffer.state is not HOST or buffer.device.accelerator is not None
    return is_headed_there or array.size >= MIN_WORTH_MOVING


def matrix_and_vector(a: Any, b: Any) -> Any:
    return sum_of_products([a if b.ndim == 1 else a[:, None], b], (a.ndim - 1,), a.dtype)


def fuses_with_vector(matrix: Any) -> bool:
    """A device's reduction reads a matrix as fast as its library would, and needs no flush."""
    if matrix._is_at_hand or matrix._layout.dtype.char not in "fd":
        return False
    return _fuses(matrix)


def by_library(a: Any, b: Any, terms: int, inner: int, dtype: DType) -> Any:
    if a.ndim == b.ndim == 2 and (deferred := _deferred_product(a, b)) is not None:
        return deferred
    work = product_work(terms, inner) if dtype.char in "fdFD" else terms
    return device_library.call("matmul", [a, b], work)


def _suits_blas(matrix: Any) -> bool:
    (rows, columns), (down, across), size = matrix.shape, matrix.strides, matrix.dtype.itemsize
    by_rows = across == size and columns * size <= down
    return bool(min(rows, columns) > 1 and (by_rows or (down == size and rows * size <= across)))


def _device_finds_products(buffers: Sequence[Buffer]) -> bool:
    """Whether an operand is on a device, or bound for one, that takes products as kernels."""
    for buffer in buffers:
        if buffer.state is not HOST or buffer.device.accelerator is not None:
            place = buffer.device.accelerator
            place = offload_target(start=False) if buffer.device is AUTO else place
            return place is not None and place.backend.finds_matrix_factors
    return False


def _deferred_product(a: duarray, b: duarray) -> Any:
    """A short product of float matrices goes on the tape, so that a loop of them need not flush."""
    terms, buffers = a.size * b.shape[1], operands.buffers_of([a, b])
    if (
        a.dtype.char == b.dtype.char in "fd"
        and _suits_blas(a)
        and _suits_blas(b)
        and terms <= MAX_DEFERRED_TERMS
        and max(a.size, b.size, terms // a.shape[1]) < the_tape.long_pass
        and _device_finds_products(buffers)
        and operands.is_deferred(terms, operands.common_device(buffers), [a, b])
    ):
        return _recorded_product(a, b)
    return None


@Replayed
def _recorded_product(a: duarray, b: duarray) -> duarray:
    (first, left), (second, right) = operands.as_view(a), operands.as_view(b)
    shape, dtype = (left.shape[0], right.shape[1], left.shape[1]), left.dtype
    sources = (
        left.view(shape, (left.strides[0], 0, left.strides[1])),
        right.view(shape, (0, right.strides[1], right.strides[0])),
    )
    out = layouts.packed(dtype, (*shape[:2], 1))
    work = Work(PRODUCT, ROWS[numpy.add][0], shape, sources, (dtype, dtype), dtype)
    device = operands.common_device(operands.buffers_of([a, b]))
    buffer = record.append(work, out, device, [first, second])
    return managed(buffer, layouts.packed(dtype, shape[:2]))


def _quick_matrices(a: duarray, b: duarray) -> Any:
    own, other = a._layout, b._layout
    if a._buffer.state is HOST or b._buffer.state is HOST:
        return None
    if (
        _device_finds_products([a._buffer])
        and (known := _recorded_product.again((a, b), {})) is not None
    ):
        return known
    fit = len(own.shape) == len(other.shape) == 2 and own.shape[1] == other.shape[0]
    if not (fit and own.dtype.char == other.dtype.char in "fd"):
        return None
    try:
        return by_library(a, b, own.size * other.shape[1], own.shape[1], own.dtype)
    except (OnHost, DeclinedError):
        return None


def quick_product(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Products of float matrices. The core records those with a vector."""
    if len(args) != 2 or kwargs:
        return None
    a, b = args
    if not (type(a) is duarray is type(b) and a._is_numeric and b._is_numeric):
        return None
    return _quick_matrices(a, b) if a.ndim == b.ndim == 2 else None
