"""A loop's peak memory exceeds NumPy's by no more than the tape's limit allows."""

import gc
import random
import tracemalloc

import numpy
import pytest

import duarray
from conftest import running
from duarray._native.core import the_tape
from oracle import check, forget_plans

N = 1 << 15
ARRAY = 8 * N  # bytes
LIMIT = 4 * ARRAY  # in place of 256 MiB
TURNS = 40


def observed(x):
    x[0]
    return x


def changed(x, change):
    change(x)
    return x


# Each gives a new array, whose memory comes from another part of the engine.
MAKERS = {
    "kernel": lambda np, seed: observed(seed * 2 + 1),
    "one op": lambda np, seed: observed(-seed),
    "sorted in place": lambda np, seed: changed(seed * 2 + 1, lambda x: x.sort()),
    "scattered": lambda np, seed: changed(np.zeros(N), lambda x: x.put([3, 7], 1)),
    "stencil": lambda np, seed: observed(changed(seed + 1, lambda x: np.add(x[1:], 1, x[:-1]))),
    "exported": lambda np, seed: changed(seed * 3, numpy.asarray),
    "filled by NumPy": lambda np, seed: changed(np.empty(N), lambda x: numpy.asarray(x).fill(1)),
    "gather": lambda np, seed: observed(seed[np.arange(N)[::-1]]),
    "joined": lambda np, seed: observed(np.concatenate([seed[9:], seed[:9]])),
    "library": lambda np, seed: np.sort(seed),
    "fallback": lambda np, seed: seed.byteswap().byteswap(),
    "copy": lambda np, seed: np.array(numpy.ones(N)),
    "field": lambda np, seed: np.zeros(N, [("value", float)])["value"],
}
USES = [
    lambda np, total, x: np.add(total, x, out=total),
    lambda np, total, x: np.maximum(total, x * 2),
    lambda np, total, x: changed(total, lambda t: np.add(t[1:], x[1:], out=t[1:])),
]


def peak_of(work):
    """`tracemalloc` sees the core's blocks, but not those that were kept before it started."""
    duarray.synchronize()
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(params=["host", "sim"])
def copies(request, monkeypatch):
    """How many an array may have."""
    monkeypatch.setattr(the_tape, "max_retained_bytes", LIMIT)
    gc.freeze()  # so that a collection is quick
    forget_plans()
    with running(request.param):
        yield 1 if request.param == "host" else 2
    forget_plans()
    gc.unfreeze()


def assert_within_limit(program, copies):
    program(duarray, TURNS)  # imports and plans are not arrays
    ours, numpys = peak_of(lambda: program(duarray, TURNS)), peak_of(lambda: program(numpy, TURNS))
    # The limit is tested after each quarter of it, and as much again may be kept as free blocks.
    assert ours <= copies * (numpys + ARRAY) + 2 * (LIMIT + LIMIT // 4), (
        ours / ARRAY,
        numpys / ARRAY,
    )


@pytest.mark.parametrize("size", [N, 1 << 20], ids=["pooled", "large"])
def test_the_measure_sees_what_kernels_allocate(copies, size):
    seed = duarray.array(numpy.ones(size))
    assert peak_of(lambda: [observed(seed * 2 + n) for n in range(3)]) >= 3 * 8 * size


@pytest.mark.parametrize("maker", MAKERS)
def test_a_loop_that_drops_its_arrays(copies, maker):
    def program(np, turns):
        choices = random.Random(maker)
        use, others = choices.choice(USES), choices.sample(list(MAKERS), 2)
        seed, total = observed(np.arange(float(N))), np.zeros(N)
        for _ in range(turns):
            name = choices.choice(others) if choices.random() < 0.02 else maker
            total = use(np, total, MAKERS[name](np, seed))
        return total[0]

    assert_within_limit(program, copies)


@pytest.mark.parametrize("use", [numpy.sum, str, lambda row: row[0], lambda row: row[row > 0]])
def test_kept_views_hold_no_old_copies(copies, use):
    def program(np, turns):
        u = np.ones((N // 64, 64))
        for row in [u[place] for place in range(turns)]:
            u[1:-1] = (u[2:] + u[:-2]) / 2
            use(row)

    assert_within_limit(program, copies)


def tables(np, seed, turns):
    total, index = np.zeros(N), np.arange(N)[::-1].copy()
    for turn in range(turns):
        total += (seed * turn)[index]
    return total


def neighbours(np, seed, turns):
    total = np.zeros(N)
    for turn in range(turns):
        x = np.exp(seed * (turn / N / TURNS))
        total += x[::-1] * x + np.roll(x, 5)
    return total


def siblings(np, seed, turns):
    arrays, scale = [np.array(numpy.ones(N)) for _ in range(turns)], np.sin(seed)
    for place in range(turns):
        arrays[place] = arrays[place] * scale + 1
    return arrays[0]


@pytest.mark.parametrize("loop", [tables, neighbours, siblings])
def test_a_plan_does_not_hold_every_turns_arrays_at_once(copies, loop):
    def program(np, turns):
        return observed(loop(np, observed(np.arange(float(N))), turns))

    assert_within_limit(program, copies)
    check(lambda np: program(np, TURNS // 4))
