"""A device that fails for good. Each case has a process of its own, and only pretends to fault."""

import textwrap

import pytest

from conftest import why_no_gpu
from oracle import run_python

BREAK = {
    "sim": """
        def break_device():
            backend = np.device("sim").accelerator.backend
            def fail(*args):
                raise backend.services.lose(backend, "an illegal memory access")
            type(backend.default_queue(0)).submit = fail
    """,
    "cuda": """
        def break_device():
            from cupy.cuda import driver, runtime
            def fail(*args):
                raise runtime.CUDARuntimeError(700)
            runtime.deviceSynchronize = runtime.memcpy = driver.launchKernel = fail
            global refuse
            import ctypes
            refuse = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 700)
            gpu = np.device("cuda").accelerator.backend._gpus[0]
            gpu.launch_entry = ctypes.cast(refuse, ctypes.c_void_p).value
    """,
}
PRELUDE = """
    import warnings, duarray as np
    from duarray._memory import faults
    from duarray.backend import DeviceLostError
    def error_of(action):
        try:
            action()
        except DeviceLostError as error:
            return str(error)
        raise AssertionError("nothing was raised")
"""


@pytest.fixture(params=list(BREAK))
def run(request):
    if request.param == "cuda" and why_no_gpu():
        pytest.skip(why_no_gpu())

    def run_case(code, **variables):
        text = "".join(map(textwrap.dedent, [PRELUDE, BREAK[request.param], code]))
        return run_python(text, DUARRAY_DEVICE=request.param, **variables).stdout

    return run_case


def test_lost_values_raise_and_the_others_stay_usable(run):
    code = """
        only_there, both, stale = np.ones(100), np.ones(100), np.ones(100)
        both.tolist(), stale.tolist()
        stale += 1
        np.synchronize()
        derived, pending = only_there + 1, both * 3
        break_device()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert pending.sum() == 300
        assert "illegal memory access" in str(caught[0].message)
        for lost in (only_there, stale, derived, stale[:3] * both[:3]):
            for look in (lost.tolist, lost.sum, lost.__repr__, lost.cpu, lambda: lost[0]):
                assert "values were lost" in error_of(look)
        stale[...] = both + 1
        np.synchronize()
        print(stale.sum(), (np.ones(1000) @ np.ones(1000)))
    """
    assert run(code) == "200.0 1000.0\n"


def test_a_late_error_names_the_suspects_since_the_last_wait(run):
    code = """
        faults.note_launch("cleared")
        np.synchronize()
        faults.note_launch("blur")
        print(__import__("sys")._getframe().f_lineno - 1)
        break_device()
        print(error_of(np.synchronize))
    """
    line, message = run(code).split("\n", 1)
    assert f"blur at <string>:{line}\n" in message
    assert "cleared" not in message and "DUARRAY_DEBUG=1" in message


def test_debugging_waits_for_each_kernel_and_names_it(run):
    code = """
        x = np.ones(100)
        backend = x.device.accelerator.backend
        np.synchronize()
        def fail(device):
            raise backend.services.lose(backend, "a trap")
        backend.synchronize = fail
        y = np.sqrt(x)
        print(__import__("sys")._getframe().f_lineno - 1)
        print(error_of(y.tolist))
    """
    line, message = run(code, DUARRAY_DEBUG="1").split("\n", 1)
    assert "sqrt over" in message and f"at <string>:{line}\n" in message
