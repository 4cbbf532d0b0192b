"""A buffer's states, and the ways in which users move data."""

import numpy
import pytest

import duarray as np
from duarray import SyncState
from duarray._intent import OVERWRITE, READ, WRITE
from duarray._native.core import Buffer, the_tape

UNINITIALIZED, HOST, DEVICE, SYNCED = SyncState
SIZE = 100_000
NBYTES = 8 * SIZE
REAL = numpy.random.default_rng(0).random(SIZE)

# The side and the intent of each access in turn, the state after it, and what it copies.
TRACE = [
    ("host", OVERWRITE, HOST, None),
    ("device", READ, SYNCED, "up"),
    ("host", READ, SYNCED, None),
    ("device", READ, SYNCED, None),
    ("device", WRITE, DEVICE, None),
    ("device", WRITE, DEVICE, None),
    ("host", READ, SYNCED, "down"),
    ("host", WRITE, HOST, None),
    ("device", WRITE, DEVICE, "up"),
    ("host", WRITE, HOST, "down"),
    ("device", OVERWRITE, DEVICE, None),
    ("host", OVERWRITE, HOST, None),
]


def test_the_trace_of_states_and_copies(device):
    named = np.Device(device)
    buffer = Buffer(64, named)
    assert (buffer.state, buffer.host, buffer.copy) == (UNINITIALIZED, None, None)
    for side, intent, state, copy in TRACE:
        with np.profile() as p:
            buffer.acquire(named.accelerator if side == "device" else None, intent)
        moved = (64 * (copy == "up"), 64 * (copy == "down"))
        assert (buffer.state, (p.bytes_to_device, p.bytes_to_host)) == (state, moved)


def test_empty_allocates_nothing(device):
    place = np.Device(device).accelerator
    before = place.used
    assert np.empty(SIZE).sync_state is UNINITIALIZED
    assert place.used <= before


def test_views_share_one_state(device):
    x = np.array(REAL)
    view = x[::2]
    view += 1
    assert x.sync_state is view.sync_state is DEVICE
    np.prefetch(view, "cpu")
    assert x.sync_state is view.sync_state is SYNCED


def test_prefetch_copies_once_and_keeps_the_device(offloading):
    x = np.array(REAL)
    with np.profile() as p:
        np.prefetch(x)
        np.prefetch(x)
    assert (p.bytes_to_device, x.sync_state, x.device) == (NBYTES, SYNCED, "auto")


def test_prefetch_without_a_device_leaves_the_array_on_the_host(host):
    x = np.array(REAL) + 1
    np.prefetch(x)
    assert x.sync_state is HOST


def test_prefetch_refuses_other_types():
    with pytest.raises(TypeError, match="prefetch takes a duarray"):
        np.prefetch(REAL)


def test_synchronize_computes_what_is_pending(backend):
    x = np.array(REAL)
    with np.profile() as p:
        y = x + 1
        assert p.kernels == 0
        np.synchronize()
        assert p.kernels == 1
    numpy.testing.assert_array_equal(np.asnumpy(y), REAL + 1)


@pytest.mark.parametrize("size", [3, SIZE])
def test_asnumpy_is_an_independent_real_array(mode, size):
    x = np.array(REAL[:size]) + 0
    copy = np.asnumpy(x)
    x += 1
    assert type(copy) is numpy.ndarray
    numpy.testing.assert_array_equal(copy, REAL[:size])
    copy[:] = 0
    numpy.testing.assert_array_equal(np.asnumpy(x), REAL[:size] + 1)


def test_asnumpy_of_a_sparse_view_leaves_the_gaps_on_the_device(device):
    x = np.array(REAL) + 1
    with np.profile() as p:
        part = np.asnumpy(x[::100])
    assert p.bytes_to_host == part.nbytes
    numpy.testing.assert_array_equal(part, REAL[::100] + 1)


def test_results_land_on_their_operands_device(device):
    x = np.ones(3, device="cpu").to_device(device)
    y = x + np.ones(3, device="auto")
    assert (y.device, y.sync_state) == (f"{device}:0", DEVICE)
    assert y.to_device(device) is y
    back = y.to_device("cpu")
    assert (back.device, back.sync_state, back.tolist()) == ("cpu", HOST, [2, 2, 2])


def test_named_devices_mix_only_in_a_copy():
    first, second = np.ones(SIZE, device="sim:0"), np.zeros(SIZE, device="sim:1")
    with pytest.raises(ValueError, match=r"sim:0.*sim:1"):
        first + second
    second[...] = first
    assert (second.device, second.sum()) == ("sim:1", SIZE)


@pytest.mark.parametrize(
    ("name", "error"),
    [("gpu", ValueError), ("sim:x", ValueError), ("sim:2", RuntimeError), (0, TypeError)],
)
def test_a_device_that_is_not_there(name, error):
    with pytest.raises(error, match=str(name)):
        np.zeros(3, device=name)


def test_one_cheap_op_does_not_pay_for_an_upload(offloading):
    x = np.array(REAL)
    with np.profile() as p:
        y = x + 1
    assert (p.bytes_to_device, y.sync_state) == (0, HOST)


def test_repeated_work_moves_once_and_stays(offloading, monkeypatch):
    monkeypatch.setattr(the_tape.target.backend, "compile_cost", 0)
    x, expected = np.array(REAL), REAL
    with np.profile() as p:
        for _ in range(100):
            x, expected = x * 0.5 + 1, expected * 0.5 + 1
            np.synchronize()
    assert (p.bytes_to_device, p.bytes_to_host, x.sync_state) == (NBYTES, 0, DEVICE)
    numpy.testing.assert_array_equal(np.asnumpy(x), expected)


def resident():
    x = np.array(REAL)
    np.prefetch(x)
    x += 1
    assert x.sync_state is DEVICE
    return x


def test_a_small_write_stays_with_its_data(offloading):
    x = resident()
    with np.profile() as p:
        x[5] = 7
    assert (p.bytes_to_host, x.sync_state) == (0, DEVICE)
    assert x[5] == 7


def test_a_loop_over_elements_brings_the_array_over_once(offloading):
    x = resident()
    with np.profile() as p:
        for i in range(1, 1000):
            x[i] = x[i - 1]
    assert (p.bytes_to_device, x.sync_state) == (0, HOST)
    assert NBYTES <= p.bytes_to_host < 1.1 * NBYTES
    assert x[999] == REAL[0] + 1


def test_a_full_device_sends_back_the_least_recently_used(device, monkeypatch):
    first, second = resident(), resident()
    first += 1
    np.synchronize()
    place = np.Device(device).accelerator
    while next(iter(place.residents.values()))() is not second._buffer:
        next(iter(place.residents.values()))().evict()  # left by other tests
    monkeypatch.setattr(place, "limit", place.used)
    third = resident()
    assert [x.sync_state for x in (first, second, third)] == [DEVICE, HOST, DEVICE]
    numpy.testing.assert_array_equal(np.asnumpy(second), REAL + 1)
