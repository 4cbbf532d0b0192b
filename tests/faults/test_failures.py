"""A failure at any step of a flush loses nothing and repeats nothing. Nor does a full device."""

import itertools
import random

import numpy
import pytest

import duarray
import programs
from conftest import accelerator_in_use, running
from duarray._host import program as host_program
from duarray._memory import devices
from duarray.backend import DeclinedError
from oracle import assert_same_values, check, forget_plans

pytestmark = pytest.mark.usefixtures("memory_cap")

START = numpy.arange(1200).reshape(40, 30)


def updates(np, x, y):
    for _ in range(2):
        x += y
        x[1:] -= x[:-1] // 2
        y *= 3
        y += np.roll(y, 1, 0) % 5 + x.sum(axis=0)
    return x, y


class InjectedError(Exception):
    pass


def fail_once(monkeypatch, backend, countdown, error):
    """Make the backend's nth allocation, copy, compile or launch fail."""

    takes_numbers = backend is host_program or backend.takes_numbers

    def failing(function, gives_launch=False):
        def call(*args):
            if next(countdown) == 0:
                raise error
            result = function(*args)
            if gives_launch and takes_numbers:
                return failing(result[0]), result[1]
            return failing(result) if gives_launch else result

        return call

    prepare = "prepare_open" if takes_numbers and backend is not host_program else "prepare"
    for name in (
        [prepare] if backend is host_program else ["allocate", "upload", "download", prepare]
    ):
        monkeypatch.setitem(vars(backend), name, failing(getattr(backend, name), name == prepare))


@pytest.mark.parametrize("error", [InjectedError, MemoryError])
def test_a_failure_at_each_step_in_turn(backend, monkeypatch, error):
    want = updates(numpy, START.copy(), START[::-1].copy())
    for nth in itertools.count():
        x, y = updates(duarray, duarray.array(START), duarray.array(START[::-1]))
        place, countdown = x.device.accelerator, itertools.count(-nth)
        with monkeypatch.context() as patch:
            forget_plans()
            target = place.backend if place else host_program
            fail_once(patch, target, countdown, error)
            for got, expected in zip((x, y), want, strict=True):
                try:
                    values = duarray.asnumpy(got)
                except error:
                    values = duarray.asnumpy(got)
                assert_same_values(values, expected)
        if next(countdown) <= 0:
            break
    assert nth >= 6


def test_a_declined_kernel_runs_on_the_host_and_is_counted(offloading, monkeypatch):
    def decline(device, kernel):
        raise DeclinedError("not today")

    x, y = duarray.array(START), duarray.array(START)
    duarray.prefetch(x)
    duarray.prefetch(y)
    forget_plans()
    for name in ("prepare", "prepare_open"):
        monkeypatch.setitem(vars(devices.offload_target(start=True).backend), name, decline)
    with duarray.profile() as profile:
        x, y = updates(duarray, x, y)
    assert profile.fallbacks["kernel"]
    assert_same_values(duarray.asnumpy(y), updates(numpy, START.copy(), START.copy())[1])


def test_a_kernel_that_cannot_compile_warns_once(monkeypatch, tmp_path):
    with running("auto-cuda"):
        from duarray_cupy import _compiler

        x = duarray.array(START)
        duarray.prefetch(x)
        monkeypatch.setattr(_compiler, "OPTIONS", ("--no-such-option",))
        with pytest.warns(RuntimeWarning, match="failed to compile") as caught:
            for _ in range(3):
                y = duarray.gcd(x, 12) << 2 ^ duarray.lcm(x, 5)
                assert y.tolist() == (numpy.gcd(START, 12) << 2 ^ numpy.lcm(START, 5)).tolist()
        assert len(caught) == 1


def test_work_that_can_never_run_blocks_nothing_once_it_is_dropped(host, monkeypatch):
    prepare = host_program.prepare

    def refuse_large(kernel):
        if 5000 in kernel.shape:
            raise MemoryError
        return prepare(kernel)

    forget_plans()
    monkeypatch.setattr(host_program, "prepare", refuse_large)
    x = duarray.array(START)
    x += 1
    doomed = duarray.arange(5000) * 2
    x[1:] += x[:-1]
    with pytest.raises(MemoryError):
        duarray.synchronize()
    del doomed
    want = START + 1
    want[1:] += want[:-1]
    assert_same_values(duarray.asnumpy(x), want)


@pytest.fixture
def limited(mode):
    """Gives the device in use a limit, and returns it."""
    place = accelerator_in_use()
    if place is None:
        pytest.skip("the host has no memory limit")
    before = place.limit
    yield place
    place.limit = before


def test_a_working_set_of_four_times_the_limit(limited, monkeypatch):
    limited.limit, most, allocate = 4 * START.nbytes, [], limited.backend.allocate

    def watched(device, nbytes):
        most.append(limited.used + nbytes)
        return allocate(device, nbytes)

    monkeypatch.setitem(vars(limited.backend), "allocate", watched)

    def program(np):
        arrays = [np.array(START + n) for n in range(16)]
        for turn in range(40):
            target, source = arrays[turn % 16], arrays[turn * 7 % 16]
            if np is duarray:
                duarray.prefetch(target)
            target += source.T.T * 2
        return arrays

    for got, want in zip(program(duarray), program(numpy), strict=True):
        assert_same_values(duarray.asnumpy(got), want)
    assert START.nbytes < max(most) <= limited.limit


def test_other_programs_hold_most_of_the_card(limited, monkeypatch):
    allocate, room, refused = limited.backend.allocate, limited.used + 3 * START.nbytes, []

    def crowded(device, nbytes):
        if limited.used + nbytes > room:
            refused.append(nbytes)
            raise MemoryError
        return allocate(device, nbytes)

    monkeypatch.setitem(vars(limited.backend), "allocate", crowded)

    def program(np):
        arrays = [np.array(START + n) for n in range(12)]
        for array in arrays:
            if np is duarray:
                duarray.prefetch(array)
            updates(np, array, arrays[0] * 2)
        return arrays, np.concatenate(arrays)

    check(program)
    assert refused


def test_an_op_too_large_for_the_device_runs_on_the_host(limited):
    row = duarray.arange(300)
    duarray.prefetch(row)
    limited.limit = 10 * row.nbytes
    table = row[:, None] * row
    assert_same_values(duarray.asnumpy(table), numpy.arange(300)[:, None] * numpy.arange(300))
    product = table @ table
    assert product[299, 299] == 299**2 * sum(n * n for n in range(300))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_programs_under_small_limits(limited):
    for seed in range(30):
        limited.limit = 64 << seed % 9
        programs.check_program(*programs.generate(random.Random(f"limit {seed}")))


@pytest.mark.parametrize(
    "request_",
    [
        lambda x: duarray.zeros(10**15),
        lambda x: duarray.arange(10**15),
        lambda x: duarray.tile(x, 10**12),
        lambda x: duarray.random.default_rng(0).random(10**15),
        lambda x: duarray.broadcast_to(x[0, :1], (10**7, 10**8)).cumsum(0),
        lambda x: duarray.broadcast_to(x[0, :1], (10**7, 10**8)) + 1,
        lambda x: duarray.ones((10**7, 1), "i1") * duarray.ones(10**7),
    ],
)
def test_an_impossible_request_fails_at_its_own_statement(mode, request_):
    x = duarray.array(START) + 1
    with pytest.raises(MemoryError):
        request_(x)
    assert_same_values(duarray.asnumpy(x), START + 1)
