"""The driver starts in the background, and CuPy only once enough work has been counted."""

import shutil
import subprocess
import sys

import pytest

from conftest import why_no_gpu
from oracle import run_python

SLOW_DRIVER = """
#include <stdio.h>
#include <unistd.h>
int cuInit(int flags) { usleep(300000); puts("awake"); fflush(stdout); return 100; }
"""
WORK = """
    import os, sys, duarray as np

    def work(millions):
        x = np.ones(1_000_000)
        for _ in range(millions // 3):
            x += 1
            np.synchronize()
        return x
"""


@pytest.fixture
def fakes(tmp_path):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=SLOW_DRIVER, text=True, check=True)
    (tmp_path / "cupy.py").write_text("print('cupy', flush=True); raise ImportError")
    return {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": tmp_path}


@pytest.mark.parametrize(
    ("millions", "started"), [(100, set()), (200, {"awake"}), (700, {"awake", "cupy"})]
)
def test_each_stage_waits_for_its_work_and_exit_waits_for_the_driver(fakes, millions, started):
    done = run_python(f"{WORK}\n    work({millions})", **fakes)
    assert (set(done.stdout.split()), done.stderr) == (started, "")


def test_a_fork_waits_for_the_driver_and_its_child_stays_on_the_host(fakes):
    code = """
    work(200)
    if not os.fork():
        print(work(900)[0], np.cuda.is_available(), flush=True)
        os._exit(0)
    os.wait()
    """
    assert run_python(WORK + code, **fakes).stdout.split() == ["awake", "301.0", "False"]


def test_the_child_of_a_fork_makes_no_call_to_a_device_that_started_later(fakes):
    code = """
    from duarray_numpy._sim.queues import SimMarker
    work(200)
    pinned = np.arange(1e6).pin_memory()
    np.prefetch(pinned, "sim")
    parent, wait = os.getpid(), SimMarker.wait
    SimMarker.wait = lambda marker: wait(marker) if os.getpid() == parent else os._exit(1)
    if not os.fork():
        os._exit(0)
    assert os.wait()[1] == 0
    """
    run_python(WORK + code, **fakes)


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ("print(work(200).sync_state.name, 'cupy' in sys.modules)", "HOST False\n"),
        ("print(work(1500).sync_state.name)", "DEVICE\n"),
        (
            "work(200)\n    child = os.fork()\n    x = work(1500)\n    child and os.wait()\n"
            "    print(x.sync_state.name, x[0])",
            "HOST 501.0\nDEVICE 501.0\n",
        ),
    ],
    ids=["exit", "move", "fork"],
)
def test_on_a_gpu(ending, output):
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    assert run_python(f"{WORK}\n    {ending}").stdout == output


@pytest.mark.parametrize(
    "call",
    [
        "scipy.ndimage.gaussian_filter(x, 30)",
        "scipy.signal.convolve2d(x, x[:9, :9])",
        "scipy.sparse.csr_array(np.eye(1000) + (x > 0)[0] * np.tri(1000) / 9) @ x[:, :250]",
    ],
)
def test_scipys_work_counts_for_what_it_costs(fakes, call):
    code = f"import duarray as np; from duarray import scipy; x = np.ones((1000, 1000)); {call}"
    assert "awake" in run_python(code, **fakes).stdout
