"""From CuPy 14.3 the constructors of cuFFT's plans warn, and a transform must not."""

import types
import warnings

import numpy
import pytest

from conftest import running
from duarray.backend import DeclinedError
from oracle import run_python

cupy = pytest.importorskip("cupy", reason="needs CuPy, which `make test` installs on Linux")
from duarray_cupy._routines import fft  # noqa: E402

Names = types.SimpleNamespace


class OldPlan(tuple):
    def __new__(cls, *args):
        return args


class NewPlan:
    def __init__(self, *args):
        warnings.warn("Direct instantiation is deprecated", DeprecationWarning, stacklevel=2)

    _create = staticmethod(OldPlan)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plan", [OldPlan, NewPlan], ids=["14.2", "14.3"])
def test_plans_are_made_alike_and_in_silence(monkeypatch, plan):
    monkeypatch.setitem(vars(cupy.cuda), "cufft", Names(Plan1d=plan, PlanNd=plan))
    monkeypatch.setattr(fft, "cupy", Names(fft=Names(config=Names(get_plan_cache=dict))))
    gpu = Names(stream=0)
    assert fft._plan(gpu, 0x6A, (8,), (8,), (5,), 3) == (8, 0x6A, 3)
    made = fft._plan(gpu, 0x6A, (4, 8), (4, 8), (4, 5), 3)
    assert made == ((4, 8), (4, 8), 1, 32, (4, 5), 1, 20, 0x6A, 3, "C", 2, 5)


def test_a_status_that_cupy_cannot_name_is_declined(monkeypatch):
    monkeypatch.setattr(fft, "_plan", lambda *args: {}[17])
    with pytest.raises(DeclinedError, match="status 17"):
        fft._transform(None, numpy.ones(8), (8,), (5,), "D", -1)


def test_transforms_on_a_gpu_with_warnings_as_errors():
    code = """
        import duarray as np
        x = np.ones((512, 512), device="cuda")
        print(np.fft.fft(x)[0, 0].real, np.fft.rfft2(x)[0, 0].real)
    """
    with running("cuda"):
        done = run_python(code, PYTHONWARNINGS="error", DUARRAY_FALLBACK="raise")
    assert done.stdout == "512.0 262144.0\n"
