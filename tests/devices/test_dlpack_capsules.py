"""What a DLPack capsule says, read from its bytes: CuPy would undo its own mistakes."""

import ctypes
import struct

import numpy
import pytest

import duarray as np
from conftest import running
from duarray._devices import exchange, transfers

START = numpy.arange(60).reshape(6, 10)
VIEWS = ["x", "x.T", "x[::-1]", "x[1:, ::-3]", "x[::-2, ::-1].T", "x[0, ::-1]"]
IS_COPIED, CPU = 2, (1, 0)

address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def strides_in(capsule):
    is_versioned = "versioned" in repr(capsule)
    name, skipped = (b"dltensor_versioned", 32) if is_versioned else (b"dltensor", 0)
    tensor = ctypes.string_at(address_in(capsule, name) + skipped, 40)
    _, _, _, ndim, _, _, strides = struct.unpack("PiiiIPP", tensor)
    return (ctypes.c_int64 * (ndim * bool(strides))).from_address(strides)


def flags_in(capsule):
    return ctypes.c_uint64.from_address(address_in(capsule, b"dltensor_versioned") + 24).value


class AsCupyLends:
    """It divides strides as unsigned numbers, and knows of no copy that we have made."""

    def __init__(self, device, array, owner):
        memory, dtype, shape, strides, offset = array
        self._array = numpy.ndarray(shape, dtype, memory, offset, strides)

    def __dlpack__(self, stream, max_version):
        capsule = self._array.__dlpack__(max_version=max_version)
        strides = strides_in(capsule)
        for axis in range(len(strides)):
            strides[axis] = self._array.strides[axis] % 2**64 // self._array.itemsize
        return capsule


@pytest.fixture(params=["sim", "cuda"])
def gpu(request, monkeypatch):
    with running(request.param):
        if request.param == "sim":
            sim = np.Device("sim")
            monkeypatch.setattr(exchange, "_gpu_of", lambda array: array.device.accelerator)
            monkeypatch.setattr(transfers, "device", lambda index: sim)
            monkeypatch.setitem(vars(sim.accelerator.backend), "lend", AsCupyLends)
        yield


@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("dtype", "bfD")
def test_strides_are_numpys(gpu, dtype, version):
    for view in VIEWS:
        ours, real = (eval(view, {"x": module.array(START, dtype)}) for module in (np, numpy))
        capsule = ours.__dlpack__(max_version=version)
        given = list(strides_in(capsule)) or [10, 1]  # none means compact
        assert given == [stride // real.itemsize for stride in real.strides]


def test_only_copies_are_flagged(gpu):
    x = np.array(START)
    for array, options, flags in [
        (x, {}, 0),
        (x[::-1], {"copy": False}, 0),
        (x[::-1], {"copy": True}, IS_COPIED),
        (np.broadcast_to(x, (2, 6, 10)), {}, IS_COPIED),
        (x, {"dl_device": CPU}, IS_COPIED),
        (x, {"dl_device": CPU, "copy": True}, IS_COPIED),
        (x.to("cpu"), {"dl_device": (2, 0)}, IS_COPIED),
        (x.to("cpu"), {}, 0),
        (x.to("cpu"), {"copy": True}, IS_COPIED),
    ]:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
        assert flags_in(capsule) == flags, options


def test_a_copy_in_an_unversioned_capsule_is_left_whole(gpu):
    for options in ({"copy": True}, {"dl_device": CPU}):
        capsule = np.array(START).T.__dlpack__(**options)
        assert list(strides_in(capsule)) == [1, 10]


@pytest.mark.parametrize("view", VIEWS)
def test_numpy_takes_a_copy_on_the_host(gpu, view):
    x = np.array(START)
    theirs = numpy.from_dlpack(eval(view, {"x": x}), device="cpu")
    x += 1
    assert theirs.tolist() == eval(view, {"x": START}).tolist() and theirs.flags.writeable


def test_pytorch_takes_the_copies_that_we_flag():
    with running("cuda"):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA build of PyTorch")
        x = np.array(START)[::-1]
        x.flags.writeable = False
        assert torch.from_dlpack(x).tolist() == START[::-1].tolist()
