"""Type checkers and editors see NumPy's names and ours under `duarray`."""

import ast
import importlib

import pytest

import duarray
from oracle import ROOT, run_python

PACKAGE = ROOT / "duarray"
PROGRAM = """
import duarray as np
import duarray.typing as npt
from duarray.lib.stride_tricks import sliding_window_view
from duarray.linalg import norm
from duarray.random import Generator


def smooth(x: npt.NDArray[np.float64], rng: Generator) -> npt.NDArray[np.float64]:
    result: npt.NDArray[np.float64] = sliding_window_view(x, 3).mean(axis=1) + rng.normal()
    return result


with np.profile() as p:
    size = float(norm(np.fft.fft(smooth(np.ones(9), np.random.default_rng(0)))))
kernels: int = p.kernels
copy: npt.NDArray[np.float64] = np.asnumpy(np.zeros(3))
np.no_such_name
"""


def test_mypy_accepts_a_typed_program_and_still_finds_its_mistake(tmp_path, monkeypatch):
    pytest.importorskip("mypy")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "program.py").write_text(PROGRAM)
    done = run_python(None, "-m", "mypy", "--strict", "program.py", check=False)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1 and "no_such_name" in errors[0], done.stdout + done.stderr


def test_the_stub_and_completion_have_our_own_names():
    tree = ast.parse((PACKAGE / "__init__.pyi").read_text())
    exported = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)}
    assert set(duarray._OWN_NAMES) <= exported
    assert {*duarray._OWN_NAMES, "einsum", "linalg"} <= set(dir(duarray))


def test_every_stub_stands_for_a_module():
    for stub in PACKAGE.rglob("*.pyi"):
        parts = stub.relative_to(ROOT).with_suffix("").parts
        module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
        assert module.__spec__.loader is not None and module.__name__.startswith("duarray")
