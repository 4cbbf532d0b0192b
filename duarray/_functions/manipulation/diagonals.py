"""Diagonal and triangular matrices."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray import _layout as layouts
from duarray._array.array import current_device, duarray, view_of
from duarray._dispatch import device_library
from duarray._dispatch.numpy_creation import compose_creating
from duarray._dispatch.registry import LIBRARY, OnHost, any_large_or_away, implements
from duarray._functions.creation import filled
from duarray._functions.indexing import nonzero
from duarray._layout import is_numeric
from duarray._recording import elementwise, operands


def _side_is_long(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """False for a matrix that is sure to be small, which then takes the shortest path."""
    sizes = [v.size if type(v) is duarray else v for v in (*args, *kwargs.values())]
    side = max([int(size) for size in sizes if isinstance(size, (int, numpy.integer))], default=0)
    return filled.is_large(side * side, current_device.get()) or any_large_or_away(args, kwargs)


def _diagonal_numbers(rows: Any, columns: Any, k: Any, dtype: Any) -> Any:
    """Column minus row for each element, or `OnHost` if the matrix is NumPy's to make."""
    shape, device = (
        filled.as_shape((rows, rows if columns is None else columns)),
        current_device.get(),
    )
    if min(shape) < 0 or not filled.is_large(shape[0] * shape[1], device):
        raise OnHost
    if not isinstance(k, (int, numpy.integer)) or not is_numeric(numpy.dtype(dtype)):
        raise OnHost
    return filled.positions(shape, (-1, 1), device)


@implements("eye", when=_side_is_long)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Any:  # noqa: N803
    if order == "F":
        return eye(N if M is None else M, N, -operator.index(k), dtype).T.copy("F")
    if order != "C":
        raise OnHost
    return (_diagonal_numbers(N, M, k, dtype) == k).astype(dtype, copy=False)


@implements("identity", when=_side_is_long)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements("tri", when=_side_is_long)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:  # noqa: N803
    return (_diagonal_numbers(N, M, k, dtype) <= k).astype(dtype, copy=False)


def _indices_of(mask: Any) -> tuple[Any, ...]:
    return tuple(nonzero.coordinates(nonzero.true_positions(mask), mask.shape))


@implements("tril_indices", how=LIBRARY, when=_side_is_long)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Any, ...]:
    return _indices_of(_diagonal_numbers(n, m, k, bool) <= k)


@implements("triu_indices", how=LIBRARY, when=_side_is_long)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Any, ...]:
    return _indices_of(_diagonal_numbers(n, m, k, bool) >= k)


@implements("diagflat", when=_side_is_long)
def diagflat(v: Any, k: Any = 0) -> Any:
    v, k = operands.array_operand(v), operator.index(k)
    side, device = v.size + abs(k), v.device
    device_library.offload_device(side * side, [v])  # on the host, zeros cost nothing
    matrix = filled.blank(layouts.packed(v.dtype, (side, side)), device)
    elementwise.assign(matrix, 0)
    start, step = (k if k >= 0 else -k * side) * v.itemsize, (side + 1) * v.itemsize
    elementwise.assign(view_of(matrix, matrix._layout.view((v.size,), (step,), start)), v.ravel())
    return matrix


@implements("diag", when=_side_is_long)
def diag(v: Any, k: Any = 0) -> Any:
    v = operands.array_operand(v)
    if v.ndim not in (1, 2):
        raise OnHost  # NumPy has the error
    return diagflat(v, k) if v.ndim == 1 else v.diagonal(k)


@implements("trace", "ndarray.trace")
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return operands.array_operand(a).diagonal(offset, axis1, axis2).sum(-1, dtype, out)


@implements("vander")
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:  # noqa: N803
    x = operands.array_operand(x)
    columns = x.size if N is None else operator.index(N)
    if x.ndim != 1 or columns < 1:
        raise OnHost
    device, dtype = device_library.offload_device(x.size, [x]), numpy.promote_types(x.dtype, int)
    matrix: Any = filled.blank(layouts.packed(dtype, (x.size, columns)), device)
    ascending = matrix if increasing else matrix[:, ::-1]
    ascending[:, 0] = 1
    power = x = x.astype(dtype, copy=False)
    for column in range(1, columns):
        ascending[:, column] = power = x if column == 1 else power * x
    return matrix


compose_creating("tril triu tril_indices_from triu_indices_from diag_indices_from")
