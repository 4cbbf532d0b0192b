"""`duarray.array_api`, alone and under libraries that are written to the standard."""

import json
import pickle

import numpy
import pytest

import duarray
import duarray.array_api as xp
from oracle import assert_same_values, run_python

VALUES = numpy.random.default_rng(0).integers(0, 5, (4, 6)).astype(float)
SQUARE = VALUES @ VALUES.T + numpy.eye(4)
REDUCTIONS = "all any argmax argmin count_nonzero max mean min prod std sum var".split()
SCALARS = {
    **{name: lambda np, x, name=name: getattr(np, name)(x) for name in REDUCTIONS},
    "every axis": lambda np, x: np.sum(x, axis=(0, 1)),
    "the only axis": lambda np, x: np.max(x[0], axis=-1),
    "0-d reduction": lambda np, x: np.sum(x[0, 0, ...]),
    "empty reduction": lambda np, x: np.sum(x[:0]),
    "0-d ufunc": lambda np, x: np.sqrt(np.sum(x)),
    "ufunc method": lambda np, x: np.add.reduce(x, None),
    "operators": lambda np, x: -((2 / np.sum(x)) ** 2) + abs(np.max(x)) * np.asarray(3.0) ** 3,
    "comparison": lambda np, x: (np.sum(x) > 1) & True,
    "empty index": lambda np, x: np.sum(x)[()],
    "clip": lambda np, x: np.clip(np.sum(x), 0, 1),
    "vecdot": lambda np, x: np.vecdot(x[0], x[1]),
    "matmul": lambda np, x: np.matmul(x[0], x[1]),
    "det": lambda np, x: np.linalg.det(x),
    "slogdet": lambda np, x: np.linalg.slogdet(x).logabsdet,
    "vector_norm": lambda np, x: np.linalg.vector_norm(x),
    "trace": lambda np, x: np.linalg.trace(x),
}


@pytest.mark.parametrize("case", SCALARS)
def test_a_scalar_is_a_0d_array_on_its_operands_device(backend, case):
    x = duarray.array(SQUARE)
    got = SCALARS[case](xp, x)
    assert type(got) is duarray.duarray and got.device == x.device
    assert_same_values(duarray.asnumpy(got), numpy.array(SCALARS[case](numpy, SQUARE)), rtol=1e-12)


def test_a_0d_array_from_elsewhere_still_gives_numpys_scalars(backend):
    x = duarray.array(2.0)
    assert xp.asarray(x) is x and type(x * 2) is type(x[()]) is numpy.float64


def test_a_full_reduction_does_not_wait_for_the_device(device):
    x = duarray.array(VALUES)
    with duarray.profile() as p:
        centred = x - xp.mean(x) / xp.ones(1)
    assert p.bytes_to_host == 0
    assert_same_values(duarray.asnumpy(centred), VALUES - VALUES.mean(), rtol=1e-14)


@pytest.mark.parametrize("axis", [0, -1])
def test_descending_sorts_are_stable(device, axis):
    x, order = duarray.array(VALUES), numpy.argsort(-VALUES, axis, stable=True)
    assert xp.argsort(x, axis=axis, descending=True).tolist() == order.tolist()
    assert xp.sort(x, axis=axis, descending=True).tolist() == (-numpy.sort(-VALUES, axis)).tolist()
    assert xp.argsort(x, axis=axis).tolist() == numpy.argsort(VALUES, axis, stable=True).tolist()


def test_where_the_standard_departs_from_numpy(backend):
    x = xp.asarray(VALUES, dtype=xp.float32)
    assert xp.clip(x, xp.asarray(VALUES[0]), 3).dtype == xp.float32
    assert xp.finfo(x).bits == 32 and xp.iinfo(xp.astype(x, xp.int8)).max == 127
    assert xp.unique_values(xp.astype(x, int)).tolist() == [0, 1, 2, 3, 4]
    assert xp.expand_dims(x).shape == (1, 4, 6)
    assert xp.take_along_axis(x, xp.argsort(x)).tolist() == numpy.sort(VALUES).tolist()
    assert [grid.shape for grid in xp.meshgrid(x[0], x[:, 0])] == [(4, 6), (4, 6)]
    assert xp.fft.rfftfreq(4, d=0.5, dtype=xp.float32).tolist() == [0, 0.5, 1]
    assert xp.linalg.eigvals(x[:, :4]).dtype == xp.linalg.eig(xp.eye(2, dtype="f"))[1].dtype == "F"


def test_asarray_copies_only_when_it_must_or_is_told_to(host):
    x = xp.asarray(VALUES, device="sim")
    assert xp.asarray(x, device="sim", copy=False) is x
    assert not duarray.shares_memory(xp.asarray(x, device="sim", copy=True), x)
    assert xp.asarray(x, device="sim:1").device == "sim:1"
    assert xp.astype(x, xp.int8, device="cpu").device == "cpu"
    with pytest.raises(ValueError, match="avoid a copy"):
        xp.asarray(x, device="cpu", copy=False)


def test_inspection(backend):
    info, real = xp.__array_namespace_info__(), numpy.__array_namespace_info__()
    device = xp.ones(20).device
    assert info.default_device() == device and {device, "cpu"} <= set(info.devices())
    assert [xp.ones(20, device=each).device for each in info.devices()] == list(info.devices())
    assert info.capabilities() == real.capabilities()
    assert info.default_dtypes(device=device) == real.default_dtypes()
    assert info.dtypes(device=device, kind="integral") == real.dtypes(kind="integral")
    with pytest.raises(ValueError, match="not understood"):
        info.dtypes(device="abacus")


def test_the_namespace_is_found_and_pickles(host):
    x = duarray.ones(3)
    assert x.__array_namespace__(api_version=numpy.__array_api_version__) is xp
    assert xp.__array_api_version__ == numpy.__array_api_version__
    with pytest.raises(ValueError, match="not supported"):
        x.__array_namespace__(api_version="1999.12")
    for function in (xp.sum, xp.add, xp.sort, xp.linalg.solve, xp.fft.fftfreq):
        assert pickle.loads(pickle.dumps(function)) is function


def test_it_is_imported_on_first_use():
    code = """
        import sys, duarray
        print("duarray.array_api" in sys.modules, duarray.array_api.sum(duarray.ones(2)).shape)
        print("array_api_compat" in sys.modules)
    """
    assert run_python(code).stdout == "False ()\nFalse\n"


def test_array_api_compat(device):
    compat = pytest.importorskip("array_api_compat")
    x = duarray.array(VALUES)
    assert compat.array_namespace(x, 2.0) is xp and compat.device(x) == f"{device}:0"
    moved = compat.to_device(x, "cpu")
    assert compat.device(moved) == "cpu" and moved.tolist() == VALUES.tolist()
    assert compat.is_array_api_obj(x) and not compat.is_lazy_array(x)


# SciPy reads its switch at import, so these run in a process of their own.
DISPATCHED = """
    import json, sys
    import numpy, scipy.fft, scipy.special, sklearn
    from sklearn.decomposition import PCA
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import MinMaxScaler
    import duarray

    sklearn.set_config(array_api_dispatch=True)
    calls = {
        "PCA": lambda x, y: PCA(3, svd_solver="full").fit(x).transform(x),
        "PCA by default": lambda x, y: PCA(3).fit_transform(x),
        "PCA by variance": lambda x, y: PCA(0.9, svd_solver="full").fit_transform(x),
        "Ridge": lambda x, y: Ridge(solver="svd").fit(x, y).predict(x),
        "Ridge by default": lambda x, y: Ridge().fit(x, y).predict(x),
        "weighted Ridge": lambda x, y: Ridge(solver="svd").fit(x, y, abs(y)).predict(x),
        "MinMaxScaler": lambda x, y: MinMaxScaler().fit_transform(x),
        "softmax": lambda x, y: scipy.special.softmax(x, axis=1),
        "softmax of all": lambda x, y: scipy.special.softmax(x),
        "logsumexp": lambda x, y: scipy.special.logsumexp(x, axis=1),
        "fft": lambda x, y: scipy.fft.ifft(scipy.fft.fft(x) * 2),
        "rfftn": lambda x, y: scipy.fft.fftshift(scipy.fft.rfftn(x)),
    }
    rng = numpy.random.default_rng(0)
    x = rng.normal(size=(6000, 16)) * numpy.arange(1, 17)
    y = x @ rng.normal(size=16) + 3
    ours = [duarray.array(each, device=sys.argv[1]) for each in (x, y)]
    report = {}
    for name, call in calls.items():
        with duarray.profile() as p:
            got = call(*ours)
        want = call(x, y)
        error = abs(duarray.asnumpy(got) - want).max() / abs(want).max()
        report[name] = [got.device, p.bytes_to_host, p.fallbacks, error]
    print(json.dumps(report))
"""


def test_scipy_and_scikit_learn_compute_on_the_device(device):
    pytest.importorskip("sklearn")
    report = json.loads(run_python(DISPATCHED, device, SCIPY_ARRAY_API="1").stdout)
    for name, (where, downloaded, fallbacks, error) in report.items():
        assert (name, where, fallbacks) == (name, f"{device}:0", {})
        assert downloaded < 1024, name  # the results of checks, and a few singular values
        assert error < 1e-10, name
