"""The CUDA backend's SciPy routines, with a host compiler for NVRTC and SciPy for `cupyx.scipy`.

That checks our kernels and the steps around CuPy's functions, but not those functions themselves.
"""

import importlib
import inspect

import numpy
import pytest

import duarray
from cuda_on_host.arrays import OnGpu, arrays_on_gpu
from cuda_on_host.backend import CudaOnHost, why_unavailable
from duarray._memory import devices
from duarray._settings import settings
from duarray.backend import DeclinedError
from scipy_calls import ON_THE_DEVICE

pytest.importorskip("cupy", reason="needs CuPy, which `make test` installs on Linux")
scipy = pytest.importorskip("scipy")

from duarray._scipy import special  # noqa: E402
from duarray_cupy import _routines  # noqa: E402
from duarray_cupy._routines import ROUTINES, cupyx_scipy, sparse  # noqa: E402
from duarray_numpy._sim import backend as sim  # noqa: E402
from random_filters import FAMILIES, check_family  # noqa: E402
from scipy_checks import check_special, compare  # noqa: E402

CUPYS = cupyx_scipy._function
ONLY_IN_CUDA = ("erfinv", "ndtri")


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    return CudaOnHost(devices.services(), tmp_path_factory.mktemp("kernels"))


def on_gpu(value):
    return value.view(OnGpu) if type(value) is numpy.ndarray else value


def by_scipy(path):
    module, _, name = path.rpartition(".")
    function = getattr(importlib.import_module(f"scipy.{module}"), name)

    def call(*args, **options):
        assert all(type(value) is not numpy.ndarray for value in options.values())
        if module != "linalg":  # which cannot be imported without cuBLAS
            inspect.signature(CUPYS(path)).bind(*args, **options)
        result = function(*args, **options)
        return tuple(map(on_gpu, result)) if type(result) is tuple else on_gpu(result)

    return call


@pytest.fixture
def through_cuda_routines(emulated, monkeypatch):
    """`sim` runs the kernels, and the CUDA backend the routines of SciPy's."""
    for name in ("filters", "neighbours", "packing", "regions", "sparse", "splines"):
        monkeypatch.setattr(getattr(_routines, name), "cupy", arrays_on_gpu)
    monkeypatch.setattr(cupyx_scipy, "_function", by_scipy)
    monkeypatch.setattr(settings, "fallback", "raise")
    own = sim.routine_for

    def routine_for(name):
        def call(*args, **options):
            given = [on_gpu(a) if getattr(a, "base", None) is not None else a for a in args]
            return ROUTINES[name](emulated.gpu, *given, **options)

        return call if name.startswith("scipy.") else own(name)

    monkeypatch.setattr(sim, "routine_for", routine_for)
    with duarray.device("sim"):
        yield


@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_a_call(name, through_cuda_routines):
    compare(ON_THE_DEVICE[name])


@pytest.mark.parametrize("family", FAMILIES)
def test_random_filters(family, through_cuda_routines, monkeypatch):
    monkeypatch.setattr(settings, "fallback", "allow")
    check_family(family, range(60))


@pytest.mark.parametrize("lower", [False, True])
def test_banded_solves_swap_rows_and_conjugate(lower, through_cuda_routines):
    def program(s, d):
        bands = d.bands[1:] + 0.3j * d.bands[:3] * [[0], [1], [1]]
        hermitian = s.linalg.solveh_banded(bands if lower else bands[::-1], d.sides, lower=lower)
        return hermitian, s.linalg.solve_banded((1 + lower, 2 - lower), d.bands[::-1], d.sides)

    compare(program)


def test_few_right_hand_sides_are_left_to_the_host():
    with pytest.raises(DeclinedError, match="right-hand sides"):
        sparse.solve_banded(None, (1, 1), numpy.ones((3, 9)), numpy.ones((9, 63)))


@pytest.mark.parametrize("op", [op for op in special.OPS if op.name not in ONLY_IN_CUDA], ids=str)
def test_a_special_functions_spelling(op, emulated, monkeypatch):
    place = devices.Accelerator(emulated, 0, emulated.devices()[0])
    monkeypatch.setattr(devices, "_devices", dict(devices._devices))
    monkeypatch.setattr(settings, "fallback", "raise")
    with duarray.device(devices._register(place.name, place)):
        check_special(op, "d")
        check_special(op, "f")
