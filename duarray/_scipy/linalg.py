"""`linalg`'s solvers. SciPy has the last word on any matrix that is singular or not finite."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._dispatch import device_library
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import OnHost
from duarray._functions.linalg.factorizations import CUBES_PER_CHEAP_OP
from duarray._scipy.table import array_of, implements, is_whole, on_host, require, require_finite
from duarray.backend import DeclinedError

COST_OF_A_BAND = 4  # for each unknown


def _ready(name: str, matrix: Any, sides: list[Any], work: int) -> list[Any]:
    """The operands in one dtype, on the device."""
    arrays = [matrix, *sides]
    if matrix.ndim != 2 or any(b.ndim > 2 or len(b) != matrix.shape[1] for b in sides):
        require(all(array.ndim <= 2 for array in arrays), "it is a batch")
        raise OnHost
    require(all(array.dtype.char in "fdFDlq" for array in arrays), "its dtype is unusual")
    device_library.settle(f"scipy.linalg.{name}", arrays, work)
    require_finite(*arrays)
    dtype = numpy.result_type(*[array.dtype for array in arrays], numpy.float32)
    return [array.astype(dtype, copy=False) for array in arrays]


def _dense(name: str, a: Any, *sides: Any, factors: bool) -> list[Any]:
    a, sides_given = array_of(a), list(map(array_of, sides))
    if a.ndim == 2 and a.shape[0] != a.shape[1]:
        raise OnHost
    cubes = len(a) * (a.size * factors + 3 * sum([b.size for b in sides_given]))
    return _ready(name, a, sides_given, a.size + cubes // CUBES_PER_CHEAP_OP["solve"])


def _by_library(path: str, *args: Any, **options: Any) -> Any:
    try:
        return device_library.call(path, args, **options)
    except numpy.linalg.LinAlgError:
        raise DeclinedError("a matrix is nearly singular, or indefinite") from None


def _triangular(a: Any, b: Any, *, lower: Any, trans: int = 0, unit_diagonal: Any = False) -> Any:
    if not unit_diagonal and not a.diagonal().all():
        raise OnHost
    options = {"trans": trans, "lower": bool(lower), "unit_diagonal": bool(unit_diagonal)}
    return _by_library("scipy.linalg.solve_triangular", a, b, **options)


def _by_cholesky_factor(factor: Any, b: Any, lower: Any) -> Any:
    for trans in (0, 2) if lower else (2, 0):
        b = _triangular(factor, b, lower=lower, trans=trans)
    return b


@implements("linalg.solve")
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    is_definite = assume_a in ("pos", "positive definite")
    is_known = is_definite or assume_a in (None, "gen", "general")
    require(is_known and not transposed, "it assumes a structure")
    a, b = _dense("solve", a, b, factors=True)
    if is_definite:
        return _by_cholesky_factor(_by_library("linalg.cholesky", a, upper=not lower), b, lower)
    return _by_library("linalg.solve", a, b)


@implements("linalg.inv")
def inv(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return _by_library("linalg.inv", *_dense("inv", a, factors=True))


@implements("linalg.cholesky")
def cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return _by_library("linalg.cholesky", *_dense("cholesky", a, factors=True), upper=not lower)


@implements("linalg.solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise OnHost
    a, b = _dense("solve_triangular", a, b, factors=False)
    how = "NTC".index(trans) if isinstance(trans, str) else int(trans)
    return _triangular(a, b, lower=lower, trans=how, unit_diagonal=unit_diagonal)


@implements("linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    factor, lower = c_and_lower
    factor, b = _dense("cho_solve", factor, b, factors=False)
    return _by_cholesky_factor(factor, b, lower)


@implements("linalg.lu_solve")
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    factors, swaps = lu_and_piv
    require(trans == 0, "it is transposed")
    factors, b = _dense("lu_solve", factors, b, factors=False)
    rows, swaps = list(range(len(b))), on_host(swaps)
    if swaps.shape != (len(b),) or swaps.dtype.kind != "i" or swaps.max() >= len(b):
        raise OnHost
    for row, other in enumerate(swaps.tolist()):
        rows[row], rows[other] = rows[other], rows[row]
    halfway = _triangular(factors, np.take(b, rows, 0), lower=True, unit_diagonal=True)
    return _triangular(factors, halfway, lower=False)


def _banded(name: str, ab: Any, b: Any) -> list[Any]:
    bands, b = array_of(ab), array_of(b)
    if len(b) == 1:
        raise OnHost
    return _ready(name, bands, [b], b.size * len(bands) * COST_OF_A_BAND)


@implements("linalg.solve_banded")
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    (below, above), (bands, b) = l_and_u, _banded("solve_banded", ab, b)
    if not all(is_whole(n) and n >= 0 for n in l_and_u) or below + above + 1 != len(bands):
        raise OnHost
    return _by_library("scipy.linalg.solve_banded", (int(below), int(above)), bands, b)


@implements("linalg.solveh_banded")
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    lower: Any = False,
    check_finite: Any = True,
) -> Any:
    bands, b = _banded("solveh_banded", ab, b)
    return _by_library("scipy.linalg.solveh_banded", bands, b, lower=bool(lower))
