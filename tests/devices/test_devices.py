"""Named devices follow PyTorch's rules, and their memory can be measured and bounded."""

import threading

import numpy
import pytest

import duarray as np
from conftest import why_no_gpu
from oracle import run_python

VALUES = numpy.arange(24.0).reshape(2, 3, 4)
CREATIONS = """
zeros(3)|ones(20)|empty(3)|full(3, 2)|arange(5)|linspace(0, 1, 20)|eye(3)|array([1, 2])
asarray([1, 2])|asanyarray(VALUES)|zeros_like(VALUES)|full_like(VALUES, 2)|from_dlpack(VALUES)
fft.fftfreq(8)|zeros(0)|identity(2)|logspace(0, 1, 3)|tri(3)|fromiter(range(3), int)
""".strip()
VIEWS = ["x", "x.T", "x[1]", "x[:, ::2]", "x[::-1]", "x[..., :0]", "x[1, 2, 3, ...]", "x[:, None]"]


@pytest.fixture(params=["sim", "cuda"])
def pair(request):
    if request.param == "cuda" and np.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    return f"{request.param}:0", f"{request.param}:1"


@pytest.mark.parametrize("call", CREATIONS.replace("\n", "|").split("|"))
def test_creation_goes_to_the_named_or_the_current_device(call, device):
    with np.device("cpu"):
        named = eval(f"np.{call[:-1]}, device=device)")
        assert eval(f"np.{call}").device == "cpu"
    assert named.device == eval(f"np.{call}").device == f"{device}:0"


def test_the_current_device_nests_and_belongs_to_one_thread(pair):
    seen, usual = [], np.ones(2).device
    with np.device(pair[0]):
        with pytest.raises(KeyError), np.device(pair[1]):
            assert np.ones(2).device == pair[1]
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(np.ones(2).device))
        thread.start()
        thread.join()
        assert np.ones(2).device == pair[0]
    assert [np.ones(2).device] == seen == [usual]


def test_a_result_lands_on_its_operands_device(pair):
    x = np.array(VALUES[0], device=pair[1])
    with np.device(pair[0]):
        results = [x + 1, x @ x.T, x.sum(0), np.sort(x), np.zeros_like(x), np.roll(x, 1), x[x > 3]]
        results += [x + VALUES[0], np.concatenate([x, x]), x.cumsum(), np.linalg.pinv(x)]
    assert [result.device for result in results] == [pair[1]] * len(results)


@pytest.mark.parametrize(
    "mix", ["a + b", "a @ b.T", "np.where(a > 0, a, b)", "np.stack([a, b])", "np.add(a, a, out=b)"]
)
def test_mixing_devices_names_both_and_the_remedy(mix, pair):
    names = {"np": np, "a": np.ones((3, 4), device=pair[0]), "b": np.ones((3, 4), device=pair[1])}
    with pytest.raises(RuntimeError, match=r"\.to\(") as caught:
        eval(mix, names)
    assert all(name in str(caught.value) for name in pair)


def test_copies_cross_devices(pair):
    source = np.array(VALUES, device=pair[0]) + 1
    assigned, copied = np.zeros_like(source, device=pair[1]), np.zeros_like(source, device=pair[1])
    assigned[...] = source
    np.copyto(copied, source)
    moved = source.to(pair[1])
    source += 1
    for result in (assigned, copied, moved):
        assert result.device == pair[1]
        assert result.tolist() == (VALUES + 1).tolist()
    assert source.tolist() == (VALUES + 2).tolist()


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_to_moves_only_the_views_bytes(view, non_blocking, device):
    want = eval(view, {"x": VALUES}).copy("K")
    for source, target in (("cpu", device), (device, "cpu")):
        x = eval(view, {"x": np.array(VALUES, device=source) + 0})
        with np.profile() as p:
            moved = x.to(target, non_blocking=non_blocking)
        assert p.bytes_to_device + p.bytes_to_host == want.nbytes
        assert (moved.device, moved.tolist()) == (np.device(target), want.tolist())
        assert moved.strides == want.strides or not want.size


def test_pytorchs_spellings(device):
    x = np.arange(10.0)
    assert x.to(device) is x.to(x.device, float) is x
    assert (x.cpu().device, x.to(np.int8).dtype) == ("cpu", np.int8)
    like = np.ones(2, np.float32, device="cpu")
    assert (x.to(like).device, x.to(like).dtype) == ("cpu", np.float32)
    with pytest.raises(ValueError, match="not a CUDA device"):
        x.cuda("sim")
    with pytest.raises(ValueError, match="not understood"):
        x.to("gpu")


def test_questions_about_gpus():
    assert np.cuda.is_available() == (np.cuda.device_count() > 0) == (why_no_gpu() is None)
    if why_no_gpu():
        for ask in (np.cuda.current_device, np.cuda.get_device_properties, np.ones(2).cuda):
            with pytest.raises(np.backend.BackendUnavailableError, match="driver"):
                ask()
        return
    found = np.cuda.get_device_properties(0)
    assert (found.warp_size, found.compute_capability) == (32, (found.major, found.minor))
    assert found.name and found.total_memory > 1 << 28 and found.multi_processor_count > 1
    assert np.ones(2).cuda().device == f"cuda:{np.cuda.current_device()}"


def test_importing_the_cuda_module_starts_nothing():
    code = """
        import sys, duarray.cuda
        duarray.cuda.empty_cache()
        print("cupy" in sys.modules, *[name for name in dir(duarray.cuda) if name[0] != "_"])
    """
    assert run_python(code).stdout.split() == ["False", *np.cuda.__all__]


@pytest.fixture
def limited(device):
    before = np.cuda.memory_info().limit
    np.cuda.set_memory_limit(1)  # sends other tests' arrays away
    np.cuda.set_memory_limit("1MiB")
    yield
    np.cuda.set_memory_limit(before)


def test_memory_is_counted_and_given_back(device):
    np.cuda.empty_cache()
    before = np.cuda.memory_info()
    x = np.ones(1 << 22)
    during = np.cuda.memory_info()
    assert during.used - before.used == x.nbytes and during.free < during.total
    del x
    assert np.cuda.memory_info().used == before.used
    cached = np.cuda.memory_info().cached
    np.cuda.empty_cache()
    assert cached - np.cuda.memory_info().cached >= (1 << 25) * (device == "cuda")


def test_lowering_the_limit_evicts(limited):
    arrays = [np.full(1 << 15, float(n)) for n in range(3)]
    assert np.cuda.memory_info().used == 3 << 18
    np.cuda.set_memory_limit(300_000)
    assert np.cuda.memory_info().used == 1 << 18
    assert [array.sum() for array in arrays] == [0, 1 << 15, 2 << 15]


@pytest.mark.parametrize("limit", [0, -1, "lots", "150%", True, [1]])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises((ValueError, TypeError), match="memory limit"):
        np.cuda.set_memory_limit(limit, "sim")


def test_a_librarys_workspace_counts_against_the_limit(limited, monkeypatch):
    monkeypatch.setattr("duarray._settings.settings.fallback", "allow")
    keys = numpy.random.default_rng(0).integers(0, 1 << 40, 20_000)
    bystander = np.ones(90_000)
    assert bystander.sync_state is np.SyncState.DEVICE
    with np.profile() as fitting:
        assert np.sort(np.array(keys)).tolist() == sorted(keys)
    assert bystander.sync_state is np.SyncState.HOST and not fitting.fallbacks
    many = numpy.tile(keys, 3)
    with np.profile() as too_large:
        assert np.sort(np.array(many)).tolist() == sorted(many)
    assert sum(too_large.fallbacks.values()) == 1


def test_a_users_allocator_serves_kernels_and_libraries():
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    import cupy

    pool = cupy.cuda.MemoryPool()
    np.cuda.set_allocator(pool.malloc)
    try:
        x = np.ones((256, 256), device="cuda")
        product = x @ x
        assert product[0, 0] == 256 and pool.used_bytes() >= 2 * x.nbytes
    finally:
        np.cuda.set_allocator(None)
    del x, product
    kept = np.ones(1000, device="cuda") + 1
    assert kept[0] == 2 and pool.used_bytes() == 0
