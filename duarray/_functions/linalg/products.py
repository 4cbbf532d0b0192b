"""Matrix and vector products."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from duarray._array.array import MIN_SIZE, duarray, wrap
from duarray._dispatch import modules, wrappers
from duarray._dispatch.numpy_source import by_numpy, compose
from duarray._dispatch.registry import ALWAYS, LIBRARY, OnHost, implements, may_grow
from duarray._dispatch.results import arranged, check_out, delivered, stacked_like
from duarray._functions.linalg.strategies import (
    by_library,
    fuses_with_vector,
    is_worth_fusing,
    matrix_and_vector,
    quick_product,
    sum_of_products,
)
from duarray._layout import DType, Shape
from duarray._native.core import total_on_device
from duarray._planner.estimates import FLOPS_PER_CHEAP_OP
from duarray._recording import operands
from duarray._tape.library import may_offload
from duarray.backend import DeclinedError

MAX_RANK = 64  # NumPy's; a fused product takes one more axis
MAX_FUSED_TERMS = 64  # in each product of a batch; cuBLAS gives every matrix a block of threads


def is_large_product(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether an operand is large or away, or small ones make many flops or a large result."""
    if len(args) == 2 and not kwargs and type(args[0]) is duarray is type(args[1]):
        a, b = args
        if not (a._is_at_hand and b._is_at_hand):
            return True
        terms, inner = a.size * b.size, a.shape[-1] if a.ndim else 1
        if terms < MIN_SIZE or not inner:
            return False
        if a.ndim == b.ndim > 2 and a.shape[:-2] == b.shape[:-2]:
            terms //= math.prod(a.shape[:-2])
        return bool(terms // inner >= MIN_SIZE * min(inner, FLOPS_PER_CHEAP_OP // 2))
    return may_grow(args, kwargs)


def _batch_shape(a: Shape, b: Shape) -> Shape:
    try:
        return operands.broadcast_shapes(a, b)
    except ValueError:
        raise OnHost from None  # NumPy words the error


def _is_one_pass_on_device(a: Any, b: Any, terms: int) -> bool:
    """Whether each matrix of a batch meets one vector, which cuBLAS does poorly."""
    device = operands.common_device(operands.buffers_of([a, b]))
    return min(a.ndim, b.ndim) > 1 and max(a.size, b.size) == terms and may_offload(device, 0)


def _product(a: Any, b: Any, batch: Shape, dtype: DType) -> Any:
    """`a @ b` for operands that fit together."""
    if a.ndim == b.ndim == 1:
        if not is_worth_fusing([a, b], a.size):
            raise OnHost
        return sum_of_products([a, b], (0,), dtype)
    terms = math.prod(a.shape[-2:]) * (b.shape[-1] if b.ndim > 1 else 1)
    total = math.prod(batch) * terms
    if a.ndim + b.ndim == 3 and a.dtype == b.dtype and fuses_with_vector(a if a.ndim > 1 else b):
        if operands.is_deferred(total, operands.common_device(operands.buffers_of([a, b])), [a, b]):
            return matrix_and_vector(a, b)
    is_light = terms <= MAX_FUSED_TERMS or _is_one_pass_on_device(a, b, total)
    if (
        batch
        and is_light
        and max(a.ndim, b.ndim) < MAX_RANK
        and is_worth_fusing([a, b], total, total // max(a.shape[-1], 1))
    ):
        left = a[..., None] if b.ndim > 1 else a
        right = b[..., None, :, :] if min(a.ndim, b.ndim) > 1 else b
        result = sum_of_products([left, right], (-min(b.ndim, 2),), dtype)
    else:
        result = by_library(a, b, total, a.shape[-1], dtype)
        if result.dtype.char != dtype.char:
            result = result.view(dtype)  # `long` for `longlong`
    return stacked_like(result, batch, [a, b])


@functools.lru_cache(1024)
def _loop_dtype(ufunc: numpy.ufunc, chars: str, dtype: DType | None, casting: Any) -> DType:
    options: dict[str, Any] = {} if dtype is None else {"signature": (None, None, dtype)}
    loop = ufunc.resolve_dtypes((*map(numpy.dtype, chars), None), casting=casting, **options)
    if loop[2].kind not in "biufc":
        raise DeclinedError(f"there is no kernel for {loop[2]}")
    return loop[2]


def _loop_operands(
    ufunc: numpy.ufunc, a: Any, b: Any, dtype: Any, casting: Any
) -> tuple[Any, Any, DType]:
    a, b = operands.array_operand(a), operands.array_operand(b)
    if not (a.ndim and b.ndim):
        raise OnHost  # NumPy has the error
    chars = a.dtype.char + b.dtype.char
    if dtype is None:
        return a, b, _loop_dtype(ufunc, chars, None, casting)
    loop = _loop_dtype(ufunc, chars, numpy.dtype(dtype), casting)
    return a.astype(loop, copy=False), b.astype(loop, copy=False), loop


def _single(out: Any) -> Any:
    return out[0] if type(out) is tuple and len(out) == 1 else out


@implements("matmul", how=LIBRARY, when=is_large_product, quick=quick_product)
def matmul(
    a: Any,
    b: Any,
    /,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
) -> Any:
    a, b, loop = _loop_operands(numpy.matmul, a, b, dtype, casting)
    if order not in ("K", "C", "F"):
        raise DeclinedError(f"order is {order!r}")
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise OnHost  # NumPy has the error
    batch = _batch_shape(a.shape[:-2], b.shape[:-2])
    if out is None:
        result = _product(a, b, batch, loop)
        if order == "K" or not result.ndim:
            return result
        return arranged(result, range(result.ndim)[:: 1 if order == "C" else -1])
    out = _single(out)
    check_out(out, batch + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ()), loop, casting)
    return delivered(_product(a, b, batch, loop), out)


@implements("ndarray.__imatmul__", how=LIBRARY)
def matmul_in_place(a: Any, b: Any) -> Any:
    if operands.array_operand(b).ndim < 2:
        raise OnHost  # NumPy has the error
    return matmul(a, b, a)


@implements("vecdot", when=is_large_product)
def vecdot(
    a: Any,
    b: Any,
    /,
    out: Any = None,
    *,
    axis: Any = -1,
    keepdims: Any = False,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    a, b, loop = _loop_operands(numpy.vecdot, a, b, dtype, casting)
    move = modules.ours(numpy.moveaxis)
    a, b = (x if axis == -1 else move(x, normalize_axis_index(axis, x.ndim), -1) for x in (a, b))
    shape, out = _batch_shape(a.shape[:-1], b.shape[:-1]), _single(out)
    if a.shape[-1] != b.shape[-1] or type(keepdims) is not bool:
        raise OnHost  # NumPy has the error
    place = normalize_axis_index(axis, len(shape) + 1)
    kept = (*shape[:place], 1, *shape[place:])
    check_out(out, kept if keepdims else shape, loop, casting)
    if not is_worth_fusing([a, b], math.prod(shape) * a.shape[-1], math.prod(shape)):
        raise OnHost
    result = sum_of_products([a.conj(), b], (len(shape),), loop)
    if keepdims and not shape:
        result = wrap(numpy.array(result), operands.common_device(operands.buffers_of([a, b])))
    return delivered(result.reshape(kept) if keepdims else result, out)


def _with_vectors(ufunc: numpy.ufunc, a: Any, b: Any, out: Any, dtype: Any, casting: Any) -> Any:
    a, b, loop = _loop_operands(ufunc, a, b, dtype, casting)
    matrix_first, out = ufunc is numpy.matvec, _single(out)
    matrix = a if matrix_first else b
    if matrix.ndim < 2 or a.shape[-1] != b.shape[-1 if matrix_first else -2]:
        raise OnHost  # NumPy has the error
    a, b = (a, b[..., None]) if matrix_first else (a.conj()[..., None, :], b)
    batch = _batch_shape(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2] * b.shape[-1])
    check_out(out, shape, loop, casting)
    return delivered(_owner(_product(a, b, batch, loop).reshape(shape)), out)


@implements("matvec", how=LIBRARY, when=is_large_product)
def matvec(
    a: Any, b: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    return _with_vectors(numpy.matvec, a, b, out, dtype, casting)


@implements("vecmat", how=LIBRARY, when=is_large_product)
def vecmat(
    a: Any, b: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    return _with_vectors(numpy.vecmat, a, b, out, dtype, casting)


def _owner(view: Any) -> Any:
    """A view of the whole of a new array, as that array."""
    if view._is_numeric:
        view._base = None
    return view


@implements("dot", "ndarray.dot", how=LIBRARY, when=is_large_product, quick=quick_product)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = operands.array_operand(a), operands.array_operand(b)
    dtype = numpy.promote_types(a.dtype, b.dtype)
    if not (a.ndim and b.ndim):
        shape = a.shape + b.shape
    elif a.shape[-1] == b.shape[-min(b.ndim, 2)]:
        shape = a.shape[:-1] + (b.shape[:-2] + b.shape[-1:] if b.ndim > 1 else ())
    else:
        raise OnHost  # NumPy has the error
    check_out(out, shape, dtype, "no")
    if not (a.size and b.size) or (out is not None and not out.flags.c_contiguous):
        raise OnHost
    if not (a.ndim and b.ndim):
        by_blas = dtype.char in "fdFD" and len(shape) <= 2
        result = wrappers.ufunc(numpy.multiply)(a, b, order="C" if by_blas else "K")
    elif max(a.ndim, b.ndim) <= 2:
        result = _product(a, b, (), dtype)
    else:
        # As one product of matrices, which is far quicker on the host too.
        rows = a.reshape(-1, a.shape[-1])
        columns = b.swapaxes(-1, -2) if b.ndim > 1 else b
        columns = columns.reshape(-1, a.shape[-1]).T
        result = _owner(wrappers.ufunc(numpy.matmul)(rows, columns).reshape(shape))
    answer = delivered(result, out)
    return answer if shape else result


@implements("inner", how=LIBRARY, when=is_large_product)
def inner(a: Any, b: Any, /) -> Any:
    a, b = operands.array_operand(a), operands.array_operand(b)
    return dot(a, b.swapaxes(-1, -2) if a.ndim and b.ndim > 1 else b)


@implements("vdot")
def vdot(a: Any, b: Any, /) -> Any:
    if (total := total_on_device(a, b)) is not None:
        return total
    a, b = operands.array_operand(a), operands.array_operand(b)
    dtype = numpy.promote_types(a.dtype, b.dtype)
    if a.size != b.size or not is_worth_fusing([a, b], a.size):
        raise OnHost
    if a.shape != b.shape or not a.ndim:
        a, b = a.reshape(-1), b.reshape(-1)
    return sum_of_products([a.conj(), b], tuple(range(a.ndim)), dtype)


_outer_by_numpy = by_numpy("outer")


@implements("outer", when=may_grow, replayed=ALWAYS)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    if out is None and {type(a), type(b)} == {duarray} and a.ndim == b.ndim == 1:
        return wrappers.ufunc(numpy.multiply)(a[:, None], b[None])  # NumPy's code copies a column
    return _outer_by_numpy(a, b, out)


compose("kron linalg.outer", when=may_grow)
compose("cross linalg.cross linalg.vecdot")
compose("linalg.tensordot linalg.matmul", how=LIBRARY, when=is_large_product)
compose("linalg.multi_dot linalg.matrix_power cov corrcoef", how=LIBRARY)
