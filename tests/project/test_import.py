"""`import duarray` is light, and a short script never starts CUDA."""

import pytest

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
    assert not loaded & {"duarray._namespace", "duarray._planner"}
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


@pytest.mark.parametrize(
    "first",
    [
        "from duarray.linalg import norm as total",
        "from duarray.array_api import sum as total",
        "import duarray.cuda, duarray.backend; from duarray import sum as total",
        "import pickle; total = pickle.loads(b'cduarray\\nsum\\n.')",
    ],
)
def test_any_first_use_loads_the_whole_engine(first):
    code = f"{first}\nimport duarray as np; print(float(total(np.ones(90_000) * 0 + [0.0])))"
    assert run_python(code).stdout == "0.0\n"


def test_threads_may_all_make_the_first_use():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import duarray as np
        uses = [lambda: np.ones(3), lambda: np.linalg.inv([[0.5]]), lambda: np.arange(3)] * 3
        print(sum(ThreadPoolExecutor(9).map(lambda use: (use() + 0).sum(), uses)))
    """
    assert run_python(code).stdout == "24.0\n"


def test_small_work_loads_neither_the_planner_nor_any_function():
    code = """
        import sys, duarray as np
        x = np.random.default_rng(0).random((30, 30))
        print(np.linalg.norm(np.sort(x @ x)[1:] - x.mean(axis=0)) > 0, *sys.modules)
    """
    result, *loaded = run_python(code).stdout.split()
    assert result == "True"
    assert not {"duarray._planner", "duarray._dispatch.registry", "duarray.backend"} & set(loaded)


def test_long_work_does_not_import_cupy_where_there_is_no_driver():
    code = """
        import sys, duarray as np, duarray_cupy
        duarray_cupy.has_driver = lambda: False
        x = np.ones(1_000_000)
        for _ in range(600):
            x += 1
            np.synchronize()
        from duarray._native.core import the_tape
        print(x[0], the_tape.may_start, "cupy" in sys.modules)
    """
    assert run_python(code).stdout == "601.0 False False\n"
