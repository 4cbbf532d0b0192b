"""Device memory shared with other libraries: no copy, the right order, and long enough a life."""

import gc
import os
import weakref

import numpy
import pytest

import duarray as np
from conftest import running, why_no_gpu
from duarray._array.array import managed
from duarray._memory import anchors
from duarray.backend import DeviceArray
from oracle import check

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

STATEMENTS = """
x += 1
x[:] = x[::-1]
x[1:] = x[:-1] * 2
x[3] = -1
x[x > 20] = 0
x[[1, 5]] = 9
x[::-1].sort()
x[:] = numpy.ones(x.size)
np.put_along_axis(x, np.array([2]), 7, 0)
np.random.default_rng(0).shuffle(x)
np.cumsum(x, out=x)
x.fill(0)
with np.errstate(all="raise"): x *= 3
""".strip().splitlines()


class OnSim:
    """Real arrays over sim's own memory stand in for another library's."""

    array = staticmethod(numpy.array)

    def take(self, x):
        np.synchronize()
        lease = anchors.DeviceLease(x._buffer, x.device.accelerator)
        theirs = x._layout.over(lease.memory)
        weakref.finalize(theirs, lambda held: None, lease)
        return theirs

    def give(self, theirs):
        whole = theirs if theirs.base is None else theirs.base
        offset = theirs.ctypes.data - whole.ctypes.data
        memory = whole.view(numpy.uint8)[: offset + theirs.nbytes]
        array = DeviceArray(memory, theirs.dtype, theirs.shape, theirs.strides, offset)
        return managed(*anchors.borrow(np.device("sim"), array, writeable=True))


class ByDLPack:
    def __init__(self, name):
        self.module = pytest.importorskip(name)
        if name == "torch" and not self.module.cuda.is_available():
            pytest.skip("needs a CUDA build of PyTorch")

    def array(self, values):
        options = {"device": "cuda"} if self.module.__name__ == "torch" else {}
        return self.module.asarray(values, **options)

    def take(self, x):
        return self.module.from_dlpack(x)

    give = staticmethod(np.from_dlpack)


class Interface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class ByInterface(ByDLPack):
    def take(self, x):
        return self.array(x) if self.module.__name__ == "cupy" else self.module.as_tensor(x)

    def give(self, theirs):
        return np.asarray(Interface(theirs))


@pytest.fixture(params=["sim", "cupy dlpack", "cupy interface", "torch dlpack", "torch interface"])
def other(request):
    name, _, protocol = request.param.partition(" ")
    with running("cuda" if protocol else "sim"):
        yield {"": lambda name: OnSim(), "dlpack": ByDLPack, "interface": ByInterface}[protocol](
            name
        )


@pytest.fixture
def cupy():
    with running("cuda"):
        yield pytest.importorskip("cupy")


def after(statement, module, x):
    exec(statement, {"np": module, "numpy": numpy, "x": x})
    return x


@pytest.mark.parametrize("statement", STATEMENTS)
def test_our_writes_reach_the_other_side_at_once(statement, other):
    want = numpy.arange(40.0)
    after(statement, numpy, want[3:37])
    ours = np.arange(40.0)
    lent = other.take(ours)
    after(statement, np, ours[3:37])
    assert lent.tolist() == ours.tolist() == want.tolist()
    theirs = other.array(numpy.arange(40.0))
    after(statement, np, other.give(theirs[3:37]))
    assert theirs.tolist() == want.tolist()
    whole = np.arange(40.0)
    lent = other.take(whole)
    after(statement, np, whole)
    assert lent.tolist() == after(statement, numpy, numpy.arange(40.0)).tolist()


def test_their_writes_are_seen_by_later_statements_only(other):
    x = np.arange(100.0) * 2
    before = x + 1
    with np.profile() as p:
        theirs = other.take(x[10:])
    assert p.bytes_to_host == p.bytes_to_device == p.kernels == 0
    for turn in range(3):
        assert x[10] == 20 + turn
        earlier = x * 2
        theirs += 1
        assert (earlier[10], x.tolist()[10], before[10]) == (40 + 2 * turn, 21 + turn, 21)


def test_memory_lives_as_long_as_either_side(other):
    theirs, ours = other.take(np.full(1000, 3.0)), other.give(other.array(numpy.full(1000, 4.0)))
    gc.collect()
    rubbish = [np.zeros(1000) + 1 for _ in range(4)], [other.array(numpy.ones(1000)) for _ in "abc"]
    np.synchronize()
    assert (theirs.tolist(), ours.tolist(), rubbish[0][0][0]) == ([3] * 1000, [4] * 1000, 1)
    used = np.cuda.memory_info().used
    del theirs, ours
    assert np.cuda.memory_info().used == used - 8000


def test_shared_memory_is_never_evicted(other):
    x, before = np.ones(1000), np.cuda.memory_info().limit
    theirs = other.take(x)
    np.cuda.set_memory_limit(1)
    np.cuda.set_memory_limit(before)
    theirs += 1
    assert x[0] == 2


def test_overlapping_loans_behave_as_views_of_one_array(other):
    theirs, want = other.array(numpy.arange(50_000.0)), numpy.arange(50_000.0)
    low = other.give(theirs[:-9])
    high = other.give(theirs[9:])
    np.add(low, 1, out=high)
    numpy.add(want[:-9], 1, out=want[9:])
    assert theirs.tolist() == want.tolist()
    x = np.ones(100)
    assert np.shares_memory(other.give(other.take(x)), x)


def test_only_one_side_is_shared_at_a_time(other):
    x = np.ones(100)
    theirs = other.take(x)
    with pytest.raises(BufferError, match="asnumpy"):
        numpy.asarray(x)
    assert np.asnumpy(x).tolist() == theirs.tolist()
    del theirs
    if not isinstance(other, ByInterface):
        numpy.asarray(x)[0] = 5
        assert (x + 1)[0] == 6


def test_an_object_that_refuses_dlpack_is_left_to_numpy(host):
    class Column:
        def __dlpack_device__(self):
            raise TypeError("it has missing values")

        def __array__(self, dtype=None, copy=None):
            return numpy.arange(3)

    assert np.asarray(Column()).tolist() == [0, 1, 2]


def test_an_array_off_the_gpu_is_exported_on_the_host(host):
    x = np.arange(100.0) + 1
    numpy.from_dlpack(x)[0] = 7
    assert (x[0], x.__dlpack_device__()) == (7, (1, 0))
    assert not hasattr(x, "__cuda_array_interface__")


@pytest.mark.parametrize("copy", [None, True])
def test_from_dlpack_of_our_own_array(copy, device):
    def program(np):
        x = np.arange(100.0)
        y = np.from_dlpack(x[::2], copy=copy)
        x += 1
        return y

    check(program)


@pytest.mark.parametrize("dtype", "?bHiLefdFD")
def test_dtypes_and_strides_survive_both_ways(dtype, cupy):
    want = (numpy.arange(60) % 7).astype(dtype).reshape(6, 10)
    for view in ("x", "x.T", "x[1:, 1::3]", "x[::-1]", "x[:0]", "x[2, 3, ...]"):
        expected = eval(view, {"x": want}).tolist()
        assert cupy.from_dlpack(eval(view, {"x": np.array(want)})).tolist() == expected
        theirs = eval(view, {"x": cupy.asarray(want)})
        ours = np.asarray(theirs)
        assert (ours.tolist(), ours.dtype, ours.device) == (expected, want.dtype, "cuda:0")
        assert ours.__cuda_array_interface__["data"][0] == theirs.data.ptr or not theirs.size


def test_dlpacks_options(cupy):
    x = np.arange(100.0)
    assert numpy.from_dlpack(x, device="cpu").tolist() == x.tolist()
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    assert cupy.from_dlpack(np.broadcast_to(x, (2, 100))).tolist() == [x.tolist()] * 2
    on_host = numpy.asarray(x)
    with pytest.raises(BufferError, match="Delete the NumPy array"):
        cupy.from_dlpack(x)
    theirs = cupy.asarray(on_host)
    np.array(theirs)[:] = np.from_dlpack(theirs, copy=True)[:] = 0
    assert theirs.tolist() == on_host.tolist()


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_both_sides_wait_for_the_others_stream(protocol, cupy):
    theirs, ours = cupy.cuda.Stream(non_blocking=True), np.cuda.Stream()
    for turns in (1, 200):  # the first time compiles
        x = np.zeros(1 << 25)
        with ours:
            for _ in range(turns):
                x += 1
                np.cuda.Event().record()
        with theirs:
            lent = cupy.from_dlpack(x) if protocol == "dlpack" else cupy.asarray(x)
            y = lent + 0
            for _ in range(turns):
                y += 1
            back = np.from_dlpack(y) if protocol == "dlpack" else np.asarray(Interface(y))
        with ours:
            assert back.min() == back.max() == 2 * turns


def test_jax_in_both_directions():
    jax = pytest.importorskip("jax")
    if why_no_gpu() or jax.default_backend() != "gpu":
        pytest.skip("needs a GPU, and a CUDA build of JAX")
    x = np.arange(1 << 20, dtype=np.float32, device="cuda") * 2
    theirs = jax.numpy.from_dlpack(x)
    assert theirs.unsafe_buffer_pointer() == x.__cuda_array_interface__["data"][0]
    result = theirs + 1
    for ours in (np.from_dlpack(result), np.asarray(result)):
        assert ours.__cuda_array_interface__["data"] == (result.unsafe_buffer_pointer(), True)
        assert (ours == x + 1).all()
    read_only = np.broadcast_to(x[99::-1], 100)  # which leaves as a flagged copy
    assert jax.numpy.from_dlpack(read_only).tolist() == read_only.tolist()
