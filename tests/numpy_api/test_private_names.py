"""Where a private name of NumPy's or Python's is missing, a slower path gives the same result."""

import operator

import numpy
import pytest

from duarray_cupy import UNDOCUMENTED
from oracle import ROOT, check, run_python

CALLS = """
    import duarray
    from oracle import check

    def errors_raise_again(np, x):
        x / 0
        with np.errstate(all="raise"):
            return x / 0

    for call in [
        lambda np, x: (np.quantile(x, [0.3, 0.5], 0), np.nanpercentile(x, 20), np.median(x, 1)),
        lambda np, x: (np.nanmedian(x, 0), np.isin(x, x[0]), np.setdiff1d(x, x[0])),
        lambda np, x: (np.pad(x, 2), np.pad(x, 1, "maximum"), np.digitize(x, [1, 5, 9])),
        lambda np, x: (np.histogram(x), np.r_[x[0], 1:9], np.mgrid[:9, :9], np.block([x, x])),
        lambda np, x: (x.var(0), x.astype("e").mean(0), x.sum(0, "f"), x.clip(2, 9)),
        lambda np, x: (np.einsum("ij,jk", x, x), np.interp(x, [0, 9], [1, 4]), np.delete(x, 1)),
        lambda np, x: [f(x)._fields for f in (np.linalg.qr, np.linalg.svd, np.linalg.slogdet)],
        lambda np, x: (np.random.seed(1), np.random.rand(20), np.linspace(x[0], 9, 5)),
        errors_raise_again,
    ]:
        error = FloatingPointError if call is errors_raise_again else None
        check(lambda np: call(np, np.arange(81.0).reshape(9, 9) % 11), rtol=1e-14, raises=error)
"""
MOVED = """
    import numpy, numpy.random

    numpy.ones(1).mean(), numpy.ones(1).clip(0, 1)  # NumPy's C code finds its helpers now
    del numpy.lib._function_base_impl, numpy.lib._arraypad_impl, numpy.lib._histograms_impl
    del numpy.lib._index_tricks_impl, numpy.linalg._linalg
    del numpy._core._methods, numpy._core.multiarray._monotonicity
    del numpy._core.umath._extobj_contextvar
"""
RENAMED = """
    from duarray._dispatch import numpy_source

    numpy_source.REPLACEMENTS.clear()
"""


@pytest.mark.parametrize("change", [MOVED, RENAMED], ids=["moved", "renamed"])
def test_numpys_helpers(change):
    run_python(change + CALLS, PYTHONPATH=ROOT / "tests" / "support", DUARRAY_DEVICE="sim")


@pytest.mark.parametrize("target", [["-m", "program"], ["program"]], ids=["module", "folder"])
def test_runpys_main(tmp_path, target):
    (tmp_path / "program").mkdir()
    (tmp_path / "program" / "__main__.py").write_text(
        "import numpy; print(__name__, numpy.ones(1).device)"
    )
    code = f"""
        import os, runpy

        del runpy._run_module_as_main
        os.chdir({str(tmp_path)!r})
        runpy.run_module("duarray", run_name="__main__")
    """
    assert run_python(code, *target).stdout == "__main__ auto\n"


def test_the_installed_cupy_has_the_undocumented_parts():
    cupy = pytest.importorskip("cupy", reason="needs CuPy, which `make test` installs on Linux")
    assert all(map(callable, operator.attrgetter(*UNDOCUMENTED)(cupy.cuda)))


def test_a_dispatching_function_that_does_not_name_its_implementation(backend):
    def doubled(x):
        if type(x) is numpy.ndarray:
            return x * 2
        return x.__array_function__(doubled, (type(x),), (x,), {})

    check(lambda np: doubled(np.arange(20) + 1))
