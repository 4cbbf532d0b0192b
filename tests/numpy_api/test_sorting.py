"""Sorts, searches and sets."""
# ruff: noqa: B023 - `check` runs each program at once

import inspect

import numpy
import pytest
from numpy.exceptions import AxisError

import duarray
from awkward_arrays import awkward, whole_numbers
from oracle import DTYPES, assert_same_values, check, error_of, refused


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_stable_sorts(device, dtype):
    values = awkward((7, 300), dtype)
    for axis in (None, 0):
        check(lambda np: np.sort(np.array(values), axis, "stable"))
        check(lambda np: np.argsort(np.array(values), axis, stable=True))


@pytest.mark.parametrize("shape", [(9000, 1), (5000, 3), (70, 64), (3, 4096), (3, 4097), (50_001,)])
@pytest.mark.parametrize("dtype", "bHLf")
def test_rows_of_each_length(device, shape, dtype):
    values = awkward(shape, dtype)
    check(lambda np: [f(np.array(values), stable=True) for f in (np.sort, np.argsort)])


@pytest.mark.parametrize("dtype", "efd")
def test_the_default_sort(device, dtype):
    values = awkward((5, 3000), dtype)
    for axis in (None, 1):
        got = duarray.asnumpy(duarray.sort(duarray.array(values), axis))
        numpy.testing.assert_array_equal(got, numpy.sort(values, axis, "stable"), strict=True)
        assert numpy.signbit(got[got == 0]).sum() == numpy.signbit(values[values == 0]).sum()


@pytest.mark.parametrize("dtype", "?BlfD")
def test_descending(device, dtype):
    values = awkward(500, dtype)
    if "descending" not in inspect.signature(numpy.sort).parameters:
        with pytest.raises(TypeError):
            duarray.array(values).sort(descending=True)
        return
    check(lambda np: np.sort(np.array(values), stable=True, descending=True))
    check(lambda np: np.argsort(np.array(values), stable=True, descending=True))


def test_sorting_a_view_in_place(mode):
    def program(np):
        x = np.array(whole_numbers((9, 12), "i", 0, 100))
        before = x + 0
        x[::2, ::-1].sort(axis=0)
        return x, before

    check(program)


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_partitions(device, axis):
    values = whole_numbers((9, 12), "f", 1, 100)
    x, want = duarray.array(values), numpy.sort(values, axis)
    along, source = (0, values.ravel()) if axis is None else (axis, values)
    places = duarray.asnumpy(duarray.argpartition(x, [2, -3], axis))
    parts = duarray.asnumpy(duarray.partition(x, [2, -3], axis))
    for got in (parts, numpy.take_along_axis(source, places, along)):
        assert_same_values(got.take([2, -3], along), want.take([2, -3], along))
        assert (got.take([0, 1], along) <= got.take([2], along)).all()
        assert_same_values(numpy.sort(got, along), want)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_searchsorted(device, dtype):
    table, values = numpy.sort(awkward(200, dtype), kind="stable"), awkward((30, 20), dtype, 1)
    for side in ("left", "right"):
        check(lambda np: np.searchsorted(np.array(table), np.array(values).T, side))


@pytest.mark.parametrize("dtype", "?BlefD")
@pytest.mark.parametrize("equal_nan", [True, False])
def test_unique(device, dtype, equal_nan):
    values = awkward((20, 30), dtype)
    check(lambda np: np.unique(np.array(values), True, True, True, equal_nan=equal_nan))


PROGRAMS = [
    lambda np, x: np.sort(x.T),
    lambda np, x: np.sort(x[:1]),
    lambda np, x: np.sort(x[:0]),
    refused(AxisError, lambda np, x: np.sort(x[0, 0, ...])),
    refused(AxisError, lambda np, x: np.sort(x, 2)),
    refused(ValueError, lambda np, x: np.sort(x, kind="bubble")),
    refused(ValueError, lambda np, x: np.sort(x, order="name")),
    refused(ValueError, lambda np, x: np.sort(x, kind="stable", stable=True)),
    refused(ValueError, lambda np, x: np.broadcast_to(x, (2, 12, 9)).sort()),
    lambda np, x: np.sort_complex(x[0]),
    lambda np, x: x.T.argsort(0, "stable"),
    lambda np, x: x.argsort(0, "stable").base,
    lambda np, x: x[0, 0, ...].argsort(),
    refused(ValueError, lambda np, x: np.partition(x, 9)),
    refused(TypeError, lambda np, x: np.partition(x, 1.0)),
    refused(ValueError, lambda np, x: np.argpartition(x, -10)),
    lambda np, x: np.lexsort(x[:3]),
    lambda np, x: np.lexsort((x, x > 0, x * 1j), 0),
    refused(ValueError, lambda np, x: np.lexsort((x, x[0]))),
    lambda np, x: np.sort(x[0]).searchsorted(1.5),
    lambda np, x: np.searchsorted([-2, 0, 3], x),
    lambda np, x: np.searchsorted(x[0], x, sorter=np.argsort(x[0])),
    refused(ValueError, lambda np, x: np.searchsorted(x[0], x, sorter=np.arange(9) + 9)),
    lambda np, x: np.searchsorted(np.arange(200, dtype="B"), 300),
    refused(ValueError, lambda np, x: np.searchsorted(x, 1)),
    refused(ValueError, lambda np, x: np.searchsorted(x[0], 1, "middle")),
    lambda np, x: np.digitize(x, [-2, 0, 3]),
    lambda np, x: np.digitize(x, np.array([3, 0, -2]), right=True),
    refused(ValueError, lambda np, x: np.digitize(x, [0, 3, 1])),
    lambda np, x: np.unique(x),
    lambda np, x: np.unique(x[0, 0, ...], True, True, True),
    lambda np, x: np.unique(x[:0], return_counts=True),
    lambda np, x: np.unique(x[:, :2] // 3, True, True, True, axis=0),
    lambda np, x: np.unique(x.reshape(2, 27, 2) > 0, True, True, True, axis=1),
    lambda np, x: np.unique(np.where(x[0] > 0, np.nan, 1.0), axis=0),
    lambda np, x: np.unique(np.where(x[:, :1] > 0, np.nan, 1.0), axis=0),
    refused(AxisError, lambda np, x: np.unique(x, axis=2)),
    lambda np, x: np.unique_all(x),
    lambda np, x: np.unique_counts(x),
    lambda np, x: np.unique_inverse(x),
    lambda np, x: np.sort(np.unique_values(x)),
    lambda np, x: np.isin(x.T, [1, -3]),
    lambda np, x: np.isin(x, np.arange(40) * 2, invert=True),
    lambda np, x: np.isin(x / x, np.full(40, np.nan)),
    lambda np, x: np.isin(2, x),
    lambda np, x: np.isin(x, []),
    refused(ValueError, lambda np, x: np.isin(x, [1], kind="table")),
    lambda np, x: np.intersect1d(x, x * 2, return_indices=True),
    lambda np, x: np.intersect1d(x, [1, 2, 9]),
    lambda np, x: np.union1d(x, x * 2 + 1),
    lambda np, x: np.setxor1d(x, x * 2),
    lambda np, x: np.setdiff1d(x, x * 2),
]


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_arguments(device, number):
    row = PROGRAMS[number]
    check(lambda np: row(np, np.array(whole_numbers((12, 9), "d"))), raises=error_of(row))


def test_arguments_on_arrays_that_move(offloading):
    for row in PROGRAMS:
        check(lambda np: row(np, np.array(whole_numbers((12, 9), "d")) * 1), raises=error_of(row))


def test_without_a_device_numpy_does_the_work(host):
    x = duarray.array(whole_numbers(500, "d"))
    duarray.synchronize()
    with duarray.profile() as profile:
        duarray.sort(x), duarray.unique(x), duarray.median(x), duarray.histogram(x), x.cumsum()
    assert (profile.kernels, profile.fallbacks) == (0, {})
