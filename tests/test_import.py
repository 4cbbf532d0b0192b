"""`import duarray` is light, and a short script never starts CUDA."""

from oracle import run_python


def test_import_loads_no_backend_and_none_of_numpys_lazy_modules():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import duarray
        print(*set(sys.modules) - before)
    """
    loaded = set(run_python(code).stdout.split())
    assert "duarray" in loaded
    assert not loaded & {"cupy", "duarray_cupy", "duarray_numpy", "importlib.metadata"}
    assert not loaded & {f"numpy.{name}" for name in ("random", "fft", "ma", "testing")}


def test_a_short_script_never_imports_cupy():
    code = """
        import sys, duarray as np
        x = np.linspace(0, 1, 1_000_000)
        print((np.sin(x) * x).argmax(), "cupy" in sys.modules)
    """
    assert run_python(code).stdout == "999999 False\n"


def test_a_star_import_gives_numpys_names_and_no_others():
    code = """
        import numpy
        names = {}
        exec("from duarray import *", names)
        print(set(names) - {"__builtins__"} == set(numpy.__all__))
    """
    assert run_python(code).stdout == "True\n"
