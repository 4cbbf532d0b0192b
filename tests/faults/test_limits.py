"""Very long, wide, deep and shared expressions work, and long runs leak nothing."""

import gc
import sys
import weakref

import numpy
import pytest

import duarray
from duarray import _events
from duarray._native import core
from duarray._user_kernels import fusing
from oracle import check, error_of, refused

pytestmark = pytest.mark.usefixtures("memory_cap")


def test_a_chain_of_a_million_ops(host):
    x, longest = duarray.zeros(8, int), 0
    for _ in range(1000):
        for _ in range(1000):
            x = x + 1
        longest = max(longest, len(core.the_tape.entries))
    assert x.tolist() == [10**6] * 8
    assert 0 < longest < 256


def test_a_thousand_inputs(backend):
    def program(np):
        parts = [np.array(numpy.arange(24).reshape(2, 3, 4) + n).T[::-1] for n in range(1000)]
        return sum(parts), np.concatenate(parts)

    with duarray.profile() as profile:
        check(program)
    assert not profile.fallbacks


def test_sixty_four_dimensions(backend):
    shape = (2, 1, 1, 1, 1, 1, 1, 1) * 8

    def program(np):
        x = np.arange(256).reshape(shape)
        y = x.T * 2 + x.T[::-1]
        y[1:] -= y[:1]
        return y, y.sum(axis=(7, 63)), x.max(axis=8), y.argmax()

    check(program)


OF_SIXTY_FOUR = {
    "scans": lambda np, x: (x.cumsum(8), np.maximum.accumulate(x), np.diff(x, axis=0)),
    "gathers": lambda np, x: (x[x > 5], x[[1, 0]], x.take([1, 0], 8), np.nonzero(x)),
    "joins": lambda np, x: (np.concatenate([x, x], 63), np.roll(x, 1, 8), x.repeat(2, 0)),
    "one more": refused(IndexError, lambda np, x: np.stack([x, x])),
}


@pytest.mark.parametrize("call", OF_SIXTY_FOUR.values(), ids=OF_SIXTY_FOUR)
def test_functions_of_sixty_four_dimensions(backend, call):
    shape = (2, 1, 1, 1, 1, 1, 1, 1) * 8
    check(lambda np: call(np, np.arange(256.0).reshape(shape)), raises=error_of(call))


@pytest.mark.parametrize("name", ["sort", "argsort", "median"])
def test_sorting_takes_thirty_two_dimensions_and_no_more(backend, name):
    def program(np, shape):
        return getattr(np, name)(-np.arange(256.0).reshape(shape), 0)

    check(lambda np: program(np, (2, 1, 1, 1) * 8))
    if name != "argsort":  # which crashes NumPy 2.2.0
        check(lambda np: program(np, (2, 1, 1, 1, 1, 1, 1, 1) * 8), raises=RuntimeError)


SHARING = {
    "squares": lambda np, x: x * x + x + 1,
    "gathers": lambda np, x: x[x % 90],
    "halves": lambda np, x: np.concatenate([x[45:], x[:45] + x[45:]]),
    "totals": lambda np, x: x + x.sum(keepdims=True) + x.max(keepdims=True),
}


@pytest.mark.parametrize("step", SHARING.values(), ids=SHARING)
def test_each_step_uses_the_last_several_times(backend, step):
    def program(np):
        x = np.arange(90) * 7
        for _ in range(100):
            x = step(np, x)
        return x

    check(program)


def test_heavily_shared_neighbours(backend):
    def program(np):
        x = np.arange(40, dtype=np.uint32)
        for _ in range(120):
            x = np.roll(x, 1) + x[::-1] * 3
        return x

    check(program)


def test_every_cache_is_bounded(device, monkeypatch):
    duarray.synchronize()
    for cache in core.caches.values():
        cache.clear()
        monkeypatch.setattr(cache, "capacity", 50)
    x = duarray.arange(400)
    for n in range(10, 200):
        assert (x[:n] * 2).sum() == n * (n - 1)
    assert max(map(len, core.caches.values())) <= 50


def test_only_the_latest_fused_functions_keep_their_names(monkeypatch):
    monkeypatch.setattr(fusing, "MAX_NAMED_LINES", 5)
    monkeypatch.setattr(_events, "kernel_names", {})
    for cell in range(20):
        duarray.fuse(eval(compile("lambda x: x", f"cell {cell}", "eval")))
    assert len(_events.kernel_names) == 5 and ("cell 19", 1) in _events.kernel_names


@pytest.mark.parametrize("use", [lambda x: x[2:], lambda x: x.T[::2], numpy.asarray])
def test_memory_goes_with_the_last_view_without_the_collector(mode, use):
    gc.disable()
    try:
        x = duarray.array(numpy.ones((50, 4))) * 2
        x += duarray.roll(x, 1)
        assert (x @ x.T).sum() + duarray.sort(x)[0, 0] + x.byteswap().size
        buffer, view = weakref.ref(x._buffer), use(x)
        del x
        duarray.synchronize()
        assert buffer() is not None
        del view
        assert buffer() is None
    finally:
        gc.enable()


def test_a_short_sum_of_a_long_chain_needs_no_deep_stack(host):
    x = duarray.array(numpy.ones((5000, 2), order="F"))
    for _ in range(120):
        x = -x
    x = x.sum(axis=1)

    def from_depth(depth):
        return from_depth(depth - 1) if depth else x.tolist()

    assert from_depth(sys.getrecursionlimit() - 250) == [2.0] * 5000
