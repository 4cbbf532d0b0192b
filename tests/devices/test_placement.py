"""`auto` moves no more than it must, and leaves a device on which its work loses."""

import warnings

import numpy
import pytest

import duarray as np
from conftest import accelerator_in_use
from oracle import check, forget_plans, run_python

REAL = numpy.random.default_rng(0).random(100_000)
DEVICE, HOST = np.SyncState.DEVICE, np.SyncState.HOST


@pytest.fixture(autouse=True)
def fresh_accounts(offloading, monkeypatch):
    monkeypatch.setattr(accelerator_in_use().backend, "compile_cost", 0)
    forget_plans()
    yield
    forget_plans()


def resident(values=REAL):
    x = np.array(values)
    np.prefetch(x)
    x += 1
    assert x.sync_state is DEVICE
    return x


@pytest.mark.parametrize(
    "statement",
    [
        "x[5:5] += 1",
        "x[5:5] = 0",
        "x[:0] = x[9:9]",
        "y = x[:0] * 2",
        "y = x[:0].sum()",
        "y = np.sort(x[:0])",
        "y = x.reshape(-1, 4)[:, 4:].max(0)",
        "y = np.concatenate([x[:0], x[:0]])",
        "y = np.concatenate([x[:0], x])",
        "y = np.exp(x[:0], out=x[3:3])",
        "y = x[:0][x[:0] > 1]",
        "y = repr(x[:0]), x[:0].tolist(), bytes(x[:0]), asnumpy(x[:0])",
    ],
)
def test_an_empty_slice_moves_nothing(statement):
    def program(module):
        x = resident() if module is np else REAL + 1
        names = {"np": module, "numpy": numpy, "asnumpy": np.asnumpy, "x": x, "y": None}
        with np.profile() as p:
            exec(statement, names)
            names["x"] *= 2
        assert (p.bytes_to_device, p.bytes_to_host) == (0, 0)
        return names["x"], names["y"]

    check(program)


def test_an_empty_slice_keeps_its_address():
    x, y = resident(), resident()
    assert x[:0].ctypes.data == x.ctypes.data
    assert numpy.lib.stride_tricks.as_strided(y[:0], (2,), (8,)).tolist() == list(REAL[:2] + 1)


def test_the_fields_of_records_stay_on_the_device():
    def program(module):
        land = module.zeros(REAL.size, [("prey", float), ("name", "U2"), ("hunters", float)])
        land["prey"], land["name"] = module.array(REAL), "ab"
        with warnings.catch_warnings(action="error"), np.profile() as p:
            for _ in range(40):
                land["hunters"][1:] += 0.5 * land["prey"][:-1] - 0.25 * land["hunters"][1:]
                land["prey"] *= 0.75
                np.synchronize()
        assert (p.bytes_to_device, p.bytes_to_host) == (land.nbytes * (module is np), 0)
        return land

    check(program)


def test_cheap_work_whose_result_the_host_needs_leaves_the_device():
    x, table = np.array((REAL * 99).astype(int)), numpy.arange(101)
    np.prefetch(x)
    with np.profile() as p:
        totals = {int(table[x + 1].sum()) for _ in range(100)}
    assert totals == {table[np.asnumpy(x) + 1].sum()}
    assert p.bytes_to_host <= 20 * x.nbytes


def test_data_that_the_host_writes_at_every_turn_does_not_bounce():
    x = np.array(REAL)
    with np.profile() as p:
        for _ in range(100):
            x += 1
            numpy.asarray(x)[0] = 0
    assert max(p.bytes_to_device, p.bytes_to_host) <= 6 * x.nbytes


def test_small_work_between_large_ops_does_not_keep_an_array_on_the_host():
    x = np.array(REAL)
    for _ in range(10):
        x *= 0.5
        float(x[:2].copy()[0])
    assert x.sync_state is DEVICE


@pytest.mark.parametrize("rows", [5000, 100_000])
def test_a_column_of_a_real_array_is_uploaded_by_itself(rows):
    x, real = resident(REAL[:rows]), numpy.resize(REAL[1:], (rows, 20))
    with np.profile() as p:
        for column in range(20):
            x += real[:, column]
    assert p.bytes_to_device <= real.nbytes
    numpy.testing.assert_array_equal(np.asnumpy(x), sum(real.T, REAL[:rows] + 1))


def test_cheap_work_on_shared_memory_stays_on_the_host():
    real = REAL.copy()
    x = np.asarray(real)
    with np.profile() as p:
        totals = {x.sum() for _ in range(50)}
    assert (totals, p.bytes_to_device) == ({real.sum()}, 0)


def test_costly_work_is_worth_its_downloads():
    x = resident()
    with np.profile() as p:
        for _ in range(20):
            np.asnumpy(np.exp(np.sin(x)))
    assert (p.bytes_to_device, p.bytes_to_host, x.sync_state) == (0, 20 * x.nbytes, DEVICE)


@pytest.mark.parametrize(("dtype", "moves"), [("f", True), ("d", False)])
def test_a_card_that_is_slow_at_float64_gets_only_float32_products(dtype, moves, monkeypatch):
    monkeypatch.setattr(accelerator_in_use(), "float64_rate", 1e10)
    a = np.array(REAL[:90_000].reshape(300, 300), dtype)
    with np.profile() as p:
        products = [a @ a for _ in range(20)]
    assert (products[-1].sync_state is DEVICE, p.bytes_to_device > 0) == (moves, moves)


def test_a_line_that_runs_once_is_not_worth_a_compile(monkeypatch):
    monkeypatch.setattr(accelerator_in_use().backend, "compile_cost", 10**8)
    x = np.array(REAL)
    states = [np.exp(np.sin(x)).sync_state for _ in range(100)]
    assert (states[0], states[-1]) == (HOST, DEVICE)


def test_nor_is_small_work_on_a_small_result_until_it_repeats(monkeypatch):
    x, states = resident().reshape(4, -1), []
    monkeypatch.setattr(accelerator_in_use().backend, "compile_cost", 10**8)
    for _ in range(20):
        totals = x.max(1)
        assert totals.sync_state is DEVICE
        states.append((totals * 2).sync_state)
    assert (states[0], states[-1]) == (HOST, DEVICE)


def test_a_small_array_that_is_padded_for_a_transform_moves():
    code = """
        import duarray as np
        print(np.fft.rfft2(np.ones((5, 5)), (400, 400)).sync_state.name)
    """
    assert run_python(code, DUARRAY_BACKEND="sim").stdout == "DEVICE\n"
