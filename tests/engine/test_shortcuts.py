"""A statement that the core repeats, or runs unfused, does what the general path would."""

import contextlib
import warnings

import numpy
import pytest

import duarray
from duarray import SyncState
from duarray._host import program as host_program
from duarray._native.core import the_tape as tape
from oracle import check, forget_plans

VALUES = numpy.random.default_rng(0).integers(-9, 9, (12, 10)) * 1.0


def test_repeated_stores_follow_their_values(mode):
    def program(np):
        results = []
        for turn in range(3):
            x, y = np.array(VALUES), np.array(VALUES, "i1")
            x[1:] = y[:-1]
            x[:, :2] = turn
            y[2:] = x[0]
            y[:, 3:] = 2.5 + turn
            x[::2] = x[1::2]
            results += [x, y]
        return results

    check(program)


def test_a_repeated_store_still_raises_and_warns(mode):
    x, z = duarray.array(VALUES, "i1"), duarray.array(VALUES, complex)
    for _ in range(3):
        x[1:] = 100
        with pytest.raises(OverflowError):
            x[1:] = 300
        with pytest.warns(numpy.exceptions.ComplexWarning):
            x[1:] = z[1:]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x[1:] = 100


def test_a_repeated_store_sees_an_alias_of_either_side(mode):
    x, y = duarray.array(VALUES), duarray.array(VALUES)
    for _ in range(2):
        x[1:] = y[1:]
    target, source = numpy.asarray(x), numpy.asarray(y)
    source[:] = 1
    x[1:] = y[1:]
    source[:] = 2
    assert (target[1:] == 1).all()


def test_a_remembered_view_is_not_found_by_an_equal_key_of_another_type(mode):
    x = duarray.array(VALUES)
    for _ in range(2):
        assert x[1:3].shape == (2, 10)
        assert x[1, :].shape == (10,)
        assert x[True, :].shape == (1, 12, 10)
        assert type(x[1, 2]) is numpy.float64
        with pytest.raises(TypeError):
            x[1.0:3]


def test_replayed_views_share_memory_with_their_own_argument(mode):
    for _ in range(3):
        x = duarray.array(VALUES)
        views = [x.T, x.ravel(), x[2:].reshape(5, 20), duarray.flip(x), duarray.expand_dims(x, 0)]
        copies = [x.T.ravel(), x.flatten(), x.T.reshape(-1)]
        x[...] = 7
        assert all(view.base is x and (view == 7).all() for view in views)
        assert not any((copy == 7).all() for copy in copies)


def test_the_same_ops_on_shared_and_on_separate_operands(mode):
    def program(np):
        a, b = np.array(VALUES), np.array(VALUES[::-1])
        results = []
        for first, second in (a, b), (a, a), (b, a), (b, b), (a, b):
            results.append((first - 2 * second).max(axis=0).tolist())
        for uses_product in False, True, False:
            product = a * 3
            results.append((a + (product if uses_product else b)).tolist())
        return results

    check(program)


def test_powers_and_lookups_follow_their_arguments(mode):
    def program(np):
        x, results = np.array(abs(VALUES)), []
        for turn in range(3):
            results += [x**2, x**3, x**0.5, x[np.arange(12) // (turn + 1) - 3]]
        with pytest.raises(IndexError):
            x[np.arange(12) + 1]
        return results

    check(program, ulps=4)


def test_small_ops_between_large_ones_stay_with_device_data(offloading):
    x = duarray.array(numpy.ones((50, 4)))
    duarray.prefetch(x)
    weights = x.sum(axis=0)
    for _ in range(200):
        weights = 0.5 * weights + 0.5 * x.sum(axis=0)
    assert weights.sync_state is SyncState.DEVICE
    for _ in range(200):
        weights = 0.5 * weights + 25
    assert weights.sync_state is SyncState.HOST
    assert weights.tolist() == [50.0] * 4


def test_a_device_starts_on_a_stencil_loop_before_the_tape_is_full(device, monkeypatch):
    monkeypatch.setattr(tape, "long_pass", 16)
    u, v = duarray.array(VALUES[:11]), duarray.array(VALUES[1:])
    duarray.synchronize()
    for _ in range(8):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        u, v = v, u
    assert len(tape.entries) < 16
    duarray.synchronize()
    for _ in range(12):
        u = u * v + 1  # every turn of this fuses with the next, so waiting is better
    assert len(tape.entries) == 24


def observing_loop(np, turns):
    x, counts, seen = np.array(VALUES), np.array(VALUES, "i2"), []
    for _ in range(turns):
        x[1:] -= x[:-1] // 2
        counts += (x > 0) * np.int16(2)
        np.add(counts, x, out=counts, casting="unsafe")
        x = np.where(counts % 3, np.roll(x, 1, 1), x.max(axis=0)) % 7
        seen += [x[x.argmin(axis=0), np.arange(10)].tolist(), counts.sum()]
    return x, counts, seen


@pytest.fixture
def launches(host, monkeypatch):
    prepare, seen = host_program.prepare, []

    def counting(kernel):
        launch, numbers = prepare(kernel)
        return lambda *args: seen.append(launch(*args)), numbers

    monkeypatch.setattr(host_program, "prepare", counting)
    monkeypatch.setattr(tape, "kernel_cost", 256)
    forget_plans()
    yield seen
    forget_plans()


@pytest.mark.parametrize("is_profiled", [False, True])
def test_host_work_too_short_for_a_launch_runs_unfused(launches, monkeypatch, is_profiled):
    monkeypatch.setattr(tape, "kernel_cost", 10**6)
    with duarray.profile() if is_profiled else contextlib.nullcontext():
        check(lambda np: observing_loop(np, 40))
    assert not launches


def test_a_profile_says_what_ran_unfused(launches, monkeypatch):
    monkeypatch.setattr(tape, "kernel_cost", 10**6)
    x = duarray.array(VALUES)
    with duarray.profile() as profile:
        x = x * 2 + 1
    assert "multiply_add (unfused) over (12, 10) on cpu" in str(profile)


def test_a_structure_is_planned_once_its_work_has_paid_for_that(launches, monkeypatch):
    monkeypatch.setattr(tape, "plan_cost", 1000)
    x, counts = duarray.array(numpy.ones(400)), []
    for _ in range(4):
        x = x * 2 + 1
        duarray.synchronize()
        counts.append(len(launches))
    assert counts == [0, 0, 1, 2]


def test_a_loop_that_runs_unfused_leaves_other_work_fused(launches):
    x, y = duarray.array(numpy.ones(16)), duarray.array(numpy.ones(5000))
    for _ in range(300):
        (x * 2 + 1)[0]
    assert not launches
    assert (y * 2 + 1)[0] == 3
    assert len(launches) == 1


def test_an_unfused_op_that_raises_leaves_earlier_work_alone(host, monkeypatch):
    monkeypatch.setattr(tape, "kernel_cost", 10**6)
    x, y = duarray.array(VALUES), duarray.array(VALUES)
    y += 1
    x += 1
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        (1 / (x * 0)).tolist()
    assert x.tolist() == y.tolist() == (VALUES + 1).tolist()


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "f4", "f8", "?"])
def test_repeated_ops_with_numpy_scalars(mode, dtype):
    scalars = numpy.float32(0.1), numpy.int32(-3), numpy.int64(2**53 + 1), numpy.float64(0.1)

    def program(np):
        x, results = np.array(abs(VALUES), dtype), []
        for number in scalars * 3:
            y = x.astype("f4")
            y[1:] = number
            results += [x * number, number - x, x < number, y]
        return results

    check(program)


def test_a_spread_with_too_few_values_warns_each_time(mode):
    x = duarray.array(VALUES)
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="Degrees of freedom"), numpy.errstate(all="ignore"):
            duarray.var(x, 0, None, None, 12)


def test_a_repeated_store_rounds_a_long_integer_once(mode):
    def program(np):
        results = [np.array(VALUES, "f4") + 0 for _ in range(3)]
        for x in results:
            x[1:] = numpy.int64(2**53 + 2**29 + 1)
        return results

    check(program)


def test_a_function_of_a_short_result_does_not_cut_long_work_short(launches, monkeypatch):
    monkeypatch.setattr(tape, "function_size", 1000)
    monkeypatch.setattr(tape, "one_pass_size", 1000)
    x = duarray.array(numpy.ones((100, 50)))
    squares = x * x
    sums = squares.sum(axis=1).astype(float, copy=False)
    assert not launches
    assert sums[0] == 50
