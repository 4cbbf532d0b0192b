"""Counts, histograms, interpolation and convolution."""
# ruff: noqa: B023 - `check` runs each program at once

import numpy
import pytest

import duarray
from awkward_arrays import awkward, whole_numbers, with_nans
from oracle import DTYPES, check, error_of, refused


@pytest.mark.parametrize(
    ("dtype", "bins"), [("?", 2), ("B", 256), ("b", 9), ("H", 12288), ("i", 12289), ("l", 700)]
)
def test_bincount(device, dtype, bins):
    values = whole_numbers(700_001, dtype, 0, bins)
    for part in (slice(None), slice(3, -2), slice(1, 6), slice(None, None, -3)):
        check(lambda np: np.bincount(np.array(values)[part]))
    check(lambda np: np.bincount(np.array(values), minlength=256))


@pytest.mark.parametrize("size", [1, 32, 33, 1025, 200_000])
@pytest.mark.parametrize("bins", [1, 5, 1024, 6144, 9000])
def test_bincount_with_weights(device, size, bins):
    values, weights = whole_numbers(size, "l", 0, bins), whole_numbers(size, "f", seed=1)
    check(lambda np: np.bincount(np.array(values), np.array(weights), bins))


@pytest.mark.parametrize("bins", [5, 9000])
def test_weighted_counts_repeat_their_bits(device, bins):
    values = duarray.array(whole_numbers(300_000, "l", 0, 5))
    weights = duarray.array(numpy.random.default_rng(0).normal(size=300_000))
    runs = {duarray.asnumpy(duarray.bincount(values, weights, bins)).tobytes() for _ in range(4)}
    assert len(runs) == 1


def test_bytes_are_counted_without_a_look_at_them(device):
    values = duarray.array(whole_numbers(5000, "B", 0, 256))
    duarray.synchronize()
    with duarray.profile() as profile:
        duarray.cumsum(duarray.bincount(values, minlength=256))
    assert (profile.kernels, profile.bytes_to_host) == (2, 0)


@pytest.mark.parametrize("dtype", "Blefd")
def test_histogram(device, dtype):
    values = (numpy.random.default_rng(0).integers(0, 1000, 4000) / 10).astype(dtype)
    for bins, ends in [
        (10, None),
        (37, (0.7, 77.7)),
        ([1, 2.5, 2.5, 40, 99], None),
        ("auto", None),
    ]:
        check(lambda np: np.histogram(np.array(values), bins, ends))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_convolve_every_dtype(device, dtype):
    a, v = whole_numbers(60, dtype), whole_numbers(7, dtype, seed=1)
    check(lambda np: [f(np.array(a), np.array(v)) + False for f in (np.convolve, np.correlate)])


@pytest.mark.parametrize("sizes", [(9, 4), (4, 9), (5, 9), (8, 8), (1, 9), (40_000, 1500)], ids=str)
@pytest.mark.parametrize("part", ["full", "same", "valid"])
def test_convolve_modes(device, sizes, part):
    for lengths in (sizes, (sizes[1], sizes[1])):
        a, v = (whole_numbers(n, "d", 1, 9, seed) for seed, n in enumerate(lengths))
        check(lambda np: [f(np.array(a), np.array(v), part) for f in (np.convolve, np.correlate)])


def test_interp(device):
    x, fp = awkward((40, 30), "d"), awkward(50, "d", 1)
    xp = numpy.sort(whole_numbers(50, "d", -80, 80))
    check(lambda np: np.interp(np.array(x).T, xp, fp))
    check(lambda np: np.interp(np.array(x), xp, fp, -1, 7))
    check(lambda np: np.interp(np.array(x), [2], [5], right=1))
    check(lambda np: np.interp(np.array(x), xp, whole_numbers(50, "D")), rtol=1e-15)


def of_uint64(np, x):
    return np.bincount(abs(x[0]).astype("L"))


PROGRAMS = [
    refused(TypeError, lambda np, x: np.bincount(x[0])),
    refused(ValueError, lambda np, x: np.bincount(x[0].astype("i"))),
    refused(ValueError, lambda np, x: np.bincount(abs(x).astype("i"))),
    refused(TypeError, of_uint64) if numpy.__version__ == "2.2.0" else of_uint64,
    refused(ValueError, lambda np, x: np.bincount(x[0] > 0, minlength=-1)),
    refused(TypeError, lambda np, x: np.bincount(x[0] > 0, minlength=2.0)),
    refused(ValueError, lambda np, x: np.bincount(x[0] > 0, x[1, 1:])),
    refused(TypeError, lambda np, x: np.bincount(x[0] > 0, x[1] * 1j)),
    lambda np, x: np.bincount(x[0, :0] > 0, minlength=3),
    lambda np, x: np.count_nonzero(x),
    lambda np, x: np.count_nonzero(x * 1j, 1, keepdims=True),
    lambda np, x: np.histogram(x, 4, density=True),
    lambda np, x: np.histogram(x, 4, weights=x.astype("i")),
    lambda np, x: np.histogram(x, np.arange(-2, 3), weights=x + 2j),
    lambda np, x: np.histogram(x * 0),
    lambda np, x: np.histogram(x > 0, 2),
    refused(ValueError, lambda np, x: np.histogram(x, 0)),
    refused(ValueError, lambda np, x: np.histogram(x, [3, 1])),
    lambda np, x: np.histogram(x[:0]),
    refused(ValueError, lambda np, x: np.histogram(np.array(with_nans(90, "d")))),
    lambda np, x: np.histogram(np.array(with_nans(90, "d")), range=(-9, 9)),
    lambda np, x: np.histogram_bin_edges(x, "fd"),
    lambda np, x: np.histogram2d(x[0], x[1], (3, 4)),
    lambda np, x: np.histogramdd(x[:, :3], 2, weights=x[:, 3]),
    lambda np, x: np.interp(0.5, np.arange(9), x[0]),
    lambda np, x: np.interp(x, [0, 1, 2.5], [3, 1, 4], period=3),
    refused(ValueError, lambda np, x: np.interp(x, [0, 1], [3, 1, 4])),
    refused(ValueError, lambda np, x: np.interp(x, [], [])),
    lambda np, x: np.convolve(x[0], 2) + 0,
    refused(ValueError, lambda np, x: np.convolve(x, [1])),
    refused(ValueError, lambda np, x: np.convolve(x[0], [])),
    refused(ValueError, lambda np, x: np.correlate(x[0], [1], "middle")),
]


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_arguments(device, number):
    row = PROGRAMS[number]
    check(lambda np: row(np, np.array(whole_numbers((12, 9), "d"))), raises=error_of(row))


def test_arguments_on_arrays_that_move(offloading):
    for row in PROGRAMS:
        check(lambda np: row(np, np.array(whole_numbers((12, 9), "d")) * 1), raises=error_of(row))


def test_bin_edges_land_on_their_operands_device(host):
    x = duarray.arange(50.0, device="sim:1")
    made = [duarray.histogram_bin_edges(x), *duarray.histogram2d(x, x), *duarray.histogramdd(x)[1]]
    assert {array.device for array in made} == {"sim:1"}
