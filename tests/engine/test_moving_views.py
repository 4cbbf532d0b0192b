"""Loops that move through an array are planned once, wherever their views start."""

import numpy
import pytest

import duarray
from duarray._tape import structure
from duarray_numpy import NumpyBackend
from oracle import check

TURNS = 24


def start(np, shape, dtype="f8"):
    return np.array(numpy.random.default_rng(0).integers(0, 9, shape).astype(dtype))


def each_turn(np):
    for t in range(TURNS):
        yield t
        if np is duarray:
            np.synchronize()


def history(np, width):
    u, kept = start(np, width), start(np, (TURNS, width))
    for t in each_turn(np):
        u = u * 0.5 + 1
        kept[t] = u
    return kept


def marching(np, width):
    u = start(np, (TURNS + 1, width))
    for t in each_turn(np):
        u[t + 1, 1:-1] = u[t, 2:] - u[t, :-2]
    return u


def by_columns(np, width):
    paths = start(np, (width, TURNS + 1))
    for t in each_turn(np):
        paths[:, t + 1] += paths[:, t]
    return paths


def shuffled_batches(np, width):
    x, total = start(np, (TURNS * 3, width)), start(np, (3, width))
    for t in each_turn(np):
        first = 3 * (t * 7 % TURNS)
        total += x[first : first + 3] * x[:3]
    return total


def overlapping(np, width):
    x = start(np, TURNS * 4 + 4 * width)
    for t in each_turn(np):
        x[4 * t + 1 :][:width] = x[4 * t :][:width] + 1
    return x


def products(np, width):
    x, out = start(np, (TURNS, 4, width)), start(np, (TURNS, 4, 4))
    for t in each_turn(np):
        out[t] = x[t] @ x[-1 - t].T
    return out


def gathers(np, width):
    x, order = start(np, (TURNS, width)), start(np, (TURNS, width), "i8")
    for t in each_turn(np):
        x[t] = x[-1 - t][::-1][order[t]]
    return x


PLANNED_ONCE = [history, marching, by_columns, shuffled_batches, overlapping]
ALL = [*PLANNED_ONCE, products, gathers]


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
def test_later_turns_need_no_plan(device, program, monkeypatch):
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
