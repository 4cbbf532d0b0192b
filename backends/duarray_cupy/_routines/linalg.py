"""Factorizations, through cuSOLVER. Like NumPy's, they run in double precision.

Each raises `LinAlgError` for a matrix that is not finite, or not clearly fit for the method.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy
from numpy.linalg import LinAlgError

from duarray.backend import DeclinedError
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.packing import (
    BLAS_PREFIX,
    check_library_limit,
    common_batch,
    converted,
    matrix_job,
    new_flag,
    packed,
)
from duarray_cupy._routines.table import routine

MAX_BATCHED_ORDER = 256  # larger matrices fill the device one at a time
MAX_JACOBI_ORDER = 32  # cuSOLVER's limit
MAX_JACOBI_BATCH = 1 << 15  # the workspace has over 1,000 elements for each matrix, however small
MAX_THREAD_QR_STEPS = 2048  # for each matrix in the batch, since one library call takes as long
LOWER, UPPER = 0, 1  # cublasFillMode_t
_COMPLEX_NAMES = {"orgqr": "ungqr", "syevd": "heevd", "syevjBatched": "heevjBatched"}


def _dtypes(*arrays: Any) -> tuple[Any, Any]:
    """The dtypes of the computation and of its result."""
    result = numpy.result_type(*[a.dtype if a.dtype.kind in "fc" else float for a in arrays])
    return numpy.promote_types(result, numpy.float64), result


def _real(dtype: Any) -> Any:
    return numpy.dtype(dtype.char.lower())


def _by_columns(gpu: Gpu, a: Any, dtype: Any, **options: Any) -> Any:
    """A column-major copy of finite matrices, held as their transposes."""
    check_library_limit(math.prod(a.shape[:-2]), math.prod(a.shape[-2:]))
    flag = new_flag()
    copy = packed(gpu, a.swapaxes(-1, -2), dtype, not_finite=flag, **options)
    _check(flag)
    return copy


def _by_rows(gpu: Gpu, columns: Any, dtype: Any, **options: Any) -> Any:
    return packed(gpu, columns.swapaxes(-1, -2), dtype, **options)


def _check(status: Any) -> None:
    if status.get().any():
        raise LinAlgError("a matrix is singular, indefinite or not finite")


def _solver(name: str, dtype: Any, suffix: str = "") -> Callable[..., Any]:
    from cupy_backends.cuda.libs import cusolver  # slow to load

    name = _COMPLEX_NAMES.get(name, name) if dtype.kind == "c" else name
    function = getattr(cusolver, BLAS_PREFIX[dtype.char] + name + suffix)
    handle = cupy.cuda.device.get_cusolver_handle()
    return lambda *args: function(handle, *map(_address, args))


def _blas(name: str, dtype: Any, *args: Any) -> None:
    from cupy_backends.cuda.libs import cublas

    handle = cupy.cuda.device.get_cublas_handle()
    getattr(cublas, BLAS_PREFIX[dtype.char] + name)(handle, *map(_address, args))


def _address(value: Any) -> Any:
    return value.data.ptr if type(value) is cupy.ndarray else value


def _workspace(name: str, dtype: Any, *args: Any) -> tuple[Any, int]:
    size = _solver(name, dtype, "_bufferSize")(*args)
    if size < 0:
        raise DeclinedError("cuSOLVER counts its workspace in 32 bits")
    return cupy.empty(max(size, 1), dtype), size


def _each(count: int, *arrays: Any) -> Iterator[list[int]]:
    """For each matrix of a batch, the address of its part of each array."""
    for index in range(count):
        yield [array.data.ptr + index * (array.nbytes // count) for array in arrays]


def _addresses(count: int, array: Any) -> Any:
    start = array.data.ptr
    return cupy.arange(start, start + array.nbytes, array.nbytes // count, dtype=numpy.uintp)


def _statuses(a: Any) -> Any:
    return cupy.zeros(math.prod(a.shape[:-2]), numpy.int32)


@contextlib.contextmanager
def _jacobi_settings(kind: str) -> Iterator[int]:
    from cupy_backends.cuda.libs import cusolver

    settings = getattr(cusolver, f"create{kind}Info")()
    try:
        yield settings
    finally:
        getattr(cusolver, f"destroy{kind}Info")(settings)


def _by_jacobi(name: str, dtype: Any, status: Any, *problem: Any) -> None:
    """Solve a batch, a part at a time. Each array has an equal share for each matrix."""
    count = status.size
    for start in range(0, count, MAX_JACOBI_BATCH):
        size = min(count - start, MAX_JACOBI_BATCH)
        *part, outcomes = [
            item.data.ptr + start * (item.nbytes // count) if type(item) is cupy.ndarray else item
            for item in (*problem, status)
        ]
        with _jacobi_settings(name.capitalize()) as settings:
            space = _workspace(f"{name}Batched", dtype, *part, settings, size)
            _solver(f"{name}Batched", dtype)(*part, *space, outcomes, settings, size)
        del space  # so that the next part gets the same memory


class _Lu:
    """The LU factorization of each matrix. Its uses wait once, to learn whether it is sound."""

    def __init__(self, gpu: Gpu, a: Any, dtype: Any) -> None:
        check_library_limit(math.prod(a.shape[:-2]), math.prod(a.shape[-2:]))
        self._gpu, self._unfit = gpu, new_flag()
        self.factors = factors = packed(gpu, a.swapaxes(-1, -2), dtype, not_finite=self._unfit)
        self.swaps = swaps = cupy.empty(a.shape[:-1], numpy.int32)
        self.status = status = cupy.empty(math.prod(a.shape[:-2]), numpy.int32)
        count, n = status.size, a.shape[-1]
        self.batched = count > 1 and n <= MAX_BATCHED_ORDER
        if self.batched:
            _blas("getrfBatched", dtype, n, _addresses(count, factors), n, swaps, status, count)
        else:
            space = _workspace("getrf", dtype, n, n, factors, n)[0]
            for matrix, *results in _each(count, factors, swaps, status):
                _solver("getrf", dtype)(n, n, matrix, n, space, *results)

    def determinants(self) -> tuple[Any, Any, Any]:
        """Their signs, their values, and the logarithms of their magnitudes."""
        _check(self._unfit)
        (*batch, n), dtype, count = self.swaps.shape, self.factors.dtype, self.status.size
        signs, values, logarithms = (cupy.empty(batch, own) for own in (dtype, dtype, float))
        arrays = self.factors, self.swaps, signs, values, logarithms
        matrix_job("read_pivots", dtype).launch(self._gpu, count, *arrays, count, n)
        return signs, values, logarithms

    def solve(self, columns: Any) -> None:
        """Replace right-hand sides, an equal number for each matrix, by the solutions."""
        count, n, dtype = self.status.size, columns.shape[-1], columns.dtype
        job = matrix_job("check_pivots", dtype)
        job.launch(self._gpu, count, self.factors, self._unfit, count, n)
        _check(self._unfit)
        check_library_limit(columns.size // count)
        sizes = (0, n, columns.size // (count * n))
        if self.batched:
            status = numpy.zeros(1, numpy.int32)
            matrices, sides = _addresses(count, self.factors), _addresses(count, columns)
            arrays = (matrices, n, self.swaps, sides, n, status.ctypes.data)
            _blas("getrsBatched", dtype, *sizes, *arrays, count)
        else:
            for matrix, swaps, sides in _each(count, self.factors, self.swaps, columns):
                _solver("getrs", dtype)(*sizes, matrix, n, swaps, sides, n, self.status)


@routine("linalg.solve")
def solve(gpu: Gpu, a: Any, b: Any) -> Any:
    dtype, result = _dtypes(a, b)
    sides = b[:, None] if b.ndim == 1 else b
    batch = common_batch(a, sides)
    if math.prod(a.shape[:-2]) > 1:
        a = cupy.broadcast_to(a, batch + a.shape[-2:])
    sides = cupy.broadcast_to(sides, batch + sides.shape[-2:])
    columns = packed(gpu, sides.swapaxes(-1, -2), dtype)
    _Lu(gpu, a, dtype).solve(columns)
    if b.ndim == 1:
        return converted(gpu, columns.reshape(columns.shape[:-2] + b.shape), result)
    return _by_rows(gpu, columns, result)


@routine("linalg.inv")
def inv(gpu: Gpu, a: Any) -> Any:
    dtype, result = _dtypes(a)
    ones = cupy.broadcast_to(cupy.asarray(numpy.ones(1, dtype)), a.shape)
    columns = packed(gpu, ones, below=False, above=False)
    _Lu(gpu, a, dtype).solve(columns)
    return _by_rows(gpu, columns, result)


@routine("linalg.det")
def det(gpu: Gpu, a: Any) -> Any:
    dtype, result = _dtypes(a)
    return converted(gpu, _Lu(gpu, a, dtype).determinants()[1], result)


@routine("linalg.slogdet")
def slogdet(gpu: Gpu, a: Any) -> Any:
    dtype, result = _dtypes(a)
    signs, _, logarithms = _Lu(gpu, a, dtype).determinants()
    return converted(gpu, signs, result), converted(gpu, logarithms, _real(result))


@routine("linalg.cholesky")
def cholesky(gpu: Gpu, a: Any, upper: bool) -> Any:
    dtype, result = _dtypes(a)
    # The upper factor of a matrix is the transposed lower factor of its transpose.
    factors = _by_columns(gpu, a.swapaxes(-1, -2) if upper else a, dtype, below=False)
    status, n = _statuses(a), a.shape[-1]
    if status.size > 1 and n <= MAX_BATCHED_ORDER:
        matrices = _addresses(status.size, factors)
        _solver("potrfBatched", dtype)(LOWER, n, matrices, n, status, status.size)
    else:
        space = _workspace("potrf", dtype, LOWER, n, factors, n)
        for matrix, outcome in _each(status.size, factors, status):
            _solver("potrf", dtype)(LOWER, n, matrix, n, *space, outcome)
    _check(status)
    if upper:
        return packed(gpu, factors, result, below=False)
    return _by_rows(gpu, factors, result, above=False)


def _reflect(gpu: Gpu, columns: Any, scales: Any, *, expand: bool) -> None:
    """Factor matrices in place into reflections, or expand reflections into Q."""
    status, dtype = _statuses(columns), columns.dtype
    count, (n, m), k = status.size, columns.shape[-2:], scales.shape[-1]
    job = matrix_job("householder", dtype)
    if m * n * k <= MAX_THREAD_QR_STEPS * min(count, job.threads):
        job.launch(gpu, count, columns, scales, count, m, n, k, expand)
        return
    name, sizes = ("orgqr", (m, n, k)) if expand else ("geqrf", (m, n))
    space = _workspace(name, dtype, *sizes, columns, m, *[scales] * expand)
    for matrix, scale, outcome in _each(count, columns, scales, status):
        _solver(name, dtype)(*sizes, matrix, m, scale, *space, outcome)
    _check(status)


@routine("linalg.qr")
def qr(gpu: Gpu, a: Any, mode: str) -> Any:
    dtype, result = _dtypes(a)
    batch, (m, n) = a.shape[:-2], a.shape[-2:]
    columns, scales = _by_columns(gpu, a, dtype), cupy.empty((*batch, min(m, n)), dtype)
    _reflect(gpu, columns, scales, expand=False)
    if mode == "raw":
        return converted(gpu, columns, result), converted(gpu, scales, result)
    width = m if mode == "complete" else min(m, n)
    r = _by_rows(gpu, columns, result, shape=(*batch, width, n), below=False)
    if mode == "r":
        return r
    check_library_limit(width * m)
    q = packed(gpu, columns, shape=(*batch, width, m))
    _reflect(gpu, q, scales, expand=True)
    return _by_rows(gpu, q, result), r


def _eigensystem(gpu: Gpu, a: Any, triangle: str, *, with_vectors: bool) -> Any:
    dtype, result = _dtypes(a)
    lower = triangle == "L"
    vectors = _by_columns(gpu, a, dtype, below=not lower, above=lower)
    values, status, n = cupy.empty(a.shape[:-1], numpy.float64), _statuses(a), a.shape[-1]
    job, count = (int(with_vectors), LOWER if lower else UPPER, n), status.size
    if count > 1 and n <= MAX_JACOBI_ORDER:
        _by_jacobi("syevj", dtype, status, *job, vectors, n, values)
    else:
        space = _workspace("syevd", dtype, *job, vectors, n, values)
        for matrix, spectrum, outcome in _each(count, vectors, values, status):
            _solver("syevd", dtype)(*job, matrix, n, spectrum, *space, outcome)
    _check(status)
    values = converted(gpu, values, _real(result))
    return (values, _by_rows(gpu, vectors, result)) if with_vectors else values


@routine("linalg.eigh")
def eigh(gpu: Gpu, a: Any, triangle: str) -> Any:
    return _eigensystem(gpu, a, triangle, with_vectors=True)


@routine("linalg.eigvalsh")
def eigvalsh(gpu: Gpu, a: Any, triangle: str) -> Any:
    return _eigensystem(gpu, a, triangle, with_vectors=False)


@routine("linalg.svd")
def svd(gpu: Gpu, a: Any, full_matrices: bool, compute_uv: bool) -> Any:
    dtype, result = _dtypes(a)
    wide = a.shape[-2] < a.shape[-1]  # cuSOLVER takes only tall matrices
    columns = _by_columns(gpu, a.swapaxes(-1, -2) if wide else a, dtype)
    batch, (n, m), status = a.shape[:-2], columns.shape[-2:], _statuses(a)
    count, width = status.size, m if full_matrices else n
    jacobi = count > 1 and m <= MAX_JACOBI_ORDER
    u_shape = (m if jacobi else width, m) if compute_uv or jacobi else (1, 1)
    check_library_limit(math.prod(u_shape))
    u, vh = cupy.empty(batch + u_shape, dtype), cupy.empty((*batch, n, n), dtype)
    values = cupy.empty((*batch, n), numpy.float64)
    if jacobi:
        _by_jacobi("gesvdj", dtype, status, int(compute_uv), m, n, columns, m, values, u, m, vh, n)
        u, vh = u[..., :width, :], _by_rows(gpu, vh, dtype, conjugate=True)
    else:
        job = ord(("A" if full_matrices else "S") if compute_uv else "N")
        space = _workspace("gesvd", dtype, m, n)
        for matrix, s, left, right, outcome in _each(count, columns, values, u, vh, status):
            _solver("gesvd", dtype)(
                job, job, m, n, matrix, m, s, left, m, right, n, *space, 0, outcome
            )
    _check(status)
    values = converted(gpu, values, _real(result))
    if not compute_uv:
        return values
    if wide:
        return packed(gpu, vh, result), values, packed(gpu, u, result)
    return _by_rows(gpu, u, result), values, _by_rows(gpu, vh, result)
