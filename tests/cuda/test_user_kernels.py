"""Kernels written for CuPy run unchanged, in order with deferred work and with coherent copies."""

import io
import pickle

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import duarray as np
from conftest import running, why_no_gpu
from duarray._memory import faults
from duarray._user_kernels import launching
from duarray.backend import BackendUnavailableError
from oracle import run_python

REAL = numpy.arange(48, dtype=numpy.float32)
AXPY = """
extern "C" __global__ void axpy(float a, const float* x, float* y, long long n) {
    const long long step = (long long)gridDim.x * blockDim.x;
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step) y[i] += a * x[i];
}
"""
axpy = np.RawKernel(AXPY, "axpy")
squared_diff = np.ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)", "squared_diff")
l2norm = np.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "l2norm")


def run_axpy(x, y, **options):
    axpy((2,), (8,), (numpy.float32(2), x, y, y.size), **options)


@pytest.fixture
def gpu():
    with running("cuda"):
        yield


@pytest.fixture(params=["stand-in", "cuda", "auto-cuda"])
def launcher(request, monkeypatch):
    """A GPU, or sim with NumPy in the place of two kernels: enough to test what is copied when."""
    if request.param != "stand-in":
        with running(request.param):
            yield
        return
    from duarray_numpy._sim.routines import ROUTINES

    def writeable(array):
        array.flags.writeable = True
        return array

    def raw(kernel, watched, a, x, y, n, **options):
        writeable(y)[:n] += a * x[:n]
        return ()

    def elementwise(kernel, watched, x, y, z=None):
        if z is None:
            return ((x - y) ** 2,)
        writeable(z)[...] = (x - y) ** 2
        return ()

    monkeypatch.setitem(ROUTINES, "RawKernel", raw)
    monkeypatch.setitem(ROUTINES, "ElementwiseKernel", elementwise)
    monkeypatch.setattr(launching, "gpu_for", lambda name, device: np.Device("sim").accelerator)
    with running("auto-sim"):
        yield


def test_a_kernel_follows_pending_writes_and_reads(launcher):
    x, y = np.array(REAL) + 1, np.array(REAL) * 3
    earlier = y + 0.5
    run_axpy(x, y)
    later = y - 1
    x[...] = 0
    assert_array_equal(np.asnumpy(earlier), REAL * 3 + 0.5)
    assert_array_equal(np.asnumpy(later), REAL * 3 + 2 * (REAL + 1) - 1)


@pytest.mark.parametrize("size", [1, 4, 48])
def test_a_write_outdates_the_host_copy(launcher, size):
    y = np.array(REAL[:size] + 1)
    for turn in (1, 2):
        run_axpy(np.ones(size, "f4"), y)
        assert y.tolist() == (REAL[:size] + 1 + 2 * turn).tolist()


@pytest.mark.parametrize("size", [4, 48])
def test_views_of_the_output_see_the_write(launcher, size):
    y = np.array(REAL[:size])
    tail = y[1:]
    run_axpy(np.ones(size - 1, "f4"), tail)
    assert y.tolist() == [0, *(REAL[1:size] + 2)]
    assert squared_diff(np.ones(size // 2, "f4"), numpy.float32(4), y[::-2]).base is y
    assert tail.tolist()[:3] == [9, 4, 9]


@pytest.mark.parametrize("size", [4, 48])
@pytest.mark.parametrize("how", ["lent", "borrowed", "real"])
def test_memory_that_numpy_shares_is_written_before_the_call_returns(launcher, size, how):
    with np.device("auto"):
        if how == "lent":
            y = np.array(REAL[:size])
            real = numpy.asarray(y)
        else:
            real = REAL[:size].copy()
            y = np.asarray(real) if how == "borrowed" else real
    run_axpy(y, y)
    assert_array_equal(real, 3 * REAL[:size])
    real[:] = 1
    assert squared_diff(y, numpy.float32(3), y) is y
    assert_array_equal(real, 4)


def test_an_elementwise_kernel_leaves_its_inputs_valid_on_both_sides(launcher):
    with np.device("auto"):
        x = np.array(REAL)
    z = squared_diff(x, numpy.float32(1))
    assert (type(z), z.device) == (np.duarray, "auto")
    assert (x.sync_state, z.sync_state) == (np.SyncState.SYNCED, np.SyncState.DEVICE)
    assert_array_equal(np.asnumpy(z), (REAL - 1) ** 2)


def test_read_only_arrays_are_read_and_never_written(launcher):
    frozen = np.array(REAL)
    frozen.flags.writeable = False
    y = np.zeros(48, "f4")
    run_axpy(frozen, y)
    assert_array_equal(np.asnumpy(y), 2 * REAL)
    with pytest.raises(ValueError, match="read-only"):
        squared_diff(y, y, frozen)


def test_empty_arrays(launcher):
    z = squared_diff(np.zeros((0, 3), "f4"), np.ones(3, "f4"))
    assert (z.shape, z.dtype, (z + 1).tolist()) == ((0, 3), "f4", [])


def test_arrays_that_no_kernel_can_read_are_refused(launcher):
    with pytest.raises(TypeError, match="dtype object"):
        squared_diff(np.array([None, 1]), 1)
    with pytest.raises(ValueError, match="unaligned"):
        squared_diff(numpy.zeros(4, "u1,f4")["f1"], 1)


def test_kernels_on_streams_wait_for_each_other(launcher):
    x, y = np.array(REAL), np.zeros(48, "f4")
    one, other = np.cuda.Stream(), np.cuda.Stream()
    with one:
        x += 1
    run_axpy(x, y, stream=other)
    with one:
        run_axpy(x, y)
    assert_array_equal(np.asnumpy(y), 4 * (REAL + 1))


def test_the_profile_names_the_kernel(launcher):
    x = np.array(REAL)
    with np.profile() as p:
        squared_diff(x, x)
    assert p.kernels == 1 and "squared_diff on " in str(p)


def test_a_late_error_could_name_the_kernel_and_its_line(launcher):
    squared_diff(np.array(REAL), numpy.float32(1))
    name, (file, _) = faults.unchecked_kernels[-1]
    assert (name, file) == ("squared_diff", __file__)


def test_a_kernel_evicts_other_arrays_and_says_when_it_cannot_fit(launcher):
    place = launching.gpu_for("any", np.Device("auto"))
    real = numpy.arange(1 << 16, dtype="f4")
    np.cuda.set_memory_limit(int(3.5 * real.nbytes), place.name)
    try:
        arrays = [np.array(real) for _ in range(5)]
        for y in arrays:
            run_axpy(y, y)
        with pytest.raises(MemoryError, match="axpy cannot run"):
            run_axpy(*[np.array(numpy.tile(real, 2)) for _ in range(2)])
        assert all(numpy.array_equal(np.asnumpy(y), 3 * real) for y in arrays)
    finally:
        np.cuda.set_memory_limit(None, place.name)


def test_placeholders_broadcasting_and_strides(gpu):
    a, b = numpy.arange(12).reshape(3, 4), numpy.arange(3)
    z = squared_diff(np.array(a).T[::-1], np.array(b))
    assert (z.dtype, z.device) == (a.dtype, "cuda:0")
    assert_array_equal(np.asnumpy(z + 1), (a.T[::-1] - b) ** 2 + 1)
    assert squared_diff(np.array(REAL), 5).dtype == "f4"
    with pytest.raises(TypeError):
        squared_diff(np.array(a), np.array(REAL[:4]))


def test_raw_arguments_preambles_size_and_several_outputs(gpu):
    kernel = np.ElementwiseKernel(
        "raw T x",
        "T reversed, int32 place",
        "reversed = twice(x[_ind.size() - i - 1]); place = i + first",
        "flip",
        preamble="template <class T> __device__ T twice(T v) { return v + v; }",
        loop_prep="const int first = 10",
    )
    flipped, place = kernel(np.array(REAL), size=48, block_size=32)
    assert_array_equal(np.asnumpy(flipped), 2 * REAL[::-1])
    assert place.tolist() == list(range(10, 58))
    tally = np.ElementwiseKernel("int64 k", "raw int32 n", "atomicAdd(&n[k], 1)", no_return=True)
    counts = np.zeros(3, "i4")
    assert tally(np.arange(48) % 3, counts) is None
    assert counts.tolist() == [16, 16, 16]


def test_reductions(gpu):
    real = REAL.reshape(6, 8)
    x, out = np.array(real), np.zeros((2, 6), "f4")
    assert_allclose(np.asnumpy(l2norm(x + 1, axis=1)), numpy.linalg.norm(real + 1, axis=1), 1e-6)
    assert l2norm(x, axis=0, keepdims=True).shape == (1, 8)
    assert float(l2norm(x)) == pytest.approx(numpy.linalg.norm(real))
    l2norm(x, axis=1, out=out[1])
    assert_allclose(np.asnumpy(out), [numpy.zeros(6), numpy.linalg.norm(real, axis=1)], 1e-6)


def test_shared_memory_structs_and_attributes(gpu):
    source = """
    struct Line { float slope; int shift; };
    extern "C" __global__ void mirror(float* x, Line line, const Line* more) {
        extern __shared__ float held[];
        held[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = line.slope * held[blockDim.x - 1 - threadIdx.x] + more[1].shift + ADDED;
    }"""
    kernel, x = np.RawKernel(source, "mirror", ("-DADDED=1",)), np.array(REAL)
    lines = np.array([(2, 0), (0, 5)], "f4,i4")
    kernel.compile(io.StringIO())
    kernel.max_dynamic_shared_size_bytes = 50_000
    kernel((1,), (48,), (x, lines[:1], lines), shared_mem=50_000)
    assert_array_equal(np.asnumpy(x), 2 * REAL[::-1] + 6)
    assert kernel.num_regs == kernel.attributes["num_regs"] > 0
    assert pickle.loads(pickle.dumps(kernel)).max_dynamic_shared_size_bytes == 50_000


@pytest.mark.parametrize(
    ("grid", "block", "shared", "limit"),
    [
        ((1,), (2048,), 0, "1024"),
        ((1,), (64, 64), 0, "1024"),
        ((1,), (1, 1, 65), 0, "64"),
        ((1, 70_000), (1,), 0, "65535"),
        ((2**32 + 1,), (1,), 0, "2147483647"),
        ((0,), (1,), 0, "1 to"),
        ((1,), (1,), 1 << 20, "49152"),
    ],
)
def test_a_bad_launch_is_refused_with_the_limit(gpu, grid, block, shared, limit):
    x = np.array(REAL)
    with pytest.raises(ValueError, match=f"axpy cannot be launched.*allows.*{limit}"):
        axpy(grid, block, (numpy.float32(1), x, x, 0), shared_mem=shared)
    assert_array_equal(np.asnumpy(x + 1), REAL + 1)


def test_a_launch_with_too_few_arguments_is_refused(gpu):
    import cupy

    if cupy.cuda.runtime.driverGetVersion() < 12040:
        pytest.skip("the driver cannot describe a kernel's parameters")
    idle = np.RawKernel('extern "C" __global__ void idle(int a, int b) {}', "idle")
    idle((1,), (1,), (1, 2))
    assert idle._built[0].parameters == 2  # or the launch below would reach the driver
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        idle((1,), (1,), (1,))


def test_errors_in_the_source_show_the_line_and_spoil_nothing(gpu):
    x = np.array(REAL)
    with pytest.raises(Exception, match=r"y\[i\] \+= b \* x\[i\]"):
        np.RawKernel(AXPY.replace("a * x", "b * x"), "axpy")((1,), (1,), ())
    with pytest.raises(Exception, match=r"z = missing \+ x"):
        np.ElementwiseKernel("T x", "T z", "z = missing + x")(x, x)
    with pytest.raises(ValueError, match=r'extern "C" __global__ void other'):
        np.RawKernel(AXPY, "other").compile()
    with pytest.raises(ValueError, match="1024"):
        squared_diff(x, x, block_size=4096)
    with pytest.raises(ValueError, match="operands are on sim:0"):
        squared_diff(x.to("sim"), 1)
    assert_array_equal(np.asnumpy(x + 1), REAL + 1)


def test_binaries_are_cached_under_cupy_cache_dir(gpu, tmp_path):
    program = f"""
        import numpy, duarray as np
        with np.profile() as p:
            np.ElementwiseKernel("T x", "T y", "y = x", "axpy")(numpy.ones(3))
            np.RawKernel({AXPY!r}, "axpy").compile()
        print(p.compiles, p.cache_hits)
    """
    counts = [run_python(program, CUPY_CACHE_DIR=str(tmp_path)).stdout.split() for _ in range(2)]
    assert counts == [["2", "0"], ["0", "2"]]
    assert [path.name for path in tmp_path.iterdir() if "axpy" in path.name] == []


@pytest.mark.parametrize("name", ["", "a b", "../a", "f(){};void g", "a\n", "1st", "é"])
def test_a_name_is_only_an_identifier(name):
    for define in (
        lambda: np.RawKernel(AXPY, name),
        lambda: np.ElementwiseKernel("T x", "T y", "y = x", name),
        lambda: np.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", name),
        lambda: np.fuse(kernel_name=name),
    ):
        with pytest.raises(ValueError, match="Invalid kernel name"):
            define()


def test_mistaken_calls_are_refused_before_any_device_is_needed():
    with pytest.raises(TypeError, match="takes 2, or 3"):
        squared_diff(1)
    with pytest.raises(TypeError, match="grid is a tuple"):
        axpy(1, (1,), ())
    with pytest.raises(ValueError, match="block is a tuple"):
        axpy((1,), (1, 1, 1, 1), ())


def test_without_a_gpu_the_call_says_so():
    if not why_no_gpu():
        pytest.skip("there is a GPU")
    x = np.array(REAL)
    for call in (lambda: squared_diff(x, x), lambda: l2norm(x), lambda: run_axpy(x, x)):
        with pytest.raises(BackendUnavailableError, match="is CUDA source, so it needs a GPU"):
            call()


@pytest.mark.parametrize(
    ("decorator", "name"), [(np.fuse, "gap"), (np.fuse(), "gap"), (np.fuse(kernel_name="k"), "k")]
)
def test_fuse_gives_one_named_kernel(backend, decorator, name):
    @decorator
    def gap(x, y):
        difference = x - y
        return np.sum(difference * difference, axis=1)

    real = numpy.tile(REAL, 100).reshape(-1, 12)  # enough for the host to plan it
    x = np.array(real)
    with np.profile() as p:
        z = gap(x, 2)
    assert_array_equal(np.asnumpy(z), ((real - 2) ** 2).sum(axis=1))
    assert p.kernels == 1 and f"  {name} on " in str(p)
