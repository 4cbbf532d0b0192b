"""The check that every implementation is reached by a test notices one that is not."""

import pytest

from oracle import ROOT, run_python

CONFTEST = """
from duarray._dispatch.registry import load_all
from duarray._native.core import the_tape
import duarray
duarray.synchronize()
the_tape.load_cost = 0
rows = load_all()
for name in set(rows) - {"ndarray.conj", "ndarray.conjugate"}:
    del rows[name]
"""
TEST = """
import duarray
def test_{name}():
    duarray.ones({size}).{name}()
"""


@pytest.mark.parametrize(
    ("size", "workers", "passes"), [(10**7, 2, True), (3, 0, False)], ids=["large", "small"]
)
def test_a_run_fails_unless_large_arrays_reach_every_row(tmp_path, size, workers, passes):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_first.py").write_text(TEST.format(name="conj", size=10**7))
    (tmp_path / "test_second.py").write_text(TEST.format(name="conjugate", size=size))
    options = ("-p", "every_implementation", "-n", workers, "--rootdir", tmp_path, tmp_path)
    done = run_python(
        None, "-m", "pytest", *options, check=False, PYTHONPATH=ROOT / "tests" / "support"
    )
    assert "2 passed" in done.stdout
    assert done.returncode == (0 if passes else 1)
    assert ("\nndarray.conjugate\n" in done.stdout) != passes
