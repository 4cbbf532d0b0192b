"""The arguments of reductions, and the statistics and comparisons that are built on them."""
# ruff: noqa: B023 - `check` runs each program at once

import numpy
import pytest

import duarray
from awkward_arrays import awkward, whole_numbers, with_nans
from conftest import running
from oracle import DTYPES, check, error_of, refused

COMMON = "sum prod min max any all mean argmin argmax".split()
METHODS = (
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen "
    "weibull linear median_unbiased normal_unbiased lower higher midpoint nearest"
).split()


@pytest.mark.parametrize("name", COMMON)
def test_a_repeated_call_gives_the_same(mode, name):
    def program(np):
        arrays = [np.array(whole_numbers(shape, "f", 1, 3)).T for shape in ((2, 3), (4, 5))]
        return [
            (getattr(x, name)(axis, keepdims=keepdims), getattr(np, name)(x, axis=axis))
            for x in arrays * 2
            for axis, keepdims in ((None, False), (0, True), (-1, False))
        ]

    check(program)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_moments_of_every_dtype(device, dtype):
    values = whole_numbers((6, 16), dtype)
    rtol = 4 * numpy.finfo(dtype if dtype.kind in "fc" else float).eps
    check(lambda np: [np.mean(np.array(values), 1), np.array(values).std(1, ddof=1)], rtol=rtol)


@pytest.mark.parametrize("name", ["minimum", "maximum", "fmin", "fmax"])
def test_complex_extremes(device, name):
    values = whole_numbers((5, 6, 40), "D", 1, 5)
    values[1, 2, 3], values[1, 2, 30] = complex(1, numpy.nan), complex(numpy.nan, 2)
    for axis in (None, 0, (0, 2)):
        check(lambda np: getattr(np, name).reduce(np.array(values), axis))
    check(lambda np: getattr(np, name).reduce(np.array(values).T, 1, initial=3 + 2j))


@pytest.mark.parametrize("name", "sum prod min max mean var std argmin argmax median".split())
def test_nan_forms(device, name):
    values = with_nans((7, 12), "d")
    for axis in (None, 1):
        check(lambda np: getattr(np, f"nan{name}")(np.array(values), axis), rtol=1e-14)

    def keeping_dims(np):
        return getattr(np, f"nan{name}")(np.array(values), 1, keepdims=True)

    check(keeping_dims, rtol=1e-14)
    values[2] = numpy.nan
    check(keeping_dims, rtol=1e-14, raises=ValueError if name.startswith("arg") else None)


@pytest.mark.parametrize("name", ["nanmax", "nanmean", "nanmedian"])
def test_a_slice_of_nans_warns(device, name):
    counts = []
    for np in (duarray, numpy):
        with pytest.warns(RuntimeWarning, match="slice") as caught:
            getattr(np, name)(np.full((3, 9), numpy.nan), 1)
        counts.append(len(caught))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("dtype", "?BefD")
def test_median(device, dtype):
    values = with_nans((5, 4, 3), dtype)
    check(lambda np: [np.median(np.array(values), axis) for axis in (None, 1, 2, (0, 2))])


@pytest.mark.parametrize("method", METHODS)
def test_quantile_methods(device, method):
    values = with_nans((6, 11), "d")
    for q in (0.3, [0, 0.25, 0.5, 0.99, 1]):
        check(lambda np: np.quantile(np.array(values), q, 1, method=method))
        check(lambda np: np.nanquantile(np.array(values), q, 1, method=method))


@pytest.mark.parametrize("dtype", "?bef")
def test_quantile_dtypes(device, dtype):
    values = with_nans((6, 11), dtype)
    for q in (30, [10, 62.5], numpy.float32(30)):
        error = TypeError if dtype == "?" else None  # booleans cannot be interpolated
        check(lambda np: np.percentile(np.array(values), q, 0), raises=error)
        check(lambda np: np.nanpercentile(np.array(values), q), raises=error)
        check(lambda np: np.percentile(np.array(values), q, 0, method="lower"))
        check(lambda np: np.nanpercentile(np.array(values), q, method="lower"))


@pytest.mark.parametrize("dtype", "?lefD")
def test_comparisons(device, dtype):
    def program(np):
        x, y = np.array(awkward((4, 9), dtype)), np.array(awkward(9, dtype, 1))
        return [
            *(np.isclose(x, y, 0.5), np.isclose(x, x, equal_nan=True), np.allclose(x, x)),
            *(np.array_equal(x, x.copy()), np.array_equal(x, x.copy(), True), np.array_equal(x, y)),
            *(np.array_equiv(x, y), np.array_equiv(x[:, :2], y), np.array_equiv(y == y, True)),
        ]

    check(program)


PROGRAMS = [
    lambda np, x: np.sum(x, (0, 1), "f", None, True, 3, x > 0),
    lambda np, x: np.sum(x, 1, where=[1, 0] * 4),
    refused(TypeError, lambda np, x: np.sum(x, where=x)),
    refused(ValueError, lambda np, x: np.sum(x, where=x[:, :3] > 0)),
    lambda np, x: np.sum(x, initial=None),
    refused(ValueError, lambda np, x: np.sum(x, initial=None, where=x > 0)),
    refused(ValueError, lambda np, x: np.sum(x, initial=[1, 2])),
    lambda np, x: np.sum(x, initial=x[0, 0, ...]),
    refused(OverflowError, lambda np, x: np.sum(x.astype("b"), dtype="b", initial=300)),
    lambda np, x: np.sum(x, ()),
    lambda np, x: np.sum(x, ()).base,
    refused(ValueError, lambda np, x: np.sum(x, (0, 0))),
    refused(TypeError, lambda np, x: np.sum(x, 1.0)),
    refused(TypeError, lambda np, x: np.sum(x, True)),
    refused(TypeError, lambda np, x: np.sum(x, keepdims=None)),
    lambda np, x: np.sum(x, 0, out=np.zeros(8, "i")),
    lambda np, x: np.sum(x.astype("b") * 30, 0, out=np.zeros(8, "f")),
    lambda np, x: np.sum(x, 0, out=x[1]),
    refused(ValueError, lambda np, x: np.sum(x, 0, out=np.zeros(7))),
    lambda np, x: np.sum(x, out=np.zeros(())),
    lambda np, x: np.sum(x[0, 0, ...], 0),
    lambda np, x: np.sum(x[:0], 0),
    lambda np, x: np.sum(a=x, axis=1),
    lambda np, x: np.sum([x, x], 0),
    lambda np, x: np.sum(x.astype("q")),
    lambda np, x: np.amax(x, 1, initial=2, where=x < 0),
    refused(ValueError, lambda np, x: np.amin(x, where=x < 0)),
    refused(ValueError, lambda np, x: np.amin(x[:0])),
    lambda np, x: np.any(x, 1, out=np.zeros(4)),
    lambda np, x: np.all(x, 0, where=x > 0),
    lambda np, x: np.argmax(x, 1, np.zeros(4, "i")),
    refused(TypeError, lambda np, x: np.argmax(x, 1, np.zeros(4))),
    lambda np, x: np.argmin(x.T, keepdims=True),
    refused(TypeError, lambda np, x: np.argmin(x, (0,))),
    lambda np, x: np.argmin(x[0, 0, ...]),
    lambda np, x: np.bitwise_and.reduce(x.astype("B"), None, where=x > 2),
    refused(ValueError, lambda np, x: np.subtract.reduce(x, None)),
    lambda np, x: np.mean(x, 0, where=x > 0),
    lambda np, x: np.mean(x, (0, 1), "f"),
    lambda np, x: np.mean(x.astype("i"), 1, out=np.zeros(4, "f")),
    lambda np, x: np.mean(x[:0]),
    lambda np, x: np.var(x, 1, mean=x.mean(1, keepdims=True)),
    lambda np, x: np.std(x, 0, out=np.zeros(8)),
    lambda np, x: x.var(),
    lambda np, x: np.ptp(x, 1),
    lambda np, x: np.average(x, 1, np.arange(8), True),
    refused(ZeroDivisionError, lambda np, x: np.average(x, weights=x * 0)),
    lambda np, x: np.nanmin(x * np.nan, 1, initial=3),
    lambda np, x: np.median(x, 1, np.zeros((4, 1)), keepdims=True),
    lambda np, x: np.median(x[0, 0, ...]),
    lambda np, x: np.median(x[:0]),
    lambda np, x: np.median(x.reshape(2, 4, 4).T, 1),
    lambda np, x: np.nanmedian(x.astype("i"), 0),
    lambda np, x: np.quantile(x, [[0.1, 0.2], [0.3, 0.4]], 1, keepdims=True),
    lambda np, x: np.quantile(x.reshape(2, 4, 4).T, [0.1, 0.6], 1),
    lambda np, x: np.quantile(x.astype("i"), 1),
    lambda np, x: np.quantile(x, 0.5, 0, np.zeros(8)),
    lambda np, x: np.nanquantile(x.astype("i"), [0.1, 0.6], 1),
    lambda np, x: np.nanmedian(x.reshape(2, 4, 4).transpose(2, 0, 1), 2),
    lambda np, x: np.subtract.reduce(x[0, 0, ...]),
    refused(ValueError, lambda np, x: np.quantile(x, 1.5)),
    refused(ValueError, lambda np, x: np.quantile(x, 0.5, method="guess")),
    lambda np, x: np.quantile(x, [0, 0.4, 1], 1, method="inverted_cdf", weights=np.arange(8)),
    lambda np, x: np.nanquantile(x / x * x, 0.4, method="inverted_cdf", weights=abs(x) + 1),
    lambda np, x: np.isclose(x[0, 0, ...], 1),
]


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_arguments(device, number):
    row = PROGRAMS[number]
    check(lambda np: row(np, np.array(whole_numbers((4, 8), "d"))), raises=error_of(row))


@pytest.mark.parametrize("way", ["host", "auto-sim"])
def test_arguments_on_arrays_that_move(way):
    with running(way):
        for row in PROGRAMS:
            check(
                lambda np: row(np, np.array(whole_numbers((4, 8), "d")) * 1), raises=error_of(row)
            )
