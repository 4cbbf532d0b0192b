"""Factorizations, and the functions of `numpy.linalg` that are built on them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.linalg import LinAlgError

from duarray import _events
from duarray import _layout as layouts
from duarray._array import host_access
from duarray._array.array import MIN_SIZE, wrap
from duarray._dispatch import device_library
from duarray._dispatch.fallback import run_on_host
from duarray._dispatch.numpy_source import by_numpy, compose
from duarray._dispatch.offloading import np, offloads
from duarray._dispatch.registry import ALWAYS, LIBRARY, VIEW, OnHost, implements
from duarray._dispatch.results import arranged, delivered, layout_of, stacked_like
from duarray._dispatch.sizing import SORT_COST
from duarray._memory.devices import AUTO
from duarray._native.core import total_on_device
from duarray._recording import operands
from duarray._tape import library
from duarray.backend import DeclinedError

CALL_COST = 1000  # of one LAPACK call on the host, in cheap operations
CUBES_PER_CHEAP_OP = {"solve": 16, "det": 16, "slogdet": 16, "cholesky": 32, "inv": 4, "qr": 2}


def _matrices(a: Any, *, square: bool = True) -> Any:
    a = operands.array_operand(a)
    if a.ndim < 2 or a.dtype.char == "e" or (square and a.shape[-1] != a.shape[-2]):
        raise OnHost  # NumPy has the error
    return a


def _work(name: str, a: Any) -> int:
    cubes = a.size * min(a.shape[-2:])
    calls = math.prod(a.shape[:-2]) - 1
    return int(cubes // CUBES_PER_CHEAP_OP.get(name, 1) + CALL_COST * calls)


def _call(name: str, arrays: Sequence[Any], *options: Any, **keywords: Any) -> Any:
    """NumPy's function of this name, with its results in a tuple if there are several."""
    path, args = f"linalg.{name}", [*arrays, *options]
    device = operands.common_device(operands.buffers_of(arrays))
    if device is AUTO and all(array.size < MIN_SIZE for array in arrays):
        raise OnHost  # fetching a small matrix is quicker than a device's many steps on it
    try:
        result = device_library.call(path, args, _work(name, arrays[0]), **keywords)
    except LinAlgError:
        # At the edge of singularity rounding decides, so NumPy has the last word.
        result = run_on_host(getattr(numpy.linalg, name), path, args, keywords)
        _events.report("fallback", 1, f"{path}: a matrix is nearly singular, or not finite")
        return result
    batch = operands.broadcast_shapes(*[array.shape[:-2] for array in arrays])
    if type(result) is tuple:
        return tuple([delivered(stacked_like(part, batch, arrays)) for part in result])
    return delivered(stacked_like(result, batch, arrays))


@functools.cache
def _result_type(name: str) -> Any:
    """The named tuple that this function gives, for which NumPy has no public name."""
    return type(getattr(numpy.linalg, name)(numpy.ones((1, 1))))


def _library(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return implements(f"linalg.{name}", how=LIBRARY)


@_library("solve")
def solve(a: Any, b: Any) -> Any:
    a, b = _matrices(a), operands.array_operand(b)
    if not b.ndim or b.dtype.char == "e" or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise OnHost  # NumPy has the error
    operands.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _call("solve", [a, b])


@_library("inv")
def inv(a: Any) -> Any:
    return _call("inv", [_matrices(a)])


@_library("det")
def det(a: Any) -> Any:
    return _call("det", [_matrices(a)])


@_library("slogdet")
def slogdet(a: Any) -> Any:
    return _result_type("slogdet")(*_call("slogdet", [_matrices(a)]))


@_library("cholesky")
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    return _call("cholesky", [_matrices(a)], upper=bool(upper))


@_library("qr")
def qr(a: Any, mode: Any = "reduced") -> Any:
    a = _matrices(a, square=False)
    if mode in ("f", "full", "e", "economic"):
        raise DeclinedError("its mode is deprecated")
    if mode not in ("reduced", "complete", "r", "raw"):
        raise OnHost  # NumPy has the error
    result = _call("qr", [a], mode)
    if mode != "raw":
        return result if mode == "r" else _result_type("qr")(*result)
    order = layouts.copy_order(layout_of(a), "K")
    return arranged(result[0].swapaxes(-1, -2), order).swapaxes(-1, -2), result[1]


def _triangle(letter: Any) -> str:
    if letter not in ("L", "U", "l", "u"):
        raise OnHost  # NumPy has the error
    return str(letter).upper()


@_library("eigh")
def eigh(a: Any, UPLO: Any = "L") -> Any:  # noqa: N803 - NumPy's name
    return _result_type("eigh")(*_call("eigh", [_matrices(a)], _triangle(UPLO)))


@_library("eigvalsh")
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:  # noqa: N803
    return _call("eigvalsh", [_matrices(a)], _triangle(UPLO))


_svd_by_eigh = by_numpy("linalg.svd")


@_library("svd")
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian:
        return _svd_by_eigh(a, full_matrices, compute_uv, hermitian)
    result = _call("svd", [_matrices(a, square=False)], bool(full_matrices), bool(compute_uv))
    return _result_type("svd")(*result) if compute_uv else result


@_library("lstsq")
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = _matrices(a, square=False), operands.array_operand(b)
    if a.ndim > 2 or b.ndim not in (1, 2) or b.dtype.char == "e" or len(a) != len(b):
        raise OnHost  # NumPy has the error
    device = operands.common_device(operands.buffers_of([a, b]))
    if not (b.size and library.may_offload(device, _work("lstsq", a))):
        raise OnHost
    dtype = numpy.result_type(*[x.dtype if x.dtype.kind in "fc" else float for x in (a, b)])
    wide, real, (m, n) = numpy.promote_types(dtype, float), dtype.char.lower(), a.shape
    epsilon = numpy.finfo(float).eps
    cutoff = epsilon * max(m, n) if rcond is None else float(rcond)
    a, sides = a.astype(wide, copy=False), b.reshape(m, -1).astype(wide, copy=False)
    if m > 2 * (n + sides.shape[1]) and sides.shape[1] <= n:
        # A rotation changes no result, and leaves a small problem.
        r = _call("qr", [np.concatenate([a, sides], axis=1)], "r")
        if not numpy.isfinite(host_access.values(r)).all():
            raise OnHost  # NumPy rescales, and keeps a NaN to its own column
        x, residuals, rank, s = np.linalg.lstsq(r[:, :n], r[:, n:], cutoff)
    else:
        u, s, vh = svd(a, full_matrices=False)
        rank = int((s > s[:1] * (cutoff if 0 < cutoff < 1 else epsilon / 2)).sum())
        x = vh[:rank].conj().T @ (u[:, :rank].conj().T @ sides / s[:rank, None])
        residuals = wrap(numpy.empty(0, real), device)
        if rank == n < m:
            misfit = sides - a @ x
            residuals = (misfit.conj() * misfit).real.sum(axis=0)
    x, residuals = x.reshape(n, *b.shape[1:]).astype(dtype, "C"), residuals.astype(real, copy=False)
    return x, residuals, numpy.int32(rank), s.astype(real, copy=False)


_norm_by_numpy = by_numpy("linalg.norm")


@implements("linalg.norm", replayed=ALWAYS)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if ord is None is axis and keepdims is False:
        total = total_on_device(x, x)
        if total is not None:
            return numpy.sqrt(total)
    return _ours_beside(_norm_by_numpy(x, ord, axis, keepdims), x)


_vector_norm_by_numpy = by_numpy("linalg.vector_norm")


@implements("linalg.vector_norm")
def vector_norm(x: Any, /, **options: Any) -> Any:
    return _ours_beside(_vector_norm_by_numpy(x, **options), x)


def _ours_beside(result: Any, x: Any) -> Any:
    """With `keepdims`, NumPy's code reshapes a scalar, which gives a real array."""
    if type(result) is not numpy.ndarray:
        return result
    return wrap(result, operands.common_device(operands.buffers_of([x])))


compose("linalg.matrix_norm linalg.trace")
compose("linalg.diagonal linalg.matrix_transpose", how=VIEW)
compose("linalg.svdvals linalg.pinv linalg.matrix_rank", how=LIBRARY)
compose("linalg.tensorsolve linalg.tensorinv", how=LIBRARY)
compose("polyfit", how=LIBRARY, when=offloads(SORT_COST))
