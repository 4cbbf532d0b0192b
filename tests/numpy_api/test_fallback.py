"""What has no implementation here is done by NumPy, with the same effects."""

import io

import numpy
import pytest

import duarray
from duarray._dispatch.fallback import FallbackError, FallbackWarning, run_on_host
from duarray._settings import settings
from oracle import check


def on_host(np, function, *args, **kwargs):
    """Any callable as if it were a NumPy function that we lack."""
    if np is numpy:
        return function(*args, **kwargs)
    return run_on_host(function, "unknown", args, kwargs, "it is a test")


def test_reading_keeps_the_device_copy(backend):
    x = duarray.arange(20.0) + 1
    with duarray.profile() as profile:
        result = duarray.polydiv(x, x)[0]
    assert type(result) is duarray.duarray
    assert (result.device, profile.fallbacks) == (x.device, {"polydiv": 1})
    assert x.sync_state.name == ("HOST" if backend == "host" else "SYNCED")


def test_refusal_comes_before_any_transfer(device):
    x = duarray.arange(20.0) + 1
    with pytest.raises(FallbackError, match="polydiv runs on the host"):
        duarray.polydiv(x, x)[0]
    assert x.sync_state.name == "DEVICE"


def test_warning_names_the_callers_line(device, monkeypatch):
    monkeypatch.setattr(settings, "fallback", "warn")
    with pytest.warns(FallbackWarning) as caught:
        duarray.polydiv(duarray.arange(1.0, 21.0), duarray.arange(1.0, 21.0))
    assert [each.filename for each in caught] == [__file__]


def test_observations_are_not_fallbacks(device):
    x = duarray.arange(20.0) + 1
    with duarray.profile() as profile:
        for save in (duarray.save, duarray.savez, duarray.savetxt, numpy.save):
            save(io.BytesIO(), x)
        assert duarray.array2string(x) == str(x)
        for testing in (duarray.testing, numpy.testing):
            testing.assert_allclose(x, x)
            testing.assert_array_equal(x, x)
            testing.assert_equal(x, x)
            testing.assert_almost_equal(x, x)
    assert not profile.fallbacks


def test_failed_assertion_is_numpys(mode):
    with pytest.raises(AssertionError, match="Mismatched elements: 19 / 20"):
        duarray.testing.assert_array_equal(duarray.arange(20), 0)


WRITES = {
    "unlisted writer": lambda np, x: on_host(np, lambda a: a.fill(2), x),
    "positional out": lambda np, x: on_host(np, numpy.cumsum, x + 1, 0, None, x) is x,
    "out in a tuple": lambda np, x: on_host(np, numpy.negative, x, out=(x,)) is x,
    "at": lambda np, x: np.nextafter.at(x, [1, 2], 0.0),
    "callback": lambda np, x: np.apply_along_axis(lambda row: row.fill(1) or 0, 0, x),
    "view": lambda np, x: on_host(np, numpy.flip, x).fill(3),
    "view in a list": lambda np, x: on_host(np, numpy.split, x, 2)[1].fill(3),
    "view in a dict": lambda np, x: on_host(np, lambda a: {"tail": a[2:]}, x)["tail"].fill(3),
    "view of text": lambda np, x: x.view("S8").fill(b""),
    "view by address": lambda np, x: on_host(np, numpy.lib.stride_tricks.as_strided, x).fill(3),
    "read-only view": lambda np, x: on_host(np, numpy.broadcast_to, x, (2, 20)).flags.writeable,
    "base": lambda np, x: on_host(np, numpy.flip, x).base is x,
    "same array": lambda np, x: on_host(np, numpy.atleast_1d, x) is x,
}


@pytest.mark.parametrize("name", WRITES)
def test_writes_and_views_reach_the_argument(name, mode):
    def program(np):
        x = np.arange(20.0) + 1
        earlier = x * 2
        return WRITES[name](np, x), earlier, x + 1

    check(program)


def test_function_that_keeps_no_view_runs_once(backend):
    calls = []

    def function(a):
        calls.append(a.size)
        return {"total": a.sum()}, (a * 2).reshape(4, 5), a

    on_host(duarray, function, duarray.arange(20.0) + 1)
    assert calls == [20]


@pytest.mark.parametrize(
    "error",
    [ValueError("read-only"), TypeError("f() got an unexpected keyword argument 'x'")],
    ids=repr,
)
@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: on_host(duarray, lambda a, callback: callback(a), x, f),
        lambda f, x: duarray.apply_along_axis(f, 0, x),
        lambda f, x: duarray.pad(x, 1, f),
        lambda f, x: duarray.piecewise(x, [x > 3], [f]),
        lambda f, x: duarray.fromfunction(f, x.shape),
    ],
    ids=["unknown", "apply_along_axis", "pad", "piecewise", "fromfunction"],
)
def test_a_callback_that_raises_runs_once(mode, call, error):
    """Its error reads like that of a bad call, or of a write to a read-only argument."""
    calls = []

    def callback(*args):
        calls.append(args)
        raise error

    with pytest.raises(type(error)) as caught:
        call(callback, duarray.arange(20.0) + 1)
    assert (caught.value, len(calls)) == (error, 1)


def test_read_only_argument_stays_so(mode):
    def program(np):
        x = np.arange(20.0) + 1
        x.flags.writeable = False
        with pytest.raises(ValueError, match="read-only"):
            on_host(np, lambda a: a.fill(2), x)
        return x

    check(program)


def test_named_results_keep_their_fields(mode):
    result = on_host(duarray, numpy.unique_counts, duarray.arange(20) % 3)
    assert type(result.counts) is duarray.duarray
    assert result.counts.tolist() == [7, 7, 6]


@pytest.mark.parametrize("size", [3, 30])
def test_users_array_like_may_give_one_of_our_arrays(size, mode):
    def program(np):
        class Series:
            data = np.arange(size) + 1.0

            def __array__(self, dtype=None, copy=None):
                return self.data

        class Places:
            def __array__(self, dtype=None, copy=None):
                return np.arange(2)

        np.asarray(Series())[0] = 7
        Series.data[Places()] += 1
        return np.sqrt(Series()), np.array([Series(), Series()]), np.ones(size) + Series()

    check(program)


def test_strings_dates_and_records(mode):
    def program(np):
        numbers = np.arange(12) * 3
        table = np.rec.fromarrays([numbers, numbers.astype("U2")], names="n,text")
        days = np.datetime64("2020-01-30") + numbers
        plain = np.zeros(12, [("n", "i8"), ("day", "M8[D]")])
        plain["n"], plain["day"] = numbers, days
        plain["n"] += 1
        plain[0]["n"] = -1
        return np.strings.str_len(table.text), days[numbers > 9], plain["n"] * 2, plain.tolist()

    check(program)


def test_arguments_that_our_version_does_not_take_are_left_to_numpy(mode):
    check(lambda np: np.empty_like(prototype=np.ones(20)).shape)
    check(lambda np: np.sum(np.ones(20), nothing=1), raises=TypeError)
    check(lambda np: np.arange(start=20), raises=TypeError)
    check(lambda np: (np.arange(start=2, stop=20), np.arange(stop=20)))
