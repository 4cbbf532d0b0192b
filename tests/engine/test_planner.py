"""What the planner fuses, stores and leaves on the tape, counted in kernels and bytes."""

from unittest import mock

import numpy
import pytest

import duarray
from duarray._memory.devices import Device
from duarray._native.core import caches, the_tape
from duarray_numpy import SimBackend
from further import PROGRAMS
from oracle import assert_same_values, forget_plans

RANDOM = numpy.random.default_rng(0)
GRID, POINTS = RANDOM.random((200, 160)), RANDOM.random((300, 3))


def jacobi(np, u):
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def periodic(np, u):
    u += np.roll(u, 1, 0) + np.roll(u, -1, 1)
    return u


def bordered(np, u):
    v = np.zeros_like(u)
    v[1:-1] = u[2:] - u[:-2]
    return v * 2


def patched(np, u):
    v = u * 3
    v[1:-1] = u[2:] - u[:-2]
    return v * 2


def masked(np, u):
    v = u * 3
    v[v > 2] = 0
    return v


def stacked(np, u):
    return np.stack([u + 1, u * 2, u - 3], axis=-1)


def gathered(np, u):
    return u[np.array([3, -1, 7] * 50)] * 2 + 1


def two_extremes(np, u):
    return (u * 2).max(axis=1) - (u * 2).min(axis=1)


def centred_rows(np, u):
    return u - u.max(axis=1, keepdims=True)


def transposed(np, u):
    return u[:160] + u[:160].T


@pytest.mark.parametrize(
    "program",
    [
        jacobi,
        periodic,
        bordered,
        patched,
        masked,
        stacked,
        gathered,
        two_extremes,
        centred_rows,
        transposed,
    ],
)
def test_one_kernel_is_enough(backend, program):
    u = duarray.array(GRID)
    with duarray.profile() as profile:
        result = program(duarray, u)
    checks = program is gathered  # of the indices
    # The host's zeros are untouched pages, which the store into them does not fuse with.
    stores = program is bordered and backend == "host"
    assert 1 <= profile.kernels <= 1 + checks + stores
    assert_same_values(duarray.asnumpy(result), program(numpy, GRID.copy()))


@pytest.fixture
def allocations(monkeypatch):
    sizes, allocate = [], SimBackend.allocate
    monkeypatch.setattr(
        SimBackend, "allocate", lambda s, d, n: sizes.append(n) or allocate(s, d, n)
    )
    return sizes


def on_sim(values):
    return duarray.array(values, device="sim")


def test_a_pairwise_broadcast_is_never_stored_though_it_has_a_name(allocations):
    points = on_sim(POINTS)
    offsets = points[:, None] - points[None]
    nearest = ((offsets**2).sum(axis=2) + 1).min(axis=1)
    assert duarray.asnumpy(nearest).tolist() == [1] * len(POINTS)
    assert max(allocations) == POINTS.nbytes
    assert_same_values(duarray.asnumpy(offsets), POINTS[:, None] - POINTS[None])


def test_the_argument_of_a_full_reduction_is_not_stored(allocations):
    a, b = on_sim(GRID), on_sim(GRID[::-1])
    allocations.clear()
    largest = duarray.max((a - b) ** 2)
    assert largest == ((GRID - GRID[::-1]) ** 2).max()
    assert sum(allocations) == 8


def test_a_value_that_stayed_on_the_tape_ignores_a_later_write(backend):
    a = duarray.array(GRID)
    doubled = a * 2
    assert doubled.max() == 2 * GRID.max()
    a[...] = 0
    assert_same_values(duarray.asnumpy(doubled), GRID * 2)


def test_swapped_stencil_arrays_are_written_in_place(allocations):
    u, v = on_sim(GRID), on_sim(GRID)
    allocations.clear()
    for _ in range(4):
        v[1:-1] = u[2:] + u[:-2]
        u, v = v, u
    duarray.synchronize()
    assert not allocations


def test_observing_one_value_leaves_unrelated_work_pending(backend):
    a, b = duarray.array(GRID), duarray.array(GRID)
    first, second = a * 2 + 1, duarray.exp(b) * b
    assert first[0, 0] == GRID[0, 0] * 2 + 1
    assert second._buffer.is_pending(False)


def test_columns_are_not_swept_twice_by_one_kernel(backend):
    """Such a kernel cannot be split, so a few columns would leave most of a GPU idle."""
    u = duarray.array(GRID)
    with duarray.profile() as profile:
        spread = u.var(axis=0)
    assert profile.kernels == 2
    assert_same_values(duarray.asnumpy(spread), GRID.var(axis=0), rtol=1e-14)


def test_a_long_loop_is_cut_at_one_point_of_its_body(device):
    def loop(np, x, y):
        for _ in range(500):
            t = x * 0.25 + y
            x, y = np.where(t > 1, t - 1, t), y * 0.5 + t * 0.125 + 0.01
        return x, y

    x, y = duarray.array(GRID[0]), duarray.array(GRID[1])
    with duarray.profile() as profile:
        x, y = loop(duarray, x, y)
    assert profile.kernels > 10
    assert profile.compiles <= 2  # the full tapes, and the rest
    assert_same_values(duarray.asnumpy(x), loop(numpy, GRID[0], GRID[1])[0])


def test_the_tape_does_not_hoard_dropped_inputs(host, monkeypatch):
    monkeypatch.setattr(the_tape, "max_retained_bytes", 4 * GRID.nbytes)
    total, longest = duarray.zeros(GRID.shape), 0
    for _ in range(40):
        total += duarray.array(GRID)
        longest = max(longest, len(the_tape.entries))
    assert longest < 8
    assert_same_values(duarray.asnumpy(total), sum([GRID] * 40))


def test_a_host_loop_of_changing_shapes_stops_planning(host):
    def loop(np):
        x = np.array(GRID.ravel()[:250])
        for k in range(1, 230):
            x[k:] -= 0.5 * x[k - 1] * x[k:]
        return x

    forget_plans()
    before = caches["plans"].misses
    result = loop(duarray)
    assert caches["plans"].misses - before <= 8
    assert_same_values(duarray.asnumpy(result), loop(numpy))


def test_large_host_zeros_run_no_kernel_but_negative_zeros_do(host):
    with duarray.profile() as profile, duarray.device("cpu"):  # where both are recorded
        zeros, negative = duarray.zeros(5000), duarray.full(6000, -0.0)
    assert profile.kernels == 1
    assert zeros.device is Device("cpu")
    assert not numpy.signbit(zeros).any()
    assert numpy.signbit(negative).all()


def test_large_zeros_run_no_kernel_where_there_is_only_the_host(host):
    with duarray.profile() as profile:
        zeros = duarray.zeros(5000)
    assert not profile.kernels and zeros.device is Device("auto") and not zeros.any()


def test_a_result_is_stored_in_place_of_the_several_values_that_it_is_made_from(device):
    lattice = PROGRAMS["lattice_fluid"]
    (start,) = lattice.setup(numpy.random.default_rng(0), 96)
    f, place = duarray.array(start) + 0, Device(device).accelerator
    duarray.synchronize()
    before, allocate, most = place.used, place.backend.allocate, []

    def watched(index, nbytes):
        most.append(place.used + nbytes)
        return allocate(index, nbytes)

    with mock.patch.object(place.backend, "allocate", watched):
        lattice.step(duarray, f)
        duarray.synchronize()
    assert max(most) - before <= start.nbytes
    assert_same_values(duarray.asnumpy(f), *lattice.step(numpy, start), rtol=1e-12)
