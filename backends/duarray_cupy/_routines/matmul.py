"""Matrix products. cuBLAS reads transposed and sliced operands where they lie."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cupy
import numpy

from duarray.backend import DeclinedError, Kernel, Load, OpenLaunch
from duarray_cupy import _errors
from duarray_cupy._codegen.parameters import DType
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.packing import (
    BLAS_PREFIX,
    MAX_LIBRARY_INDEX,
    check_library_limit,
    common_batch,
    converted,
    matrix_job,
    packed,
)
from duarray_cupy._routines.table import routine

TILE = 16
MIN_SHARE = 1024  # of the inner axis, for one block of an exact product
AS_IS, TRANSPOSED = 0, 1  # cublasOperation_t
MAX_KNOWN_PRODUCTS = 1024

Numbers = tuple[int, ...]
Product = Callable[[Any, Any], Any]

_direct_products: dict[tuple[Any, ...], Product] = {}
"""For operands that need no copy, by their dtypes, shapes and strides."""
_ONE_AND_ZERO = {char: numpy.array([1, 0], char) for char in BLAS_PREFIX}
_FACTORS = {
    char: (pair.ctypes.data, pair.ctypes.data + pair.itemsize)
    for char, pair in _ONE_AND_ZERO.items()
}


class Stack(NamedTuple):
    """Evenly spaced matrices. The steps count elements."""

    array: Any
    rows: int
    columns: int
    batch_step: int
    row_step: int
    column_step: int

    def transposed(self) -> Stack:
        array, rows, columns, batch_step, row_step, column_step = self
        return Stack(array, columns, rows, batch_step, column_step, row_step)

    def for_blas(self) -> tuple[int, int] | None:
        """The operation and leading dimension with which column-major code sees the transpose."""
        _, rows, columns, batch_step, row_step, column_step = self
        if batch_step < 0 or max(row_step, column_step) > MAX_LIBRARY_INDEX:
            return None
        if (column_step == 1 or columns == 1) and (row_step >= columns or rows == 1):
            return AS_IS, row_step if rows > 1 else columns
        if (row_step == 1 or rows == 1) and (column_step >= rows or columns == 1):
            return TRANSPOSED, column_step if columns > 1 else rows
        return None


def _as_stack(array: Any, batch: tuple[int, ...]) -> Stack | None:
    shape, steps = array.shape, [stride // array.itemsize for stride in array.strides]
    batch_step, count = 0, 1
    for axis, extent in enumerate(reversed(batch), 3):
        step = steps[-axis] if axis <= len(shape) and shape[-axis] > 1 else 0
        if count == 1:
            batch_step = step
        elif extent > 1 and step != batch_step * count:
            return None
        count *= extent
    return Stack(array, shape[-2], shape[-1], batch_step * (count > 1), steps[-2], steps[-1])


def _operand(gpu: Gpu, array: Any, dtype: Any, batch: tuple[int, ...]) -> Stack:
    stack = _as_stack(array, batch) if array.dtype == dtype else None
    if stack is not None and (dtype.kind in "biu" or stack.for_blas()):
        return stack
    if math.prod(array.shape[:-2]) > 1:
        array = cupy.broadcast_to(array, batch + array.shape[-2:])
    if abs(array.strides[-2]) < abs(array.strides[-1]):
        copy = packed(gpu, array.swapaxes(-1, -2), dtype).swapaxes(-1, -2)
    else:
        copy = packed(gpu, array, dtype)
    stack = _as_stack(copy, batch)
    assert stack is not None
    return stack


@routine("matmul")
def matmul(gpu: Gpu, a: Any, b: Any) -> Any:
    key = a.dtype, a.shape, a.strides, b.dtype, b.shape, b.strides
    if (known := _direct_products.get(key)) is not None:
        return known(a, b)
    dtype = a.dtype if a.dtype == b.dtype else numpy.promote_types(a.dtype, b.dtype)
    batch = common_batch(a, b)
    shape = batch + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    count = math.prod(batch)
    loop = numpy.dtype(numpy.float32) if dtype.char == "e" else dtype
    left = _operand(gpu, a if a.ndim > 1 else a[None], loop, batch)
    right = _operand(gpu, b if b.ndim > 1 else b[:, None], loop, batch)
    if count > 1 and not right.batch_step and left.batch_step == left.rows * left.row_step:
        tall = left._replace(rows=count * left.rows)
        if tall.for_blas():
            left, count = tall, 1
    if loop.kind in "biu":
        return converted(gpu, _exact_product(gpu, left, right, count, shape), dtype)
    multiply = _blas_call(loop, left, right, count)

    def product(first: Any, second: Any) -> Any:
        result = cupy.ndarray(shape, loop)
        multiply(first.data.ptr, second.data.ptr, result.data.ptr)
        return result

    if left.array.data.ptr == a.data.ptr and right.array.data.ptr == b.data.ptr:
        if len(_direct_products) >= MAX_KNOWN_PRODUCTS:
            _direct_products.clear()
        _direct_products[key] = product
    return converted(gpu, product(left.array, right.array), dtype)


def prepare(
    gpu: Gpu, kernel: Kernel, left: Load, right: Load
) -> tuple[OpenLaunch, Sequence[int]] | None:
    """A planned kernel that is one product of matrices, if cuBLAS can read them.

    Only the offsets are left open, since another size needs no compile.
    """
    (store,), size, pinned = kernel.stores, left.dtype.itemsize, operator.index
    rows, columns, inner = map(pinned, kernel.shape)
    a = Stack(None, rows, inner, 0, pinned(left.strides[0]), pinned(left.strides[2]))
    b = Stack(None, inner, columns, 0, pinned(right.strides[2]), pinned(right.strides[1]))
    if not (a.for_blas() and b.for_blas()):
        return None
    try:
        multiply, stream = _blas_call(left.dtype, a, b, 1), gpu.queue.stream
    except (ImportError, DeclinedError):
        return None
    first, second, result = left.array, right.array, store.array

    def launch(memories: Sequence[Any], scalars: Sequence[Any], offsets: Sequence[int]) -> None:
        try:
            with gpu, stream:
                multiply(
                    memories[first].ptr + offsets[0],
                    memories[second].ptr + offsets[1],
                    memories[result].ptr + offsets[2],
                )
        except RuntimeError as error:
            _errors.translate(error)
            raise

    offsets = [access.offset * size for access in (left, right, store)]
    if all(isinstance(offset, int) for offset in offsets):
        return functools.partial(launch, offsets=offsets), ()
    return launch, offsets


def _blas_call(dtype: DType, a: Stack, b: Stack, count: int) -> Callable[[int, int, int], None]:
    """What multiplies any two stacks that lie in memory as these do, given three addresses."""
    from cupy_backends.cuda.libs import cublas  # slow to load, and many programs never need it

    check_library_limit(count, a.rows, a.columns, b.columns)
    one, zero = _FACTORS[dtype.char]
    is_swapped = count == 1 and a.rows == 1
    if is_swapped:
        a, b = b.transposed(), a.transposed()
    a_form, b_form = a.for_blas(), b.for_blas()
    assert a_form is not None and b_form is not None
    # Column-major code makes a row-major product as the transposes' product in the other order.
    problem: Numbers = b_form[0], a_form[0], b.columns, a.rows, a.columns, one
    steps: tuple[Numbers, Numbers, Numbers]  # of the first operand, the second and the result
    if count > 1:
        name = "gemmStridedBatched"
        steps = (
            (b_form[1], b.batch_step),
            (a_form[1], a.batch_step),
            (b.columns, a.rows * b.columns, count),
        )
    elif b.columns > 1:
        name, steps = "gemm", ((b_form[1],), (a_form[1],), (b.columns,))
    else:
        by_rows = a_form[0] == AS_IS
        problem = (
            (TRANSPOSED, a.columns, a.rows, one) if by_rows else (AS_IS, a.rows, a.columns, one)
        )
        name, steps = "gemv", ((a_form[1],), (b.row_step if b.rows > 1 else 1,), (1,))
    function = getattr(cublas, BLAS_PREFIX[dtype.char] + name)
    left_first = is_swapped != (name == "gemv")

    def multiply(left: int, right: int, result: int) -> None:
        first, second = (left, right) if left_first else (right, left)
        handle = cupy.cuda.device.get_cublas_handle()
        function(handle, *problem, first, *steps[0], second, *steps[1], zero, result, *steps[2])

    return multiply


def _exact_product(gpu: Gpu, a: Stack, b: Stack, count: int, shape: tuple[int, ...]) -> Any:
    sums = cupy.zeros(shape, numpy.uint64)
    threads = count * -(-a.rows // TILE) * -(-b.columns // TILE) * TILE**2
    share = max(MIN_SHARE, a.columns * threads // gpu.resident_threads)
    fields = [sums, a.array.data.ptr, *a[3:], b.array.data.ptr, *b[3:]]
    fields += [count, a.rows, a.columns, b.columns, share]
    job = matrix_job("exact_product", a.array.dtype)
    job.launch(gpu, threads * -(-a.columns // share), *fields)
    return sums
