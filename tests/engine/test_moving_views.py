"""Loops that move through an array are planned a bounded number of times."""

import ctypes
from types import SimpleNamespace

import pytest

import duarray
import programs
from conftest import running
from duarray._memory import devices
from duarray._tape import planning
from duarray_cupy import _launch
from duarray_numpy import NullBackend, NumpyBackend, SimBackend
from fresh_plans import checking_every_hit
from moving_views import ALL, CHANGING, PLANNED_ONCE, start
from oracle import check, forget_plans


@pytest.fixture(autouse=True)
def no_plans():
    forget_plans()


def spy_on(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(None) or function(*args))
    return calls


def counts_for(sizes, calls, program):
    counts = []
    for size in sizes:
        forget_plans()
        calls.clear()
        program(duarray, size)
        counts.append(len(calls))
    return counts


@pytest.mark.parametrize("width", [64, 67])
@pytest.mark.parametrize("program", ALL)
def test_the_values_are_numpys(mode, program, width):
    with checking_every_hit():
        check(lambda np: program(np, width))


@pytest.mark.parametrize("program", ALL)
def test_a_backend_that_takes_no_numbers_gets_plain_integers(program, monkeypatch):
    kernels, prepare = [], NumpyBackend.prepare
    monkeypatch.setattr(NumpyBackend, "prepare", lambda *a: kernels.append(a[2]) or prepare(*a))
    with running("sim"):
        check(lambda np: program(np, 67))
    assert {type(number) for kernel in kernels for number in kernel.numbers} == {int}


@pytest.mark.parametrize("program", PLANNED_ONCE)
def test_later_iterations_need_no_plan(device, program, monkeypatch):
    plans = spy_on(monkeypatch, planning, "plan_for")
    program(duarray, 64)
    assert 1 <= len(plans) <= 8


@pytest.mark.parametrize("program", CHANGING)
@pytest.mark.parametrize("place", ["host", "sim", "null", "cuda"])
def test_a_longer_loop_needs_no_more_plans(place, program, monkeypatch):
    for setting in programs.HOST_PATHS["planned"]:
        monkeypatch.setattr(*setting)
    plans = spy_on(monkeypatch, planning, "plan_for")
    with running("host" if place == "null" else place):
        with duarray.device("null") if place == "null" else devices.current_device.get():
            short, long = counts_for([100, 400], plans, program)
    assert 1 <= long <= short <= 8


NO_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)


@pytest.fixture(params=["null", "cuda"])
def generated(request, monkeypatch):
    """A call for each run of the CUDA source generator, which the null device is made to use."""
    if request.param == "null":
        nowhere = SimpleNamespace(ptr=0, handle=0)
        gpu = SimpleNamespace(resident_threads=132 * 2048, stream=0, workspace=nowhere)
        gpu.function, gpu.is_alone = lambda *args: nowhere, True
        gpu.launch_entry = ctypes.cast(NO_LAUNCH, ctypes.c_void_p).value
        monkeypatch.setattr(NullBackend, "allocate", lambda *args: nowhere)
        monkeypatch.setattr(NullBackend, "prepare_open", lambda *a: _launch.prepare(gpu, a[2]))
    with running("host" if request.param == "null" else "cuda"), duarray.device(request.param):
        yield spy_on(monkeypatch, _launch, "generate")
    forget_plans()


@pytest.mark.parametrize("program", CHANGING)
def test_a_longer_loop_generates_no_more_cuda(generated, program):
    """Both lengths cross every size at which a kernel's threads are dealt out differently."""
    short, long = counts_for([500, 2000], generated, program)
    assert 1 <= long <= short <= 20


def test_a_backend_that_pins_its_numbers_prepares_each_size_once(monkeypatch):
    prepared = spy_on(monkeypatch, SimBackend, "prepare")
    monkeypatch.setattr(SimBackend, "takes_numbers", True)  # the base class's way is to pin them
    with running("sim"):
        check(lambda np: [(np.arange(size) * 2).tolist() for size in [*range(20, 60)] * 3])
    assert len(prepared) == 40


def test_updates_of_several_rows_share_a_kernel(device):
    x, v = start(duarray, (8, 5000)), start(duarray, (8, 5000))
    duarray.synchronize()
    with duarray.profile() as profile:
        for row in range(1, 8):
            x[row] += 0.5 * v[row]
    assert profile.kernels == 1


def test_an_update_from_a_device_leaves_a_small_arrays_flags_alone(offloading):
    def program(np):
        x, w = start(np, (500, 3)), np.ones((2, 3))[:, [0, 1, 2]]
        getattr(np, "prefetch", id)(x)
        w[:] = x.sum(axis=0)
        return w, str(w.flags)

    check(program)


@pytest.mark.parametrize("update", ["w -= value", "w[:] = value", "w **= value > 0"])
def test_a_small_array_that_device_work_updates_moves_there(offloading, update):
    def program(np):
        x, scope = start(np, (500, 4)), {"w": np.ones(4)}
        getattr(np, "prefetch", id)(x)
        with duarray.profile() as profile:
            for _ in range(5):
                scope["value"] = x.sum(axis=0)
                exec(update, scope)
        assert not profile.bytes_to_host
        return scope["w"]

    check(program)
