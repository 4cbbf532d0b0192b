"""cuSOLVER counts its workspace in 32 bits: batches are split, and what it refuses falls back."""

import ctypes
import math
import types

import numpy
import pytest

import duarray
from conftest import running
from duarray.backend import DeclinedError
from oracle import assert_same_values

pytest.importorskip("cupy", reason="needs CuPy, which `make test` installs on Linux")
from cupy_backends.cuda import libs

from duarray_cupy._routines import linalg

Names = types.SimpleNamespace


class OnGpu(numpy.ndarray):
    """What the routines use of CuPy's arrays."""

    data = property(lambda self: Names(ptr=self.ctypes.data))

    def get(self):
        return numpy.array(self)


def at(address, *shape, kind=ctypes.c_double):
    return numpy.ctypeslib.as_array((kind * math.prod(shape)).from_address(address)).reshape(shape)


def workspace_size(*args):
    if args[-1] > 50_000:  # the real one takes about 2 million
        raise RuntimeError("CUSOLVER_STATUS_INVALID_VALUE")
    return args[-1]


def syevj(handle, job, triangle, n, a, lda, w, space, size, status, settings, count):
    assert size == count
    columns = at(a, count, n, n)
    at(w, count, n)[:], columns.mT[:] = numpy.linalg.eigh(columns.mT)
    at(status, count, kind=ctypes.c_int32)[:] = 0


def gesvdj(handle, job, m, n, a, lda, s, u, ldu, v, ldv, space, size, status, settings, count):
    assert size == count
    left, values, right = numpy.linalg.svd(at(a, count, n, m).mT)
    at(u, count, m, m).mT[:], at(s, count, n)[:], at(v, count, n, n)[:] = left, values, right
    at(status, count, kind=ctypes.c_int32)[:] = 0


@pytest.fixture
def cusolver(monkeypatch):
    """NumPy behind cuSOLVER's signatures. A matrix that it is never given has a bad status."""
    library = Names(dsyevjBatched=syevj, dgesvdjBatched=gesvdj)
    for name in ("Syevj", "Gesvdj"):
        vars(library)[f"create{name}Info"] = vars(library)[f"destroy{name}Info"] = int
        vars(library)[f"d{name.lower()}Batched_bufferSize"] = workspace_size
    arrays = Names(
        ndarray=OnGpu,
        empty=lambda shape, dtype: numpy.ones(shape, dtype).view(OnGpu),
        zeros=lambda shape, dtype: numpy.ones(shape, dtype).view(OnGpu),
        cuda=Names(device=Names(get_cusolver_handle=int)),
    )
    monkeypatch.setitem(vars(libs), "cusolver", library)
    monkeypatch.setattr(linalg, "cupy", arrays)
    monkeypatch.setattr(linalg, "new_flag", lambda: numpy.zeros(()).view(OnGpu))
    monkeypatch.setattr(linalg, "packed", lambda gpu, a, dtype, **options: a.astype(dtype, "C"))
    return library


@pytest.mark.parametrize("batch", [(3,), (7, 10_000)])
def test_a_batch_is_solved_in_parts(cusolver, batch):
    a = numpy.random.default_rng(0).random((*batch, 3, 2))
    square = a[..., :2, :]
    got = *linalg.eigh(None, square.view(OnGpu), "L"), *linalg.svd(None, a.view(OnGpu), True, True)
    for ours, want in zip(got, (*numpy.linalg.eigh(square), *numpy.linalg.svd(a)), strict=True):
        assert_same_values(ours.get(), want)


def test_a_workspace_size_that_has_overflowed_is_declined(cusolver):
    cusolver.dsyevd_bufferSize = lambda *args: -2_107_000_000
    cusolver.dsyevd = lambda *args: pytest.fail("it would write beyond its workspace")
    with pytest.raises(DeclinedError, match="32 bits"):
        linalg.eigh(None, numpy.eye(40).view(OnGpu), "L")


def test_three_million_small_matrices_stay_on_a_gpu():
    with running("cuda"), duarray.profile() as profile:
        a = numpy.random.default_rng(0).random((3_000_000, 2, 2))
        values = duarray.asnumpy(duarray.linalg.eigh(duarray.array(a)).eigenvalues)
    assert not profile.fallbacks
    assert_same_values(values, numpy.linalg.eigvalsh(a), rtol=1e-13)


def test_a_very_tall_matrix_on_a_gpu():
    with running("cuda"):
        a = numpy.random.default_rng(0).random((10_000_000, 10))
        values = duarray.asnumpy(duarray.linalg.svd(duarray.array(a), full_matrices=False).S)
    assert_same_values(values, numpy.linalg.svdvals(a), rtol=1e-12)
