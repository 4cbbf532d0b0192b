"""A device that lacks room is given some, and the host does what the device still cannot."""

import numpy
import pytest

import duarray
from conftest import accelerator_in_use, running
from duarray._memory.buffer import evict_one
from duarray.backend import DeclinedError
from oracle import assert_same_values, check, forget_plans

START = numpy.arange(400.0).reshape(20, 20) % 7 + 30 * numpy.eye(20)

# A product of two matrices lies on the tape, and a sort is a call of a routine.
WORK = {"kernel": lambda a: a @ a, "routine": lambda a: numpy.sort(a)}


@pytest.fixture
def sim():
    with running("sim"):
        forget_plans()
        yield accelerator_in_use()
    forget_plans()


def before_each(monkeypatch, place, stage, action):
    """Call `action` ahead of each of the backend's compiles, or of its launches and routines."""
    prepare, call = place.backend.prepare, place.backend.call

    def after_action(function):
        return lambda *args: (action(), function(*args))[1]

    if stage == "compile":
        monkeypatch.setitem(vars(place.backend), "prepare", after_action(prepare))
    else:
        monkeypatch.setitem(vars(place.backend), "prepare", lambda *a: after_action(prepare(*a)))
        monkeypatch.setitem(vars(place.backend), "call", after_action(call))


def on_device(values):
    array = duarray.array(values)
    duarray.prefetch(array)
    return array


class Card:
    """Its libraries have only the memory that the pool has given back."""

    def __init__(self, monkeypatch, place, stage):
        self.place, self.pooled, self.most_pooled, self.refusals = place, 0, 0, 0
        monkeypatch.setitem(vars(place.backend), "release_cache", self.release)
        before_each(monkeypatch, place, stage, self.allocate)

    def release(self, device):
        self.pooled = self.place.used

    def allocate(self):
        if self.pooled > self.most_pooled:
            self.refusals += 1
            raise MemoryError("no room for a handle")


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("stage", ["compile", "first launch", "later launch"])
@pytest.mark.parametrize("lacking", [0, 3])
def test_the_pool_is_freed_and_then_arrays_are_evicted(sim, monkeypatch, work, stage, lacking):
    card = Card(monkeypatch, sim, stage)
    while evict_one(sim, ()):  # the arrays of other tests
        pass
    idle, a = [on_device(START + n) for n in range(20)], on_device(START)
    for _ in range(2 * (stage == "later launch")):  # which the core makes by itself
        duarray.asnumpy(WORK[work](a))
    card.pooled, card.most_pooled = 1 << 40, sim.used + (4 - 2 * lacking) * a.nbytes
    result = WORK[work](a)
    duarray.synchronize()
    assert card.refusals and result.sync_state.name == "DEVICE"
    states = [array.sync_state.name for array in idle]
    assert (states[0], states[-1]) == ("HOST" if lacking else "SYNCED", "SYNCED")
    assert_same_values(duarray.asnumpy(result), WORK[work](START))


@pytest.mark.parametrize("work", WORK)
def test_with_no_room_at_all_the_host_does_it_after_a_few_attempts(sim, monkeypatch, work):
    idle, a = [on_device(START + n) for n in range(200)], on_device(START)
    card = Card(monkeypatch, sim, "launch")
    card.most_pooled = -1
    with duarray.profile() as profile:
        assert_same_values(duarray.asnumpy(WORK[work](a)), WORK[work](START))
    assert profile.fallbacks and card.refusals < 50
    assert_same_values(duarray.asnumpy(idle[9]), START + 9)


def test_a_kernel_that_could_never_fit_evicts_nothing(sim, monkeypatch):
    idle, row = on_device(START), on_device(numpy.arange(1000.0))
    monkeypatch.setattr(sim, "limit", sim.used + 100_000)
    assert duarray.asnumpy(duarray.outer(row, row))[-1, -1] == 999**2
    assert idle.sync_state.name == "SYNCED"


@pytest.mark.parametrize("stage", ["compile", "first launch", "later launch"])
def test_an_unexpected_error_is_raised_once_and_blocks_nothing(sim, monkeypatch, stage):
    def fail():
        if broken:
            raise OSError("out of order")

    broken, a, other = False, on_device(START), duarray.arange(100, device="cpu")
    before_each(monkeypatch, sim, stage, fail)
    for _ in range(2 * (stage == "later launch")):
        duarray.asnumpy(a @ a)
    broken, product = True, a @ a
    with pytest.raises(OSError, match="out of order"):
        duarray.asnumpy(product)
    with pytest.warns(RuntimeWarning, match="failed again.*out of order"):
        assert (other * 2).sum() == 9900
    assert_same_values(duarray.asnumpy(product), START @ START)


def store(np, a):
    a[a > 5] += 1
    a[np.arange(20) % 9] = a[::-1]
    np.add.at(a, np.arange(20) % 3, 1)
    a.sort()
    return a


ROUTINES = [
    store,
    lambda np, a: (a[a > 3], a[a[0] > 3], np.nonzero(a), np.compress(a[0] > 3, a, 0)),
    lambda np, a: (a.cumsum(), np.maximum.accumulate(a), np.argsort(a, kind="stable")),
    lambda np, a: (np.unique(a), np.median(a, 0), np.searchsorted(np.arange(40), a)),
    lambda np, a: (np.bincount(a.astype(int).ravel()), np.histogram(a, 9), np.isin(a, a[0])),
    lambda np, a: (np.convolve(a[0], a[1]), np.interp(a, np.arange(20), a[0])),
    lambda np, a: (a @ a, a[None] @ a, np.einsum("ij,jk", a, a), np.tensordot(a, a, 1)),
    lambda np, a: (np.fft.fft2(a), np.fft.irfft(a), np.linalg.lstsq(a[:, :3], a[0])),
    lambda np, a: (np.linalg.solve(a, a[0]), np.linalg.eigh(a), np.linalg.svd(a)),
    lambda np, a: (np.random.default_rng(0).random(50), np.random.default_rng(0).normal(size=50)),
]


@pytest.mark.parametrize("error", [DeclinedError, MemoryError])
@pytest.mark.parametrize("program", ROUTINES)
def test_the_host_stands_in_for_every_routine(sim, monkeypatch, program, error):
    def refuse(device, name, *rest):
        refused.append(name)
        raise error("not today")

    refused = []
    monkeypatch.setitem(vars(sim.backend), "call", refuse)
    check(lambda np: program(np, np.array(START)), rtol=1e-13)
    assert refused
