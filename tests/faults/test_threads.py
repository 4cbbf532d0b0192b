"""Threads, the garbage collector and callbacks may enter the engine at any time."""

import contextvars
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import duarray
from duarray._tape import record
from oracle import assert_same_values

pytestmark = pytest.mark.usefixtures("memory_cap")

THREADS = 4
START = numpy.arange(THREADS * 300).reshape(THREADS, 300)


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def in_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        jobs = [pool.submit(contextvars.copy_context().run, work, n) for n in range(THREADS)]
        return [job.result(timeout=120) for job in jobs]


def churn(np, x, shared):
    """Deferred updates mixed with element writes, reads, host functions and aliases."""
    seen = []
    for step in range(15):
        x += shared % 7
        x[1:] -= x[:-1] // 3
        x[step] = step
        x[...] = np.where(x > 500, x - 400, np.roll(x, 1))
        if step % 5 == 0:
            seen += [int(x[step + 1]), int(x.sum()), x[:3].tolist()]
        if step % 13 == 0:
            numpy.asarray(x)[2] += 1
            seen.append(x.byteswap().byteswap()[7])
    return seen, duarray.asnumpy(x).tolist()


EXPECTED = [churn(numpy, START[n].copy(), START[0]) for n in range(THREADS)]


def test_own_arrays_with_a_shared_input(mode):
    shared = duarray.array(START[0]) + 0
    duarray.prefetch(shared)
    assert in_threads(lambda n: churn(duarray, duarray.array(START[n]), shared)) == EXPECTED


def test_disjoint_slices_of_one_array(mode):
    whole, shared = duarray.array(START), duarray.array(START[0])
    duarray.prefetch(whole)
    assert in_threads(lambda n: churn(duarray, whole[n], shared)) == EXPECTED
    assert whole.tolist() == [values for _, values in EXPECTED]


def test_disjoint_elements_of_a_small_array(mode):
    totals, large = duarray.zeros((THREADS, 1), int), duarray.array(START)
    duarray.prefetch(large)

    def work(n):
        for step in range(15):
            totals[n] = totals[n] + (large[n] + step).sum(keepdims=True)

    in_threads(work)
    want = [sum((row + step).sum() for step in range(15)) for row in START]
    assert totals.ravel().tolist() == want


def test_finalizers_may_compute(mode):
    counter, seen = duarray.zeros(100, int), []

    class Cycle:
        def __init__(self):
            self.me = self

        def __del__(self):
            counter[...] += 1
            seen.append(int(counter[0]))

    before = gc.get_threshold()
    gc.set_threshold(5)
    try:
        x = duarray.array(START[0])
        for step in range(150):
            Cycle()
            x += 1
            assert x[5] == START[0, 5] + step + 1
    finally:
        gc.set_threshold(*before)
    gc.collect()
    assert len(seen) == 150
    assert counter.tolist() == [150] * 100


def test_a_callback_may_compute_and_wait_for_a_thread_that_does(mode):
    x, scale = duarray.array(START) + 1, duarray.arange(300) * 2

    def per_row(row):
        return in_threads(lambda n: (scale + row).max())[0]

    got = duarray.apply_along_axis(per_row, 1, x)
    assert_same_values(duarray.asnumpy(got), (START + 1 + numpy.arange(300) * 2).max(axis=1))


def test_an_alias_that_dies_during_an_op_teaches_no_shortcut(host, monkeypatch):
    """As another thread's alias can. That op read a snapshot, and the next one does not."""
    whole = duarray.array(START[:3, :77])
    aliases, append = [numpy.asarray(whole)], record.append
    monkeypatch.setattr(record, "append", lambda *args: aliases.clear() or append(*args))
    for _ in range(3):
        assert (-whole[2]).tolist() == (-START[2, :77]).tolist()
        assert (whole[1] * 3).tolist() == (START[1, :77] * 3).tolist()
        aliases.append(numpy.asarray(whole))
    aliases.clear()
    assert (-whole[2]).tolist() == (-START[2, :77]).tolist()


def test_a_thread_that_waits_for_a_device_does_not_hold_up_the_others(monkeypatch):
    waiting, others_done = threading.Event(), threading.Event()

    class SlowMarker(duarray.backend.Marker):
        def wait(self):
            waiting.set()
            assert others_done.wait(20)

    def work(n):
        if n:
            assert waiting.wait(20)
            total = (duarray.array(START[n], device="cpu") * 2).sum()
            others_done.set()
            return total
        return (duarray.array(START[n], device="sim") * 2).sum()

    monkeypatch.setattr(duarray.Device("sim").accelerator.queue, "mark", SlowMarker)
    assert in_threads(work) == [2 * each.sum() for each in START]
