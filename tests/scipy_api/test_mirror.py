"""`duarray.scipy` has all of SciPy's names, loads little, and can be put in SciPy's place."""

import importlib
import inspect
import pickle
from unittest import mock

import pytest

import duarray
from oracle import run_python

scipy = pytest.importorskip("scipy")

MODULES = """
    cluster.vq constants fft integrate interpolate io.wavfile linalg linalg.blas ndimage optimize
    signal signal.windows sparse sparse.linalg spatial spatial.distance special stats
""".split()


@pytest.mark.parametrize("path", MODULES)
def test_every_public_name_is_there(path):
    real, ours = (importlib.import_module(f"{top}scipy.{path}") for top in ("", "duarray."))
    assert ours.__all__ == real.__all__ and ours.__name__ == f"duarray.scipy.{path}"
    for name in set(real.__all__) & set(vars(real)):
        own, mirrored = getattr(real, name), getattr(ours, name)
        if inspect.isfunction(own):
            assert mirrored == own and mirrored.__doc__ == own.__doc__
            assert str(inspect.signature(mirrored)) == str(inspect.signature(own))
            assert pickle.loads(pickle.dumps(mirrored)) is mirrored
        elif isinstance(own, (type, float)):
            assert mirrored is own
    assert not hasattr(ours, "nothing")


def test_forms_of_import():
    code = """
        import duarray as np
        import duarray.scipy.sparse.linalg
        from duarray.scipy.spatial.distance import cdist
        from duarray.scipy.special import *
        from duarray import scipy
        try:
            import duarray.scipy.nothing
        except ModuleNotFoundError:
            x = np.eye(2)
            print(type(cdist(x, x)).__name__, erf(x)[0, 1], np.scipy is scipy)
            print(scipy.stats.norm.mean(), scipy.__version__ == __import__("scipy").__version__)
    """
    assert run_python(code).stdout == "duarray 0.0 True\n0.0 True\n"


def test_work_on_a_device_does_not_import_the_slow_modules():
    code = """
        import sys, duarray as np
        from duarray.scipy import signal
        print(signal.fftconvolve(np.ones(90_000), np.ones(9)).max().round())
        print({"scipy.signal", "scipy.stats"} & set(sys.modules))
    """
    assert run_python(code, DUARRAY_DEVICE="sim").stdout == "9.0\nset()\n"


def test_nor_does_a_convolution_on_the_host_which_has_scipys_bits():
    code = """
        import sys, numpy
        from duarray.scipy import signal
        x = numpy.random.default_rng(0).random((301, 290)) * 9
        pairs = [(x, x[:7, :8]), (x[:9, :1].astype("f"), x.astype("f")), (x.T > 3, x.astype("u1"))]
        calls = [(*pair, mode) for pair in pairs for mode in ("full", "same")]
        calls.append((x, x[:1, :20], "valid", 1))
        calls += [(x[0], x.ravel(), "valid"), (x.ravel().astype("f"), x[0]), (x.astype("e"), x[:3])]
        results = [signal.fftconvolve(*call) for call in calls]
        assert "scipy.signal" not in sys.modules
        from scipy.signal import fftconvolve
        for result, call in zip(results, calls):
            numpy.testing.assert_array_equal(result, fftconvolve(*call), strict=True)
    """
    run_python(code)


def test_without_scipy_the_error_names_it():
    code = """
        import sys
        sys.modules["scipy"] = None
        import duarray as np
        print(np.ones(2).sum())
        import duarray.scipy
    """
    done = run_python(code, check=False)
    assert done.stdout == "2.0\n" and "duarray.scipy needs SciPy" in done.stderr


def test_a_name_first_used_under_a_patch_does_not_keep_it():
    module = importlib.import_module("duarray.scipy.cluster.hierarchy")
    with mock.patch("scipy.cluster.hierarchy.is_monotonic", return_value="canned"):
        assert module.is_monotonic(0) == "canned"
    assert module.is_monotonic(duarray.array([[0, 1, 1.0, 2]]))


PROGRAM = """
import numpy, scipy.ndimage
import scipy.spatial.distance as distance
import scipy._lib
from scipy import fft, sparse
from scipy.signal import fftconvolve
from scipy.sparse._base import issparse
x = numpy.eye(4)
results = scipy.ndimage.sobel(x), distance.cdist(x, x), fft.fft(x), fftconvolve(x, x)
print(*{type(result).__name__ for result in results}, scipy.__name__, issparse(sparse.eye(2)))
"""


@pytest.mark.parametrize(
    ("flags", "output"),
    [([], "ndarray scipy True\n"), (["--scipy"], "duarray duarray.scipy True\n")],
)
def test_the_runner_redirects_it_when_asked(flags, output, tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    assert run_python(None, "-m", "duarray", *flags, script).stdout == output
