"""What other libraries are told of our arrays, and how their compiled code comes to take them."""

import builtins
import collections
import functools
import importlib
import inspect
import json
import pickle
import sys
import types

import numpy
import pytest

import duarray
from cases import run
from oracle import ROOT, run_python

pytest.importorskip("cv2")

CASES = ROOT / "tests" / "cases" / "other_libraries.py"


@pytest.mark.parametrize(
    "variables", [{}, {"DUARRAY_MIN_SIZE": "0"}, {"DUARRAY_DEVICE": "sim"}], ids=str
)
def test_the_cases_agree_in_a_new_process(variables):
    done = run_python(None, run.__file__, "duarray", CASES, check=False, **variables)
    assert "17 of 17 cases match NumPy" in done.stdout, done.stdout + done.stderr


def test_libraries_and_their_names_may_be_imported_first():
    code = """
        import numba, polars, sympy
        from cv2 import createCLAHE, medianBlur
        from orjson import OPT_SERIALIZE_NUMPY, dumps
        from pyarrow import array
        from duckdb import sql
        from skimage.transform import hough_line
        first = numba.njit("u1(u1[:, :])")(lambda a: a[0, 0])
        import duarray as np
        x = np.eye(8, dtype="u1")
        row = x[:1]
        print(medianBlur(x, 3).sum(), createCLAHE().apply(x).shape, end=" ")
        print(first(x), hough_line(x)[0].max())
        print(dumps(x[0, :2], option=OPT_SERIALIZE_NUMPY), array(x[0], mask=x[1] > 0).null_count)
        print(polars.Series(x[0]).dtype, sympy.pi * x[0, :2], len(sql("from row").fetchall()))
    """
    assert run_python(code).stdout == "2 (8, 8) 1 8\nb'[1,0]' 1\nUInt8 [pi 0] 8\n"


def test_with_the_wrapping_off_libraries_are_untouched_and_none_crashes():
    code = """
        import duarray as np, cv2, duckdb, pyarrow
        x = np.eye(4, dtype="u1")
        for call in (lambda: cv2.flip(x, 0), lambda: duckdb.register("t", {"a": x[0]})):
            try:
                call()
            except (cv2.error, duckdb.Error):
                print("refused")
        print(type(cv2.flip).__name__, np.adapt(cv2).flip(x, 0)[3], pyarrow.array(x[0]).type)
    """
    output = run_python(code, DUARRAY_ADAPT="0").stdout
    assert output == "refused\nrefused\nbuiltin_function_or_method [1 0 0 0] uint8\n"


def test_a_library_whose_internals_have_moved_is_left_alone(tmp_path):
    names = "polars sympy numba jax duckdb orjson cv2 pandas pyarrow".split()
    for name in names:
        (tmp_path / f"{name}.py").write_text("works = 1")
    code = f"import duarray; print(sum(__import__(name).works for name in {names}))"
    assert run_python(None, "-W", "error", "-c", code, PYTHONPATH=tmp_path).stdout == "9\n"


def test_a_backend_may_be_imported_between_a_library_and_duarray():
    code = """
        import dask, cv2, duarray_numpy, duarray as np
        x = np.eye(2)
        print(cv2.flip(x, 0)[0])
    """
    assert run_python(code, DUARRAY_BACKEND="sim").stdout == "[0. 1.]\n"


def test_a_finder_without_find_spec_is_passed_over():
    code = """
        import sys
        class Old:
            def find_module(self, name, path=None):
                return None
        sys.meta_path.insert(0, Old())
        import duarray, dask, orjson
        print(type(dask.__loader__).__name__, type(dask.__spec__.loader).__name__)
    """
    assert run_python(code).stdout == "SourceFileLoader SourceFileLoader\n"


def test_a_wrapped_function_passes_for_the_original():
    import cv2
    from scipy.sparse import csgraph
    from scipy.spatial import cKDTree

    for function in (cv2.blur, csgraph.dijkstra, cKDTree.query):
        real = function.__wrapped__
        assert (function.__name__, function.__doc__) == (real.__name__, real.__doc__)
        assert function == real and hash(function) == hash(real) and repr(function) == repr(real)
        assert inspect.isroutine(function)
        assert pickle.loads(stored := pickle.dumps(function)) is function
        assert b"duarray" not in stored
    assert inspect.signature(csgraph.dijkstra) == inspect.signature(csgraph.dijkstra.__wrapped__)
    assert numpy.zeros.__class__ is type(numpy.zeros)  # compiled modules import these too


def by_match(x):
    match x:
        case numpy.ndarray():
            return True


def by_default_argument(x, check=isinstance):
    return check(x, numpy.ndarray)


def with_branches(x, other=None):
    return isinstance(other or x, list if other else (dict, numpy.ndarray))


def in_a_handler(x):
    try:
        raise ValueError
    except ValueError:
        return [isinstance(each, numpy.ndarray) for each in [x]][0]  # noqa: RUF015


ALIAS = isinstance
by_type = functools.singledispatch(lambda x: False)
by_type.register(numpy.ndarray, lambda x: True)
ASKING_IN_PYTHON = [
    by_match,
    by_default_argument,
    with_branches,
    in_a_handler,
    by_type,
    lambda x: ALIAS(x, numpy.ndarray),
    lambda x: builtins.isinstance(x, numpy.ndarray),
    lambda x: isinstance(*(x, numpy.ndarray)),
    lambda x: all(map(isinstance, [x], [numpy.ndarray])),
    lambda x: getattr(x, "__class__", None) is numpy.ndarray,
    lambda x: x.__class__.__name__ == "ndarray",
    lambda x: any(map(numpy.ndarray.__instancecheck__, [x])),
    lambda x: eval("isinstance(x, numpy.ndarray)"),
]


@pytest.mark.parametrize("ask", ASKING_IN_PYTHON)
def test_python_is_told_that_an_array_is_numpys(ask):
    x = duarray.ones((3, 3))
    assert all(ask(x) for _ in range(40))  # the interpreter specializes what it repeats


def test_compiled_code_is_told_the_truth():
    x, ask = duarray.ones(3), numpy.ndarray.__class__.__instancecheck__.__call__
    for _ in range(40):
        assert not ask(numpy.ndarray, x if isinstance(x, numpy.ndarray) else numpy.ones(3))


LIBRARY = """
import numpy
def results(x):
    return [numpy.clip(x, 0, 1), numpy.sqrt(x), numpy.add.outer(x, x[:2]), *numpy.divmod(x, 2),
            *numpy.split(x, 2), numpy.nan_to_num(x), numpy.ma.getdata(numpy.abs(x))]
def doubled(x):
    return numpy.multiply(x, 2, out=x), numpy.float64(2) * x
"""


@pytest.fixture(params=["site-packages", "target"])
def installed(request, tmp_path, monkeypatch):
    folder = tmp_path / request.param
    (folder / "unknown-1.dist-info").mkdir(parents=True)
    (folder / "unknown.py").write_text(LIBRARY)
    if request.param == "target":
        (folder / "unknown-1.dist-info" / "RECORD").write_text("unknown.py,,\n")
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("unknown")
    del sys.modules["unknown"]


@pytest.mark.parametrize("size", [2, 100_000])
def test_an_installed_library_gets_real_arrays_at_any_size(installed, size, backend):
    x = duarray.arange(float(size))
    for got, want in zip(installed.results(x), installed.results(numpy.array(x)), strict=True):
        assert type(got) is numpy.ndarray and numpy.array_equal(got, want)
    same, product = installed.doubled(x)
    assert same is x and type(product) is duarray.duarray


def test_the_programs_own_calls_of_numpy_keep_large_arrays(backend):
    x = duarray.arange(100.0)
    assert type(numpy.clip(x, 0, 1)) is type(numpy.sqrt(x)) is duarray.duarray


@pytest.mark.parametrize("dtype", ["f8", "?", "U3", "M8[D]", "i4,f4", "O"])
def test_the_array_interface_is_plain_data(dtype, backend):
    x = duarray.ones((9, 4), dtype)[::2]
    described, real = x.__array_interface__, numpy.asarray(x)
    assert described == real.__array_interface__ and json.dumps(described)
    assert [type(described), *map(type, described["data"])] == [dict, int, bool]


def test_asking_whether_there_is_an_interface_moves_nothing(device):
    x = duarray.arange(100.0) * 2
    with duarray.profile() as p:
        assert hasattr(x, "__array_interface__")
    assert p.bytes_to_host == 0 and not x._buffer.is_shared()


def test_an_array_is_not_shared_for_life_by_a_call(backend):
    import cv2
    from PIL import Image

    x = duarray.ones((30, 30, 3), "u1")
    cv2.flip(x, 0), Image.fromarray(x)
    assert not x._buffer.is_shared()


@pytest.mark.parametrize(
    "patch",
    [
        "mock.patch('numpy.argmin', return_value=7)",
        "mock.patch('numpy.argmin', autospec=True, return_value=7)",
        "mock.patch('numpy.argmin', functools.wraps(numpy.argmin)(lambda x: 7))",
        "mock.patch('numpy.argmin', numpy.argmax)",
    ],
)
def test_a_name_first_used_under_a_patch_does_not_keep_it(patch):
    code = f"""
        import functools, numpy, duarray as np
        from unittest import mock
        with {patch}, mock.patch("numpy.pi", 3), mock.patch("numpy.linalg.norm", len):
            x = np.arange(8.0)
            print(np.argmin(x), np.pi, (x + 1).sum())
        print(np.argmin(x), np.argmin(x + 1), np.pi > 3, type(np.ones(2)).__name__)
    """
    assert run_python(code, DUARRAY_MIN_SIZE="0").stdout == "7 3 36.0\n0 0 True duarray\n"


def test_duarray_may_be_imported_under_a_patch():
    code = """
        from unittest import mock
        with mock.patch("numpy.loadtxt", return_value=1), mock.patch("numpy.linalg.norm"):
            import duarray as np
            print(np.loadtxt(["2"]), np.linalg.norm is not None)
        print(type(np.loadtxt(["3 4"])).__name__, np.linalg.norm(np.array([3, 4])))
    """
    assert run_python(code).stdout == "1 True\nduarray 5.0\n"


def strict(*args, **options):
    """As compiled code is: it takes only the real type. It fills each array that it finds."""
    for value in (*args, *options.values()):
        assert type(value) is not duarray.duarray
        if isinstance(value, dict):
            strict(*value.values())
        elif isinstance(value, (list, tuple)) or getattr(value, "dtype", None) == "O":
            strict(*value)
        elif type(value) is numpy.ndarray:
            value[...] = 7
    return args


def in_objects(module, x):
    cells = module.empty(2, object)
    cells[1] = x
    return cells


Point = collections.namedtuple("Point", "x")
NESTS = {
    "itself": lambda x: x,
    "lists": lambda x: [1, ([x],)],
    "dict": lambda x: {"a": {"b": x}},
    "ordered dict": lambda x: collections.OrderedDict(a=x),
    "named tuple": Point,
    "our objects": functools.partial(in_objects, duarray),
    "real objects": functools.partial(in_objects, numpy),
}


@pytest.mark.parametrize("size", [3, 50])
@pytest.mark.parametrize("nest", NESTS)
def test_an_adapted_functions_writes_come_in_order(nest, size, mode):
    x = duarray.arange(size) * 2
    before, given = x + 1, NESTS[nest](x[1:])
    assert duarray.adapt(strict)(given, again=given)[0] is given
    assert (x + before).tolist() == [1, *range(10, 2 * size + 7, 2)]


def test_an_adapted_function_may_change_its_containers():
    x = duarray.ones(3)
    items, table = [x], {"x": x}
    items.append(items)
    duarray.adapt(lambda a, b: (a.insert(0, 5), b.update(y=b["x"])))(items, table)
    assert items[0] == 5 and items[1] is table["x"] is table["y"] is x and items[2] is items


def test_an_adapted_function_keeps_subclasses_and_may_store_in_an_object_array():
    class Settings(dict):
        pass

    x = duarray.ones(3)
    cells = in_objects(duarray, x)
    kind = duarray.adapt(lambda a, b: (a.__setitem__(0, b["x"]), type(b))[1])(cells, Settings(x=x))
    assert kind is Settings and cells[0] is cells[1] is x


def test_adapting_a_class_leaves_its_instances_as_they_are():
    code = """
        import duarray as np, pandas, sklearn.utils
        table = np.adapt(pandas).DataFrame({"a": [1]})
        bunch = np.adapt(sklearn.utils).Bunch()
        bunch["a"] = np.ones(2)
        bunch["b"] = 2
        print(len(pandas.concat([table, table]).merge(table)), bunch.a, bunch.b)
    """
    assert run_python(code).stdout == "2 [1. 1.] 2\n"


def test_a_subclass_of_opencvs_keeps_its_own_attributes():
    code = """
        import os, cv2, duarray as np
        tracker = type("Tracker", (cv2.KalmanFilter,), {})(2, 1)
        tracker.history = history = [np.ones(3)]
        print(tracker.history is history, flush=True)
        os._exit(0)  # OpenCV would free a subclass's instance at the wrong address
    """
    assert run_python(code).stdout == "True\n"


def test_one_array_given_twice_is_one_view():
    x = duarray.ones(30)
    assert duarray.adapt(lambda a, b: a is b[0])(x, [x])


def test_adapt_takes_a_module_with_its_classes_and_submodules():
    package, part = types.ModuleType("package"), types.ModuleType("package.part")

    class Model:
        __module__ = "package"

        def __new__(cls, data):
            strict(data)
            return super().__new__(cls)

        def fit(self, data):
            return strict(data)

    vars(package).update(part=part, Model=Model, Error=KeyError, numpy=numpy, limit=3)
    part.strict = strict
    adapted, x = duarray.adapt(package), duarray.zeros((4, 9))
    model = adapted.Model(x[0])
    model.fit(x[1]), adapted.part.strict(x[2])
    assert x.sum(1).tolist() == [63, 63, 63, 0] and part.strict is strict
    assert isinstance(model, adapted.Model) and type("Own", (Model,), {}).__base__ is Model
    assert (adapted.Error, adapted.numpy, adapted.limit) == (KeyError, numpy, 3)
    assert duarray.adapt(adapted) is adapted


def test_an_adapted_function_pickles_and_binds():
    class Holder:
        method = duarray.adapt(strict)

    x, holder = duarray.zeros(20), Holder()
    assert holder.method(x)[0] is holder
    pickle.loads(pickle.dumps(duarray.adapt(strict)))(y := x * 0)
    assert x.sum() == y.sum() == 140


def test_adapt_names_what_it_cannot_take():
    with pytest.raises(TypeError, match="a function, a class or a module, not str"):
        duarray.adapt("cv2")
