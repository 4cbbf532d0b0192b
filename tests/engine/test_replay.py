"""A replayed call does what the first one did, and only for the same kind of arguments."""

import gc
import sys

import numpy
import pytest

import duarray
from duarray._memory import reaper
from oracle import check

VALUES = numpy.random.default_rng(0).integers(-9, 9, (3, 12, 10)) * 1.0

CALLS = {
    "where": lambda np, a, b: [np.where(a > 0, a, z) for z in (0.0, -0.0, 1, True, b, a)],
    "roll": lambda np, a, b: [np.roll(a, n, axis) for n in (1, -2) for axis in (0, 1, None)],
    "fold": lambda np, a, b: [
        a.sum(0),
        a.sum(axis=0, keepdims=True),
        a.max(1),
        a.T.max(1),
        a.max(),
    ],
    "cast": lambda np, a, b: [a.astype(t) for t in (int, "f4", np.int8, np.dtype("f2"), bool)],
    "join": lambda np, a, b: [np.concatenate(p) for p in ([a, b], [b, a], [a, a], (a, b, a))],
    "spread": lambda np, a, b: [a[:8].var(0), a[:8].std(axis=0), np.ptp(a, axis=1)],
    "einsum": lambda np, a, b: [np.einsum(s, a, b) for s in ("ij,ij->i", "ij,kj", "ij,ij->ji")],
    "tile": lambda np, a, b: [np.tile(a, 2), np.hstack([a, b]), np.round(a / 7, 1)],
    "clip": lambda np, a, b: [np.clip(a, -1, 2), np.clip(a, -1, 3), a.clip(b, 20), a.copy("F")],
}


@pytest.mark.parametrize("name", CALLS)
def test_repeated_calls_follow_their_arguments(mode, name):
    def program(np):
        results = []
        for turn in range(4):
            a, b = np.array(VALUES[turn % 3]), np.array(VALUES[(turn + 1) % 3])
            np.add(a, 1, out=a)
            results += CALLS[name](np, a, b)
            a[...] = 0
        return results

    check(program)


def test_a_repeated_call_still_sees_an_alias_and_errstate(mode):
    def program(np):
        a, results = np.array(VALUES[0] * 1e300), []
        for _ in range(3):
            results.append(np.roll(a, 1, 0))
            a.astype("f4")
        alias = numpy.asarray(a)
        results.append(np.roll(a, 1, 0))
        alias[1:] = 0
        del alias
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            a.astype("f4")
        return results

    check(program)


def test_pages_are_given_back_only_when_nothing_can_read_them(monkeypatch):
    monkeypatch.setattr(reaper, "MIN_BYTES", 1)
    for _ in range(20):
        x = duarray.array(numpy.ones(50_000), device="sim")
        kept = numpy.asarray(x)
        del x
        gc.collect(0)
        assert kept.sum() == 50_000


def test_a_prefetched_arrays_pages_go_back_off_the_main_thread(offloading, monkeypatch):
    monkeypatch.setattr(reaper, "MIN_BYTES", 1)
    x = duarray.array(numpy.ones(50_000))
    duarray.prefetch(x)
    assert (x._buffer.watch is not None) == (sys.platform == "linux")


@pytest.mark.parametrize("order", "CF")
def test_a_large_copy_out_is_whole_and_independent(backend, order):
    values = numpy.arange(1_100_003 * 2).reshape((-1, 2), order=order)
    x = duarray.array(values) + 0
    copy = duarray.asnumpy(x)
    x += 1
    assert copy.strides == values.strides
    assert (copy == values).all()


def finished(np, values, dtype=None):
    """An array that shares no memory with NumPy and waits for nothing, as shortcuts require."""
    array = np.array(values, dtype) + 0
    duarray.synchronize()
    return array


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a, out: np.clip(a, 0, 1, out),
        lambda np, a, out: a.clip(0, 1, out),
        lambda np, a, out: np.outer(a, a[:1], out[:, None]),
    ],
    ids=["clip", "method", "outer"],
)
def test_a_write_to_a_small_part_is_not_taken_for_a_view(mode, call):
    def program(np):
        arrays = [finished(np, VALUES[turn].ravel()) for turn in range(3)]
        for x in arrays:
            call(np, x[:3], x[20:23])
        return arrays

    check(program)


def test_a_value_read_from_a_small_part_is_not_remembered(mode):
    def program(np):
        x, results = finished(np, VALUES[0]), []
        for turn in range(3):
            orders = finished(np, numpy.arange(20) + turn)
            results.append(np.linalg.norm(x, orders[0, ...], 1))
        return results

    check(program, ulps=4)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x**1e300,
        lambda x: duarray.clip(x, 0, 1e300),
        lambda x: duarray.full_like(x, 1e300),
        lambda x: duarray.full_like(x, numpy.nan, int),
    ],
    ids=["power", "clip", "fill", "integers"],
)
def test_a_number_that_does_not_fit_warns_each_time(mode, call):
    x = finished(duarray, numpy.ones(50), "f4")
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="encountered in cast"):
            call(x)
