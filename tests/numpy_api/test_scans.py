"""Running totals and differences."""
# ruff: noqa: B023 - `check` runs each program at once

import numpy
import pytest
from numpy.exceptions import AxisError

import duarray
from awkward_arrays import awkward, whole_numbers, with_nans
from oracle import DTYPES, check, error_of, refused

SHAPES = [
    (1,),
    (385,),
    (500, 64),
    (50, 384),
    (2049,),
    (8193,),
    (300_001,),
    (3, 20_001),
    (70_001, 3),
    (7, 300, 5),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_axis_of_each_shape(device, shape):
    for dtype in "fl":
        values = whole_numbers(shape, dtype)
        for axis in (None, *range(len(shape))):
            check(lambda np: np.cumsum(np.array(values), axis))
            check(lambda np: np.array(values).T[::-1].cumsum(axis))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    values = whole_numbers((5, 400), dtype)
    check(lambda np: [np.array(values).cumsum(axis) for axis in (0, 1)])
    check(lambda np: np.array(abs(values) + (values == 0), dtype).cumprod(0)[:3], rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[("maximum", dtype) for dtype in "fbD"],
        *[("minimum", "e"), ("fmax", "d"), ("multiply", "l"), ("add", "L")],
        *[("logical_and", "f"), ("logical_or", "?"), ("logical_xor", "i")],
        *[("bitwise_and", "B"), ("bitwise_or", "h"), ("bitwise_xor", "l")],
    ],
)
def test_accumulate(device, name, dtype):
    values = awkward((3, 9000), dtype)
    if values.dtype.kind in "fc":
        values[:2, :8500] = whole_numbers((2, 8500), dtype, 1, 2000)
        values[values == 0] = 1  # which zero is the greater is left open
    check(lambda np: [getattr(np, name).accumulate(np.array(values), axis) for axis in (0, 1)])


@pytest.mark.parametrize("name", ["subtract", "divide"])
def test_ops_whose_order_matters(device, name):
    values = numpy.random.default_rng(0).uniform(0.9, 1.1, (4, 300)).astype("f")
    for axis in (0, 1):
        check(lambda np: getattr(np, name).accumulate(np.array(values), axis))
        check(lambda np: getattr(np, name).reduce(np.array(values), axis, initial=3))
    check(lambda np: getattr(np, name).reduce(np.array(values[0])))


@pytest.mark.parametrize("dtype", "efD")
def test_short_lanes_are_summed_in_numpys_order(device, dtype):
    values = numpy.random.default_rng(0).normal(size=(100, 90)).astype(dtype)
    check(lambda np: [np.array(values).cumsum(axis) for axis in (0, 1)])


def test_subnormals_and_negative_zeros_survive(device):
    check(lambda np: np.cumsum(np.full(20_000, 1e-45, "f")))
    check(lambda np: np.cumsum(np.full(20_000, -0.0, "f")))


def test_a_float_scan_is_accurate_and_repeats_its_bits(device):
    values = numpy.random.default_rng(0).random(1_000_000)
    x = duarray.array(values)
    assert len({duarray.asnumpy(x.cumsum()).tobytes() for _ in range(4)}) == 1
    check(lambda np: np.array(values).cumsum(), rtol=1e-12)


PROGRAMS = [
    lambda np, x: np.cumsum(x, 1, "b"),
    lambda np, x: np.cumsum(x, 0, out=np.zeros(x.shape, "f")),
    lambda np, x: np.cumsum(x, 1, out=x),
    refused(ValueError, lambda np, x: np.cumsum(x, out=np.zeros(3))),
    refused(AxisError, lambda np, x: np.cumsum(x, 2)),
    refused(TypeError, lambda np, x: np.cumsum(x, (0,))),
    lambda np, x: np.cumsum(x[0, 0, ...]),
    lambda np, x: np.cumsum(x[:0], 0),
    lambda np, x: np.cumsum(x).base,
    lambda np, x: np.cumprod(x[:, :4] + 9, -1),
    refused(ValueError, lambda np, x: np.add.accumulate(x, None)),
    lambda np, x: np.add.accumulate(x, (1,)),
    refused(TypeError, lambda np, x: np.add.accumulate(x[0, 0, ...])),
    refused(TypeError, lambda np, x: np.bitwise_or.accumulate(x)),
    lambda np, x: np.cumulative_sum(x, axis=1, include_initial=True),
    lambda np, x: np.cumulative_prod(x[0, :5] + 9, include_initial=True),
    refused(ValueError, lambda np, x: np.cumulative_sum(x)),
    lambda np, x: np.nancumsum(np.array(with_nans((6, 9), "d")), 1),
    lambda np, x: np.nancumprod(np.array(with_nans((6, 9), "d")), 0),
    lambda np, x: np.diff(x, 2, 0, prepend=1),
    lambda np, x: np.ediff1d(x),
    lambda np, x: np.ediff1d(x, 3, [1, 2]),
    refused(TypeError, lambda np, x: np.ediff1d(x, to_end=1j)),
    refused(TypeError, lambda np, x: np.ediff1d(x > 0)),
    lambda np, x: np.gradient(x),
    lambda np, x: np.gradient(x.astype("i"), 0.5, axis=1, edge_order=2),
    lambda np, x: np.gradient(x, np.arange(9.0) ** 2, axis=1),
    lambda np, x: np.trapezoid(x, dx=0.5),
    lambda np, x: np.trapezoid(x[0], x[1]),
]


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_arguments(device, number):
    row = PROGRAMS[number]
    check(lambda np: row(np, np.array(whole_numbers((6, 9), "d"))), raises=error_of(row))


def test_in_every_mode(mode):
    values = whole_numbers((6, 9), "d")
    check(lambda np: [np.cumsum(np.array(values), 1), np.cumsum(np.array(values).sum(1))])
