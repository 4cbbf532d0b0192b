"""Very long, wide, deep and shared expressions work, and long runs leak nothing."""

import gc
import weakref

import numpy
import pytest

import duarray
from duarray._memory import layout
from duarray._tape import record, structure, tape
from oracle import check


def test_a_chain_of_a_million_ops(host):
    x, longest = duarray.zeros(8, int), 0
    for _ in range(1000):
        for _ in range(1000):
            x = x + 1
        longest = max(longest, len(tape.entries))
    assert x.tolist() == [10**6] * 8
    assert longest < tape.MAX_ENTRIES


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


def test_heavily_shared_neighbours(backend):
    def program(np):
        x = np.arange(40, dtype=np.uint32)
        for _ in range(120):
            x = np.roll(x, 1) + x[::-1] * 3
        return x

    check(program)


def test_the_caches_of_plans_signatures_and_layouts_are_bounded(device, monkeypatch):
    for module, limit in ((layout, "MAX_INTERNED"), (record, "MAX_SIGNATURES")):
        monkeypatch.setattr(module, limit, 50)
    monkeypatch.setattr(structure, "MAX_CACHED_ENTRIES", 50)
    x = duarray.arange(400)
    for n in range(10, 200):
        assert (x[:n] * 2).sum() == n * (n - 1)
    assert max(map(len, (layout._interned, record._signatures, structure._forms))) <= 50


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
