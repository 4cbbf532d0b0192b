"""Reductions of every shape that the kernels deal out differently."""

import numpy
import pytest

import duarray
import rows_and_columns
import wide_products
from oracle import DTYPES, check

SHAPES = [(1_000_003,), (3, 200_001), (200_001, 3), (700, 1024), (33, 70), (5000, 16), (40, 50, 60)]


def sample(shape, dtype):
    values = numpy.random.default_rng(0).uniform(0, 100, shape)
    return values > 30 if dtype == "?" else values.astype(dtype)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", "fdBi")
def test_each_axis_of_each_shape(backend, shape, dtype):
    values = sample(shape, dtype)
    axes = [None, *range(len(shape))]

    def exact(np):
        x = np.array(values)
        return [(x.max(axis), x.argmin(axis), (x > 99).any(axis), x.T.min(axis)) for axis in axes]

    check(exact)
    wide = numpy.promote_types(dtype, "l")
    for axis in axes:
        total = duarray.asnumpy(duarray.array(values).sum(axis))
        assert total.dtype == values.sum(axis).dtype
        if backend == "host" or (backend == "sim" and axis == 0 and values.ndim > 1):
            assert total.tobytes() == values.sum(axis).tobytes()
            continue
        # Against the wide sum: NumPy's own float32 total drifts down a long column.
        bound = {"f": 2e-6, "d": 1e-12}.get(dtype, 0)
        numpy.testing.assert_allclose(total, values.sum(axis, wide), rtol=bound)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(backend, dtype):
    values = (
        sample((37, 129), dtype.char)[:, 1:] // 40
        if dtype.kind not in "bc"
        else sample((37, 128), dtype.char)
    )

    def program(np):
        x = np.array(values)
        results = [x.sum(1), x.sum(0), x.argmax(0), x.argmax(), x.all(1), x[:3].prod(0)]
        return results + ([] if dtype.kind == "c" else [x.max(1), x.min(), np.fmax.reduce(x)])

    check(program, rtol=4 * numpy.finfo(dtype).eps if dtype.kind == "c" else 0)


@pytest.mark.parametrize("shape", [(300, 2048), (1000, 7), (129, 1001)], ids=str)
def test_a_row_is_normalized_in_one_kernel(backend, shape):
    def program(np):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    x = sample(shape, "f")
    want = program(numpy)
    x = duarray.array(x)
    with duarray.profile() as profile:
        got = program(duarray)
    assert profile.kernels == 1
    numpy.testing.assert_allclose(duarray.asnumpy(got), want, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", rows_and_columns.PROGRAMS)
def test_rows_and_columns_together(backend, name, dtype):
    for shape in rows_and_columns.SHAPES:
        rows_and_columns.check_shape(name, shape, dtype)


@pytest.mark.parametrize("shape", [(5000, 3), (9, 5000), (300, 40), (20, 1000)], ids=str)
def test_negative_zeros_sum_to_a_positive_one(backend, shape):
    def program(np):
        x = -np.zeros(shape)
        return x.sum(axis=0), x.sum(axis=1), (x * np.ones(shape[1])).sum(axis=1)

    check(program)


@pytest.mark.parametrize(("length", "dtype"), [(600, "d"), (600, "f"), (20_000, "d")])
@pytest.mark.parametrize("name", wide_products.FACTORS)
def test_a_product_overflows_where_numpys_does(backend, name, length, dtype):
    wide_products.check_products(name, length, dtype, scans=True)


def test_a_long_product_in_range_stays_on_the_device(device):
    factors = 1 + numpy.random.default_rng(0).normal(size=(2, 30_000)) / 100
    with duarray.profile() as p:
        check(lambda np: [np.array(factors).prod(), np.array(factors).cumprod(1)], rtol=1e-11)
    assert not p.fallbacks


def test_a_float16_product_rounds_where_numpys_does(backend):
    rows = numpy.tile(numpy.array([300, 300, 1 / 300, 1 / 300], "e"), (8, 1))

    def program(np):
        x, tall, long = np.array(rows), np.array(rows.T.copy()), np.full(5000, 1.001, "e")
        return x.prod(1), x.prod(1, initial=1), tall.prod(0), long.prod()

    with numpy.errstate(all="ignore"):
        check(program)
