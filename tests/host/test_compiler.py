"""When the host compiles, what it keeps on disk, and how it does without a compiler."""

import numpy
import pytest

import duarray
from compiling import PLANNED, compiling_at_once, patched
from duarray._host import compiler, ir, ledger
from oracle import run_python

VALUES = numpy.linspace(0, 1, 1000)
LONG_PROGRAM = """
    import sys
    import numpy
    import duarray as np

    def run(np, turns):
        x = np.linspace(0, 1, 200_000)
        for _ in range(turns):
            x = (x * x + 0.25) * 0.5 - x * 0.125
            x[0]
        return x.tobytes()

    assert run(np, 3) == run(numpy, 3) and "llvmlite" not in sys.modules
    with np.profile() as profile:
        ours = run(np, 400)
    assert ours == run(numpy, 400)
    print(profile.compiles, profile.cache_hits)
"""


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    yield tmp_path / "duarray"
    compiler.compiler.cache_clear()


def run(formula=lambda x: x * x + 1):
    """The compiles and cache hits of a formula, as if in a new process."""
    compiler.compiler.cache_clear()
    with compiling_at_once():
        x = duarray.array(VALUES)
        with duarray.profile() as profile:
            assert formula(x).tolist() == formula(VALUES).tolist()
    compiler.compiler.cache_clear()
    return profile.compiles, profile.cache_hits


def test_compiled_code_outlives_its_compiler():
    code = (
        LONG_PROGRAM
        + """
    import gc
    from duarray._host.compiler import compiler

    compiler.cache_clear()
    gc.collect()
    assert run(np, 3) == run(numpy, 3)
    """
    )
    run_python(code, DUARRAY_BACKEND="numpy")


def test_a_program_compiles_once_that_has_paid_and_the_next_finds_it_on_disk():
    printed = [run_python(LONG_PROGRAM, DUARRAY_BACKEND="numpy").stdout.split() for _ in range(2)]
    assert printed == [["1", "0"], ["0", "1"]]


def test_without_llvmlite_the_results_are_the_same_and_info_says_why(tmp_path):
    (tmp_path / "llvmlite.py").write_text("raise OSError('no libLLVM here')")
    done = run_python(LONG_PROGRAM, PYTHONPATH=tmp_path, DUARRAY_BACKEND="numpy")
    assert (done.stdout.split(), done.stderr) == (["0", "0"], "")
    info = run_python(None, "-m", "duarray", "--info", PYTHONPATH=tmp_path).stdout
    assert "not compiled" in info
    assert "no libLLVM here" in info


def test_one_formula_serves_other_sizes_ranks_and_scalars(compiled):
    with duarray.profile() as profile:
        for shape, number in [(100, 1), (999, 2.5), ((40, 70), -3)]:
            x = duarray.array(numpy.ones(shape))[..., 1:]
            assert ((x * x + number) == 1 + number).tolist() == numpy.ones(x.shape, bool).tolist()
    assert profile.compiles == 1


def test_work_that_has_not_paid_is_not_compiled(host, monkeypatch):
    monkeypatch.setattr(ledger, "START_COST", 0)
    with patched(PLANNED), duarray.profile() as profile:
        assert (duarray.array(VALUES) * 3 - 7)[0] == -7
    assert (profile.kernels, profile.compiles) == (1, 0)


DAMAGE = {
    "empty": lambda own, other: b"",
    "cut short": lambda own, other: own[:-40],
    "one bit": lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:],
    "longer": lambda own, other: own + b"\0",
    "another formula's": lambda own, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_never_loaded(host, folder, damage):
    assert run() == (1, 0)
    (own,) = folder.iterdir()
    sound = own.read_bytes()
    assert run(lambda x: x * x - 1) == (1, 0)
    (other,) = set(folder.iterdir()) - {own}
    own.write_bytes(DAMAGE[damage](sound, other.read_bytes()))
    assert run() == (1, 0)
    assert own.read_bytes() == sound
    assert run() == (0, 1)


def test_another_processor_does_not_get_this_one_s_code(host, monkeypatch):
    from llvmlite import binding

    assert run() == (1, 0)
    features = binding.get_host_cpu_features()
    features["crc32" if "crc32" in features else "crc"] ^= True
    monkeypatch.setattr(binding, "get_host_cpu_features", lambda: features)
    assert run() == (1, 0)


def test_a_formula_that_fails_to_compile_warns_once_and_runs(compiled, monkeypatch):
    monkeypatch.setattr(ir, "source", lambda *args: "this is no IR")
    x = duarray.array(VALUES)
    with pytest.warns(RuntimeWarning, match="failed to compile") as caught:
        for _ in range(3):
            assert (x * x + 1).tolist() == (VALUES * VALUES + 1).tolist()
    assert len(caught) == 1
