"""What fusion and lazy copies promise, counted: kernels, compiles, allocations and bytes moved."""

import tracemalloc

import numpy
import pytest

import duarray as np
from duarray import SyncState

SIZE = 200_000
NBYTES = 8 * SIZE


def inputs(count, size=SIZE):
    real = numpy.random.default_rng(0).random((count, size))
    arrays = [np.array(row) for row in real]
    for array in arrays:
        np.prefetch(array)
    return real, arrays


def test_an_expression_is_one_kernel(mode):
    (a, b, c, d), (w, x, y, z) = inputs(4)
    with np.profile() as p:
        result = w * x + y - z
    assert (p.kernels, p.bytes_to_device, p.bytes_to_host, p.fallbacks) == (1, 0, 0, {})
    numpy.testing.assert_array_equal(np.asnumpy(result), a * b + c - d)


def test_an_expression_allocates_only_its_result_on_a_device(device, monkeypatch):
    _, (a, b, c, d) = inputs(4)
    backend, sizes = np.Device(device).accelerator.backend, []
    allocate = backend.allocate
    monkeypatch.setitem(vars(backend), "allocate", lambda i, n: sizes.append(n) or allocate(i, n))
    result = a * b + c - d
    np.synchronize()
    assert sizes == [result.nbytes]


def test_an_expression_stores_no_temporary_on_the_host(host):
    _, (a, b, c, d) = inputs(4, 4_000_000)
    tracemalloc.start()
    try:
        result = a * b + c - d
        np.synchronize()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.nbytes <= peak < 1.8 * result.nbytes  # the rest is each thread's tiles


def test_a_value_that_nobody_holds_is_never_computed(backend):
    _, (x,) = inputs(1)
    with np.profile() as p:
        np.exp(x) + 1
    assert p.kernels == 0


def test_a_loop_with_a_changing_scalar_compiles_once(device, monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    _, (x,) = inputs(1)
    with np.profile() as p:
        for step in range(20):
            x = np.trunc(x * (step + 0.25)) - np.copysign(x, step - 7.5)  # in no other test
            np.synchronize()
    assert (p.kernels, p.compiles, p.cache_hits) == (20, 1, 19)


def test_reading_an_unchanged_array_twice_downloads_it_once(device):
    (real,), (x,) = inputs(1)
    y = x + 1
    with np.profile() as p:
        first, second = np.asnumpy(y), np.asnumpy(y)
    assert (p.bytes_to_host, y.sync_state) == (NBYTES, SyncState.SYNCED)
    numpy.testing.assert_array_equal([first, second], [real + 1] * 2)


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda np, target, x: target.__setitem__(..., x * 2),
        lambda np, target, x: target.__setitem__(slice(None), 3),
        lambda np, target, x: target.fill(3),
        lambda np, target, x: np.add(x, x, out=target),
        lambda np, target, x: np.copyto(target, x),
    ],
    ids=["store", "scalar", "fill", "out", "copyto"],
)
def test_an_overwrite_uploads_nothing(device, overwrite):
    (expected, real), (target, x) = inputs(2)
    numpy.asarray(target)[0] = 5
    assert target.sync_state is SyncState.HOST
    with np.profile() as p:
        overwrite(np, target, x)
    assert (p.bytes_to_device, p.bytes_to_host, target.sync_state) == (0, 0, SyncState.DEVICE)
    overwrite(numpy, expected, real)
    numpy.testing.assert_array_equal(np.asnumpy(target), expected)


def test_a_partial_write_uploads_the_rest(device):
    (expected,), (target,) = inputs(1)
    numpy.asarray(target)[0] = expected[0] = 5
    with np.profile() as p:
        target[1:] = expected[1:] = 3
    assert p.bytes_to_device == NBYTES
    numpy.testing.assert_array_equal(np.asnumpy(target), expected)


def test_a_gradient_reads_its_matrix_in_one_kernel(mode):
    (a,), (x,) = inputs(1, 10_000 * 64)
    a, x, w = a.reshape(-1, 64), x.reshape(-1, 64), np.full(64, 0.01)
    with np.profile() as p:
        gradient = x.T @ (1 / (1 + np.exp(-(x @ w))))
    assert p.kernels == 1
    want = a.T @ (1 / (1 + numpy.exp(-(a @ numpy.full(64, 0.01)))))
    numpy.testing.assert_allclose(np.asnumpy(gradient), want, rtol=1e-12)


def test_a_shift_in_place_stores_its_costly_operand_and_nothing_else(device, monkeypatch):
    (a,), (x,) = inputs(1, 3 * 200 * 300)
    a, x = a.reshape(3, 200, 300), x.reshape(3, 200, 300)
    backend, sizes = np.Device(device).accelerator.backend, []
    allocate = backend.allocate
    monkeypatch.setitem(vars(backend), "allocate", lambda i, n: sizes.append(n) or allocate(i, n))
    x[1] = np.roll(np.exp(np.sin(x[1])), (1, 1), (0, 1))
    np.synchronize()
    assert sizes == [x[1].nbytes]
    want = numpy.roll(numpy.exp(numpy.sin(a[1])), (1, 1), (0, 1))
    numpy.testing.assert_allclose(np.asnumpy(x[1]), want, rtol=1e-14)


def test_one_mask_is_searched_once_until_it_changes(device):
    (a, b), (x, y) = inputs(2)
    mask, want = x > 0.5, a > 0.5
    for _ in range(2):
        with np.profile() as p:
            x[mask] = x[mask] + y[mask]
        a[want] = a[want] + b[want]
        assert p.kernels == 3  # the search, the sum and the scatter
        mask[::2] = want[::2] = False
    numpy.testing.assert_array_equal(np.asnumpy(x), a)


PRODUCTS = {
    "matrix and vector": lambda np, a: a @ a[0],
    "vector and matrix": lambda np, a: np.dot(a[0], a),
    "vectors": lambda np, a: np.vdot(a, a),
    "rows": lambda np, a: np.vecdot(a, a),
    "einsum": lambda np, a: np.einsum("ij,ij->i", a, a),
    "norm": lambda np, a: np.linalg.norm(a),
}


@pytest.mark.parametrize("side", [12, 800])
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_host_leaves_a_product_of_finished_arrays_to_numpy(host, name, side):
    real = numpy.random.default_rng(0).random((side, side))
    a = np.array(real)
    with np.profile() as p:
        result = PRODUCTS[name](np, a)
    assert (p.kernels, p.fallbacks) == (0, {})
    numpy.testing.assert_array_equal(result, PRODUCTS[name](numpy, real))


def test_the_host_does_not_store_a_large_matrix_for_one_product(host):
    x = np.array(numpy.linspace(0, 1, 2000))
    tracemalloc.start()
    try:
        np.asnumpy(np.exp(x[:, None] - x) @ x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.size * x.nbytes / 2
