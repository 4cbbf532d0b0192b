"""Loops that move through an array are planned once, wherever their views start."""

import pytest

import duarray
from duarray._tape import structure
from duarray_numpy import NumpyBackend
from moving_views import ALL, PLANNED_ONCE, start
from oracle import check


@pytest.fixture(autouse=True)
def no_plans(monkeypatch):
    monkeypatch.setattr(structure, "_forms", {})


@pytest.mark.parametrize("width", [64, 67])
@pytest.mark.parametrize("program", ALL)
def test_the_values_are_numpys(mode, program, width):
    check(lambda np: program(np, width))


@pytest.mark.parametrize("program", ALL)
def test_a_backend_that_cannot_shift_gets_each_kernel_where_it_lies(backend, program, monkeypatch):
    monkeypatch.setattr(NumpyBackend, "can_shift", False)
    monkeypatch.setattr(NumpyBackend, "shifted", None)
    check(lambda np: program(np, 67))


@pytest.mark.parametrize("program", PLANNED_ONCE)
def test_later_iterations_need_no_plan(device, program, monkeypatch):
    made, plan = [], structure.plan
    monkeypatch.setattr(structure, "plan", lambda *args: made.append(args) or plan(*args))
    program(duarray, 64)
    assert len(made) <= 8  # for each of four alignments, one at the start and one past it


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
        return w, w.flags.owndata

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
