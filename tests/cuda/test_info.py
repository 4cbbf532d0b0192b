"""With no GPU, no driver or a broken CuPy, programs run on the host and `--info` says why."""

import pytest

from conftest import why_no_gpu
from oracle import run_python

# Stand-ins for CuPy, and what must be said about each.
FAKE = """
from types import SimpleNamespace as Names
def fail(message):
    raise RuntimeError(message)
cuda = Names(runtime=Names(getDeviceCount=lambda: {}), nvrtc=Names(getVersion=lambda: {}))
"""
OLD_CARD = """
from unittest.mock import MagicMock
cuda = MagicMock()
cuda.runtime.getDeviceProperties.return_value = {"name": b"V100", "major": 7, "minor": 0}
cuda.nvrtc.getSupportedArchs.return_value = (75, 80, 90, 120)
"""
FAULTS = {
    "absent": ("raise ModuleNotFoundError(\"No module named 'cupy'\")", "No module named 'cupy'"),
    "broken": ("raise OSError('libcudart.so:\\n  wrong ELF class')", "libcudart.so: wrong ELF"),
    "no driver": (FAKE.format("fail('InsufficientDriver')", 0), "InsufficientDriver"),
    "no card": (FAKE.format(0, 0), "CUDA found no usable device"),
    "no compiler": (FAKE.format(1, "fail('libnvrtc')"), "NVRTC, failed to load"),
    "old card": (OLD_CARD, "has compute capability 7.0, and NVRTC compiles for 7.5 and later"),
    "changed": (FAKE.format(1, 13), "CuPy lacks a part"),
}
REMEDY = "cuda12 or cuda13 extra"


def with_cupy(folder, fault):
    (folder / "cupy.py").write_text(FAULTS[fault][0])
    return {"PYTHONPATH": folder}


@pytest.mark.parametrize("fault", FAULTS)
def test_info_gives_the_cause_and_the_remedy(tmp_path, fault):
    done = run_python(None, "-m", "duarray", "--info", **with_cupy(tmp_path, fault))
    assert FAULTS[fault][1] in done.stdout and REMEDY in done.stdout
    assert "needs the cuda12 extra" in done.stdout
    assert done.stdout.endswith("All work runs on the host, because no GPU is usable.\n")
    assert done.stderr == ""


def test_a_full_card_is_not_blamed_on_the_installation(tmp_path):
    (tmp_path / "cupy.py").write_text(FAKE.format("fail('Allocation: out of memory')", 0))
    output = run_python(None, "-m", "duarray", "--info", PYTHONPATH=tmp_path).stdout
    assert "Other programs hold the card's memory" in output and REMEDY not in output


@pytest.mark.parametrize("fault", ["broken", "no driver"])
def test_programs_run_on_the_host_until_they_name_cuda(tmp_path, fault):
    code = """
        import duarray as np
        from duarray._native.core import the_tape
        the_tape.start_cost = 1
        x = np.ones(100_000)
        np.prefetch(x)
        print((x + x).sum(), x.sync_state.name)
        np.ones(3, device="cuda")
    """
    done = run_python(code, check=False, **with_cupy(tmp_path, fault))
    assert done.stdout == "200000.0 HOST\n"
    assert "Warning" not in done.stderr
    last = done.stderr.splitlines()[-1]
    assert "BackendUnavailableError" in last and FAULTS[fault][1] in last and REMEDY in last


@pytest.mark.parametrize(
    ("name", "text"), [("DUARRAY_DEVICE", "cuda"), ("DUARRAY_BACKEND", "cupy")]
)
def test_a_variable_that_asks_for_a_missing_gpu(tmp_path, name, text):
    done = run_python(
        "import duarray", check=False, **with_cupy(tmp_path, "absent"), **{name: text}
    )
    last = done.stderr.splitlines()[-1]
    assert f"{name}={text}" in last and FAULTS["absent"][1] in last and REMEDY in last


def test_info_about_this_machine():
    last = run_python(None, "-m", "duarray", "--info").stdout.splitlines()[-1]
    assert last.startswith("All work runs on the host" if why_no_gpu() else "Large work moves to")


@pytest.mark.parametrize(
    ("name", "text", "last"),
    [
        ("DUARRAY_BACKEND", "numpy", "All work runs on the host, because DUARRAY_BACKEND says so."),
        ("DUARRAY_BACKEND", "sim", "Large work moves to sim:0 once that pays for the transfer."),
        ("DUARRAY_DEVICE", "cpu", "New arrays go to cpu, because DUARRAY_DEVICE says so."),
    ],
)
def test_info_shows_the_variables(tmp_path, name, text, last):
    done = run_python(
        None, "-m", "duarray", "--info", **with_cupy(tmp_path, "absent"), **{name: text}
    )
    assert f"{name}={text}" in done.stdout.splitlines()
    assert done.stdout.splitlines()[-1] == last
