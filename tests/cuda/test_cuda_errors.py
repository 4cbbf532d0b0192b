"""CUDA's errors become the protocol's. The real backend runs here on stand-ins for the card."""

import contextlib
import os
import types

import numpy
import pytest

import crowded_card
import duarray
from conftest import why_no_gpu
from duarray._memory.devices import services
from duarray.backend import DeclinedError, DeviceLostError
from oracle import forget_plans, run_python

cupy = pytest.importorskip("cupy", reason="needs CuPy, which `make test` installs on Linux")
from cuda.pathfinder import DynamicLibNotFoundError  # noqa: E402

from duarray_cupy import _backend, _compiler, _driver, _gpu, _launch  # noqa: E402
from duarray_cupy._routines import handwritten, matmul  # noqa: E402
from duarray_cupy._routines.table import ROUTINES  # noqa: E402

runtime = cupy.cuda.runtime
Names = types.SimpleNamespace

CARD = {
    "name": b"stand-in",
    "totalGlobalMem": 8 << 30,
    "multiProcessorCount": 20,
    "maxThreadsPerMultiProcessor": 1024,
    "warpSize": 32,
    "major": 8,
    "minor": 6,
}
JOB = handwritten.Job("count", "sum_rows", ("double",))


class DriverError(cupy.cuda.driver.CUDADriverError):
    """CuPy's own constructor asks the driver for the words."""

    __init__ = RuntimeError.__init__


NO_MEMORY = DriverError("CUDA_ERROR_OUT_OF_MEMORY: out of memory")
# The classes of the libraries' errors cannot be imported without the libraries.
OUTCOMES = [
    (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"), MemoryError),
    (RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED"), MemoryError),
    (RuntimeError("CUSOLVER_STATUS_INTERNAL_ERROR"), MemoryError),
    (RuntimeError("CUFFT_ALLOC_FAILED"), MemoryError),
    (RuntimeError("radix_sort: failed on 2nd step: cudaErrorMemoryAllocation"), MemoryError),
    (runtime.CUDARuntimeError(2), MemoryError),
    (NO_MEMORY, MemoryError),
    (RuntimeError("CUSOLVER_STATUS_INVALID_VALUE"), DeclinedError),
    (RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED"), DeclinedError),
    (RuntimeError("CUFFT_INVALID_SIZE"), DeclinedError),
    (DriverError("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: too many resources"), DeclinedError),
    (DynamicLibNotFoundError("libcublas.so.12"), DeclinedError),
    (RuntimeError("a bug of ours"), RuntimeError),
]


def raising(error):
    def fail(*args):
        raise error.with_traceback(None)

    return fail


@pytest.fixture
def warned():
    return []


@pytest.fixture
def cuda(monkeypatch, tmp_path, warned):
    """A backend of its own, which reaches no card even where there is one."""
    calls = dict.fromkeys(["getDevice", "setDevice", "free", "deviceSynchronize"], lambda *a: 0)
    card = Names(
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda index: CARD,
        CUDARuntimeError=runtime.CUDARuntimeError,
        **calls,
    )
    for module in (_backend, _gpu):
        monkeypatch.setattr(module, "runtime", card)
    monkeypatch.setattr(_driver, "launch_entry", lambda: 0)
    monkeypatch.setattr(cupy.cuda, "alloc", bytearray)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    quiet = services()._replace(
        threads=1, warn=warned.append, lose=lambda backend, cause: DeviceLostError(cause)
    )
    backend = _backend.CupyBackend(quiet)
    backend._gpus[0].queue.stream = contextlib.nullcontext()
    return backend


@pytest.fixture(scope="module")
def product():
    """The kernel of a product of matrices that lies on the tape."""
    backend, kernels = duarray.Device("sim").accelerator.backend, []
    a, prepare = duarray.array(numpy.ones((23, 23)), device="sim"), backend.prepare
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(backend), "prepare", lambda *a: (kernels.append(a[1]), prepare(*a))[1])
        forget_plans()
        duarray.asnumpy(a @ a)
    return next(kernel for kernel in kernels if kernel.matrix_factors)


def in_a_routine(cuda, monkeypatch, fail, product):
    monkeypatch.setitem(ROUTINES, "any", fail)
    cuda.call(0, "any", [], {})


def in_a_planned_product(cuda, monkeypatch, fail, product):
    monkeypatch.setattr(matmul, "_blas_call", lambda *args: fail)
    cuda.prepare(0, product)([Names(ptr=0)] * 3, [])


def in_a_launch(cuda, monkeypatch, fail, product):
    _launch.KernelLaunch.recover(Names(_gpu=cuda._gpus[0], send=fail), 2)


@pytest.mark.parametrize("where", [in_a_routine, in_a_planned_product, in_a_launch])
@pytest.mark.parametrize(("error", "outcome"), OUTCOMES, ids=str)
def test_what_an_error_becomes(cuda, monkeypatch, product, where, error, outcome):
    with pytest.raises(outcome) as caught:
        where(cuda, monkeypatch, raising(error), product)
    assert caught.type is outcome and str(error) in str(caught.value)


@pytest.mark.parametrize("where", [in_a_routine, in_a_planned_product, in_a_launch])
def test_a_dead_context_is_not_taken_for_a_full_card(cuda, monkeypatch, product, where):
    _gpu.runtime.deviceSynchronize = raising(runtime.CUDARuntimeError(700))
    with pytest.raises(DeviceLostError, match="cudaErrorIllegalAddress"):
        where(cuda, monkeypatch, raising(RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED")), product)


def test_a_kernel_with_no_room_to_load_is_not_given_up(cuda, monkeypatch, product, warned):
    monkeypatch.setattr(matmul, "prepare", lambda *args: None)
    monkeypatch.setattr(_compiler, "build", lambda *args: b"")
    monkeypatch.setattr(_gpu, "Function", raising(NO_MEMORY))
    with pytest.raises(MemoryError):
        cuda.prepare(0, product)
    monkeypatch.setattr(_gpu, "Function", lambda *args: Names(handle=1))
    monkeypatch.setattr(_gpu.Gpu, "workspace", Names(ptr=0))
    assert cuda.prepare(0, product) and not warned


def test_a_handwritten_kernel_that_does_not_compile_warns_once(cuda, monkeypatch, warned):
    broken = JOB._replace(definitions="#error not for this card")
    monkeypatch.setitem(ROUTINES, "any", lambda gpu: broken.launch(gpu, 1))
    for _ in range(3):
        with pytest.raises(DeclinedError, match="failed to compile"):
            cuda.call(0, "any", [], {})
    assert len(warned) == 1 and "not for this card" in warned[0]


def test_one_of_cupys_kernels_that_does_not_compile(cuda, monkeypatch, warned):
    error = cupy.cuda.compiler.CompileException("no such header", "", "kernel.cu", ())
    with pytest.raises(DeclinedError):
        in_a_routine(cuda, monkeypatch, raising(error), None)
    assert "no such header" in warned[0]


@pytest.mark.parametrize("name", [name for name in ROUTINES if "Kernel" in name])
def test_a_users_kernel_keeps_its_errors_but_is_given_room(cuda, monkeypatch, name):
    refusal = DriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
    typo = cupy.cuda.compiler.CompileException("a typo", "", "kernel.cu", ())
    for error, outcome in [(refusal, DriverError), (typo, type(typo)), (NO_MEMORY, MemoryError)]:
        monkeypatch.setitem(ROUTINES, name, raising(error))
        with pytest.raises(outcome):
            cuda.call(0, name, [], {})


def test_the_first_use_of_each_library_while_the_pool_holds_the_card():
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("takes the whole card, so it needs a run without -n")
    code = """
        import cupy, numpy, duarray as np

        def fill_pool():
            held, size = [], 1 << 30
            while size >= 1 << 20:
                try:
                    held.append(cupy.cuda.alloc(size))
                except MemoryError:
                    size //= 2

        real = numpy.eye(512) * 3 + 1 / 512
        a = np.array(real, device="cuda")
        for name in ("matmul", "linalg.solve", "fft.fft", "cumsum", "tanh"):
            count = 1 + (name in ("matmul", "linalg.solve"))
            fill_pool()
            with np.profile() as profile:
                got = np.asnumpy(eval(f"np.{name}")(*[a] * count))
            assert numpy.allclose(got, eval(f"numpy.{name}")(*[real] * count)), name
            assert not profile.fallbacks, profile
    """
    run_python(code)


def test_the_plug_in_for_a_crowded_card_leaves_what_it_is_asked_to():
    total, sizes = 80_123_456_789, []
    cuda = Names(runtime=Names(memGetInfo=lambda: (total - sum(sizes), total)), Memory=sizes.append)
    crowded_card.take(cuda, 2 * 10**9)
    assert 2e9 <= total - sum(sizes) < 2.01e9
