"""Other libraries give for our arrays what they give for NumPy's."""

import functools

import numpy
import pytest

import duarray
from conftest import running
from oracle import assert_same_values, run_python

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")

from PIL import Image  # noqa: E402

import compiled_calls  # noqa: E402
import library_calls  # noqa: E402
from library_calls import Data  # noqa: E402

CALLS = library_calls.CALLS | compiled_calls.CALLS
RTOL = 1e-9  # sums in another order
# Differences of a callback's sums, over a step of 1e-8, turn their last bit into the seventh digit.
BY_FINITE_DIFFERENCES, LOOSE_RTOL = "scipy minimize", 1e-4


def assert_same(got, want, rtol):
    if isinstance(want, (tuple, list)):
        assert isinstance(got, type(want))
        for pair in zip(got, want, strict=True):
            assert_same(*pair, rtol)
    elif isinstance(want, (numpy.ndarray, numpy.generic, float)):
        assert isinstance(got, type(want))
        assert_same_values(duarray.asnumpy(got), numpy.array(want), rtol=rtol)
    elif isinstance(want, pd.DataFrame):
        pd.testing.assert_frame_equal(got, want, rtol=rtol, atol=0)
    elif isinstance(want, pd.Series):
        pd.testing.assert_series_equal(got, want, rtol=rtol, atol=0)
    elif isinstance(want, xr.DataArray):
        assert (got.dims, set(got.coords)) == (want.dims, set(want.coords))
        for name in want.coords:
            assert_same(got[name].values, want[name].values, rtol)
        assert_same(got.values, want.values, rtol)
    elif isinstance(want, Image.Image):
        assert (got.mode, got.size, got.tobytes()) == (want.mode, want.size, want.tobytes())
    else:
        assert got == want


@functools.cache
def by_numpy(name):
    return CALLS[name](Data(numpy))


def check(name):
    rtol = LOOSE_RTOL if name.startswith(BY_FINITE_DIFFERENCES) else RTOL
    assert_same(CALLS[name](Data(duarray)), by_numpy(name), rtol)


@pytest.mark.parametrize("mode", ["host", "sim"])
@pytest.mark.parametrize("name", CALLS)
def test_a_call(name, mode):
    with running(mode):
        check(name)


def test_again_as_small_arrays():
    """With the default threshold, which needs a process of its own, all these arrays are small."""
    arguments = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", __file__]
    done = run_python(None, *arguments, "-k", "not again", check=False, DUARRAY_MIN_SIZE="65536")
    assert done.returncode == 0, done.stdout


def test_xarray_computes_on_the_device(device):
    x = Data(duarray).labelled
    with duarray.profile() as p:
        result = (numpy.sqrt(abs(x)) - x.mean("t")).max("k")
    assert type(result.data) is duarray.duarray and p.bytes_to_host < 100


def test_a_notebook_shows_an_array_as_numpys(backend):
    x = Data(duarray).table
    assert repr(x) == repr(Data(numpy).table)
    assert [name for name in dir(x) if name.startswith(("_repr_", "_ipython"))] == []
    assert not hasattr(x, "_ipython_canary_method_should_not_exist_")
