"""`duarray` and its submodules offer NumPy's names, and those pass for NumPy's objects."""

import importlib
import inspect
import pickle
import pkgutil
import sys
import warnings

import numpy
import pytest

import duarray
from oracle import check, run_python

NOT_FOR_USERS = ("._", ".tests", ".conftest", ".f2py.", ".distutils", ".mypy_plugin", ".core.")


def public_modules(package=numpy):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not any(part in found.name for part in NOT_FOR_USERS):
            yield found.name
            if found.ispkg:
                yield from public_modules(importlib.import_module(found.name))


MODULES = ["numpy", *public_modules()]


def can_pickle(value):
    try:
        return pickle.loads(pickle.dumps(value)) is value
    except (pickle.PicklingError, TypeError, AttributeError):
        return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODULES)
def test_module_has_numpys_names_and_they_pickle(name):
    real, ours = (importlib.import_module(top + name[5:]) for top in ("numpy", "duarray"))
    public = getattr(real, "__all__", [n for n in vars(real) if not n.startswith("_")])
    assert set(ours.__all__) <= set(public) and set(ours.__all__) <= set(dir(ours))
    assert not hasattr(real, "__all__") or list(ours.__all__) == list(real.__all__)
    for member in ours.__all__:
        value = getattr(ours, member)
        assert can_pickle(value) or not can_pickle(getattr(real, member)), member


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODULES[1:])
def test_no_helper_of_ours_is_public_in_a_submodule(name):
    real, ours = (importlib.import_module(top + name[5:]) for top in ("numpy", "duarray"))
    assert not [n for n in vars(ours) if not n.startswith("_") and not hasattr(real, n)]


def test_own_names_are_the_documented_ones():
    documented = (
        "duarray Device SyncState asnumpy prefetch synchronize profile device ElementwiseKernel "
        "ReductionKernel RawKernel fuse cuda data_parallel array_api backend dask "
        "adapt scipy"
    )
    public = {name for name in (*dir(duarray), *vars(duarray)) if not name.startswith("_")}
    assert public - set(dir(numpy)) - set(vars(numpy)) <= set(documented.split())


def test_every_form_of_import_works_in_a_new_process():
    code = """
        from duarray.linalg import norm
        from duarray.lib.stride_tricks import sliding_window_view
        import duarray.polynomial.chebyshev as chebyshev
        from duarray import *
        import duarray
        assert linalg.norm is norm and duarray.polynomial.chebyshev is chebyshev
        assert emath.sqrt(-4) == 2j
        print(type(sliding_window_view(arange(4), 2)).__name__, norm(array([3, 4])))
    """
    assert run_python(code).stdout == "duarray 5.0\n"


def test_missing_names_fail_as_in_numpy():
    with pytest.raises(AttributeError, match="was removed"):
        duarray.Inf  # noqa: B018
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("duarray.nothing")


def test_deprecated_name_warns_at_each_use():
    def warnings_from(np):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = [hasattr(np, name) for name in ("chararray", "bytes") * 2]
        return found, [each.category for each in caught]

    assert warnings_from(duarray) == warnings_from(numpy)


def test_functions_pass_for_numpys():
    assert {duarray.sum: 1, duarray.add: 2} == {numpy.sum: 1, numpy.add: 2}
    assert duarray.sum != duarray.prod
    assert inspect.signature(duarray.linalg.norm) == inspect.signature(numpy.linalg.norm)
    assert (duarray.mean.__name__, duarray.mean.__doc__) == ("mean", numpy.mean.__doc__)
    assert isinstance(duarray.add, duarray.ufunc)


def test_only_functions_that_numpy_binds_become_methods():
    def program(np):
        class Holder(list):
            make, total = np.array, np.sum

        return Holder([1, 2]).make([3, 4]), Holder([1, 2]).total()

    check(program)


def test_users_table_of_overrides_finds_numpys_function(mode):
    def program(np):
        handled = {np.concatenate: "joined", np.isclose: "compared", np.clip: "clipped"}

        class Container:
            def __array_function__(self, function, types, args, kwargs):
                return handled[function]

        x = np.arange(20.0)
        return np.concatenate([x, Container()]), np.isclose(x, Container()), np.clip(Container(), x)

    check(program)


@pytest.mark.parametrize("module", [numpy, duarray])
def test_like_makes_our_array_on_the_same_device(module, device):
    prototype = duarray.ones(10, device="sim:1")
    for made in (module.zeros(12, like=prototype), module.array([1, 2], like=prototype)):
        assert type(made) is duarray.duarray
        assert made.device == "sim:1"


def test_nditer_writes_to_our_arrays(mode):
    def program(np):
        x = np.arange(12.0) * 2
        with np.nditer(x, op_flags=["readwrite"]) as elements:
            for element in elements:
                element[...] += 1
        return x, isinstance(elements, np.nditer)

    check(program)


SMALL_WORK = {
    "np.sum(x)": 2,
    "x.sum(axis=0)": 2,
    "np.dot(v, v)": 2,
    "x.reshape(3, 2)": 2,
    "np.zeros((2, 2))": 3,
    "np.zeros_like(v)": 4,
    "np.array([1, 2])": 2,
    "np.concatenate([v, v])": 4,
    "x.T": 1,
    "len(x)": 1,
    "x[1]": 1,
    "x[1, 2]": 1,
    "x[1] = v": 1,
    "v[0] = 1.0": 1,
    "big[3, 1]": 3,
    "big[3, 1] = 2.0": 3,
    "list(big[:, 0])": 25,  # none for each of its 50 elements
    "big[3]": 5,
    "big[3] = v": 4,
}


@pytest.mark.parametrize("statement", SMALL_WORK)
def test_small_host_work_takes_few_python_calls(statement, host):
    names = {"np": duarray, "x": duarray.ones((2, 3)), "v": duarray.ones(3)}
    names["big"] = duarray.asarray(numpy.ones((50, 3)))
    code, calls = compile(statement, "<statement>", "exec"), []
    exec(code, names)

    def count(frame, event, argument):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("duarray"):
            calls.append(frame.f_code.co_name)

    sys.setprofile(count)
    try:
        exec(code, names)
    finally:
        sys.setprofile(None)
    assert len(calls) <= SMALL_WORK[statement], calls


def test_array_that_numpys_code_makes_from_a_scalar_is_ours(device):
    kept = duarray.linalg.norm(duarray.ones((4, 4)), keepdims=True)
    assert (type(kept), kept.device, kept.tolist()) == (duarray.duarray, f"{device}:0", [[4]])


def test_making_a_view_runs_nothing_on_the_device(device):
    x = duarray.ones((6, 6))
    with duarray.profile() as profile:
        windows = duarray.lib.stride_tricks.sliding_window_view(x, (2, 3))
    assert (windows.shape, windows.device) == ((5, 4, 2, 3), x.device)
    assert (profile.kernels, profile.bytes_to_device, profile.bytes_to_host) == (0, 0, 0)
