"""The generated CUDA source gives NumPy's results, as far as a host compiler can show."""

import random
from collections import Counter

import numpy
import pytest

import duarray
import loops
import moving_views
import programs
import rows_and_columns
import wide_products
from cuda_on_host.backend import RESIDENT_THREADS, CudaOnHost, why_unavailable
from duarray._functions.reduction import reductions
from duarray._memory import devices
from duarray._memory.devices import current_device
from duarray._settings import settings
from duarray.backend import later_kernels
from duarray_cupy._codegen.source import generate
from duarray_cupy._launch import KernelLaunch
from oracle import DTYPES, check, forget_plans

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def emulated_device(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    backend = CudaOnHost(devices.services(), tmp_path_factory.mktemp("kernels"))
    place = devices.Accelerator(backend, 0, backend.devices()[0])
    yield devices._register(place.name, place)
    del devices._devices[place.name]


@pytest.fixture(autouse=True)
def on_emulated_device(emulated_device):
    duarray.synchronize()
    token = current_device.set(emulated_device)
    forget_plans()  # a test may change how kernels are written
    yield
    current_device.reset(token)
    duarray.synchronize()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_row(dtype, monkeypatch):
    monkeypatch.setattr(settings, "fallback", "raise")
    loops.check_every_row(*loops.grid(dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_cast(dtype):
    loops.check_every_cast(dtype)


def test_a_wrong_spelling_is_noticed(monkeypatch):
    monkeypatch.setitem(loops.ROWS[numpy.remainder][0].cuda, "i", "truncated_remainder({0}, {1})")
    with pytest.raises(AssertionError, match="remainder"):
        loops.check_every_row(*loops.grid(numpy.dtype("int8")))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    programs.check_program(*programs.generate(random.Random(f"on the host {seed}")))


@pytest.mark.parametrize("shape", [(40_003,), (3, 9001), (9001, 3), (33, 70), (9, 10, 12)], ids=str)
def test_reductions_over_each_axis(shape):
    values = numpy.random.default_rng(0).integers(-1000, 1000, shape).astype("float32")

    def program(np):
        x = np.array(values)
        return [(x.sum(axis), x.argmin(axis)) for axis in range(x.ndim)], x.max()

    check(program)


@pytest.mark.parametrize("dtype", "?bQeD")
def test_every_row_that_reduces(dtype):
    loops.check_every_reduction(dtype)


def test_a_row_is_swept_once_for_each_reduction():
    values = numpy.random.default_rng(0).uniform(0, 9, (130, 300))

    def softmax(np):
        x = np.array(values)
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    check(softmax, ulps=16)


@pytest.mark.parametrize("place", range(len(rows_and_columns.SHAPES)))
def test_rows_and_columns_together(place):
    names = list(rows_and_columns.PROGRAMS)
    for name in names[place % 2 :: 2]:
        rows_and_columns.check_shape(name, rows_and_columns.SHAPES[place], "fd"[place // 2 % 2])


@pytest.mark.parametrize("shape", [(200_000, 3), (60_000, 40), (2100, 300)], ids=str)
def test_partial_results_meet_over_several_levels(emulated_device, shape, monkeypatch):
    monkeypatch.setattr(emulated_device.accelerator.backend.gpu, "resident_threads", 100 * 256)
    values = numpy.random.default_rng(0).integers(-99, 99, shape).astype("float32")
    for _ in range(2):  # the first must leave the counters at zero
        check(lambda np: [(x.sum(0), x.argmax(0)) for x in [np.array(values)]])


def test_later_kernels_have_the_source_that_they_will_be_launched_with(
    emulated_device, monkeypatch
):
    backend, foreseen, built = emulated_device.accelerator.backend, [], []
    build = backend.gpu.function

    def watched(source, name):
        built.append(source)
        foreseen.append([generate(k, RESIDENT_THREADS).text for k in later_kernels()])
        return build(source, name)

    x = duarray.array(numpy.arange(3000.0).reshape(60, 50))
    monkeypatch.setattr(backend.gpu, "function", watched)
    x[1:] += x.sum(0) * x[:-1]
    x -= x.max(keepdims=True)
    x *= x.T[::-1].sum(1)
    duarray.synchronize()
    assert len(built) > 2 and foreseen == [built[place + 1 :] for place in range(len(built))]


def test_a_kernel_waits_for_a_prefetch():
    x = duarray.array(numpy.arange(24))
    duarray.prefetch(x)
    assert (x + 1).tolist() == list(range(1, 25))


@pytest.mark.parametrize("program", [*moving_views.PLANNED_ONCE, *moving_views.CHANGING])
def test_one_launch_takes_the_numbers_of_many_turns(program, monkeypatch):
    turns, latest, call = Counter(), {}, KernelLaunch.__call__

    def counting_new_numbers(launch, memories, scalars, numbers=()):
        turns[launch] += latest.get(launch) != numbers
        latest[launch] = numbers
        call(launch, memories, scalars, numbers)

    monkeypatch.setattr(KernelLaunch, "__call__", counting_new_numbers)
    check(lambda np: program(np, 67))
    assert max(turns.values()) >= 5


@pytest.mark.parametrize("seed", range(4))
def test_loops_whose_slices_shrink_grow_and_cross(seed):
    programs.check_program(*programs.generate_loops(random.Random(f"on the host {seed}")))


def test_a_reduction_takes_its_grid_from_each_launch():
    values = numpy.random.default_rng(0).integers(-99, 99, (9000, 12)).astype("float32")

    def program(np):
        x, seen = np.array(values), []
        for rows in range(9000, 0, -431):
            seen += [x[:rows].sum(axis).tolist() for axis in (0, 1, None)]
        return seen

    check(program)


@pytest.mark.parametrize("name", wide_products.FACTORS)
def test_a_product_overflows_where_numpys_does(name):
    wide_products.check_products(name, 600, "d", scans=False)


def test_a_long_product_that_was_recorded_for_the_host_goes_back_there():
    with duarray.profile() as p:
        assert reductions.fold(numpy.multiply, duarray.arange(9000.0))[0] == 0
    assert "a long product must go in order" in str(p)
