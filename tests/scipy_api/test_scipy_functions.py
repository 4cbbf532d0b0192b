"""`duarray.scipy` gives SciPy's results, and keeps its listed functions' data on the device."""

import importlib
import warnings

import numpy
import pytest

import duarray
from duarray._settings import settings
from oracle import assert_same_values
from scipy_calls import DECLINED, ON_THE_DEVICE, REFUSED, Data

scipy = pytest.importorskip("scipy")

from duarray import scipy as ours  # noqa: E402
from duarray._scipy import mirror, special, table  # noqa: E402
from random_filters import FAMILIES, check_family  # noqa: E402
from scipy_checks import check_special, compare, special_operands  # noqa: E402


@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_it_runs_on_the_device(name, device):
    compare(ON_THE_DEVICE[name])
    data = Data(duarray)
    duarray.synchronize()
    with duarray.profile() as p:
        result = ON_THE_DEVICE[name](ours, data)
        duarray.synchronize()
    first = result[0] if isinstance(result, (tuple, list)) else result
    assert isinstance(first, numpy.generic) or first.device == data.image.device
    assert p.bytes_to_host <= 500  # weights, and the answers to checks


@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_it_may_move_there(name, offloading):
    compare(ON_THE_DEVICE[name])


def test_the_host_gives_scipys_bits_in_our_arrays(host):
    for name, call in ON_THE_DEVICE.items():
        got, want = call(ours, Data(duarray)), call(scipy, Data(numpy))
        first = got[0] if isinstance(got, (tuple, list)) else got
        assert type(first) is duarray.duarray or isinstance(first, numpy.generic), name
        numpy.testing.assert_equal(got, want, name)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_filters(family, device, monkeypatch):
    monkeypatch.setattr(settings, "fallback", "allow")
    check_family(family, range(60, 160))


def test_every_listed_function_is_called_above():
    for module in mirror.CHAPTERS:
        importlib.import_module(f"duarray.{module}")
    assert table.FUNCTIONS.keys() <= {f"scipy.{name.split()[0]}" for name in ON_THE_DEVICE}


@pytest.mark.parametrize("name", DECLINED)
def test_the_rest_is_a_visible_fallback(name, device, monkeypatch):
    with pytest.raises(RuntimeError, match="runs on the host"):
        DECLINED[name](ours, Data(duarray))
    monkeypatch.setattr(settings, "fallback", "allow")
    compare(DECLINED[name])


@pytest.mark.parametrize(
    "name",
    [
        "ndimage.zoom output",
        "sobel of a mask",
        "type 1",
        "minkowski",
        "a small valid part",
        "a transposed solve",
    ],
)
def test_declined_arguments_move_nothing(name, offloading):
    data = Data(numpy)
    data.image, data.mask = duarray.array(data.image), duarray.array(data.mask)
    with duarray.profile() as p:
        DECLINED[name](ours, data)
    assert p.bytes_to_device == 0


@pytest.mark.parametrize("name", REFUSED)
def test_errors_are_scipys(name, backend):
    compare(REFUSED[name][1], raises=REFUSED[name][0])


def test_an_output_is_written_in_order(mode):
    def program(s, d):
        before = d.image + 1
        assert s.ndimage.uniform_filter(d.bytes, 3, d.image) is d.image
        return d.image * 2, before

    compare(program)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("op", special.OPS, ids=str)
def test_a_special_function_is_within_its_ulps(op, dtype, device):
    check_special(op, dtype)


@pytest.mark.parametrize("op", special.OPS, ids=str)
def test_a_special_function_has_scipys_bits_on_the_host(op, compiled):
    for dtype in "fd":
        operands = special_operands(op, dtype)
        with warnings.catch_warnings(action="error"):
            got = getattr(ours.special, op.name)(*[duarray.array(x) * 1 for x in operands]) * 1
            assert_same_values(duarray.asnumpy(got), op.ufunc(*operands))


def test_special_functions_fuse(device):
    x = duarray.linspace(0, 1, 1000)
    duarray.synchronize()
    with duarray.profile() as p:
        y = ours.special.erf(2 * x) + scipy.special.expit(x)
        duarray.synchronize()
    assert p.kernels == 1 and y[0] == 0.5


def test_scipys_error_state_applies_at_the_statement(backend):
    x = duarray.zeros(1000)
    with ours.special.errstate(all="raise"), pytest.raises(ours.special.SpecialFunctionError):
        ours.special.gammaln(x)


def test_a_later_error_state_does_not_reach_pending_work(offloading):
    pending = ours.special.gammaln(duarray.zeros(1000)) + 1
    with ours.special.errstate(all="raise"):
        assert pending.sum() == numpy.inf


def test_a_filter_leaves_the_warnings_state_alone(device):
    image = Data(duarray).image
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(3):
            warnings.warn("once for this line", stacklevel=1)
            ours.ndimage.sobel(image)
    assert len(caught) == 1


def test_an_old_path_leads_to_the_same_function():
    with warnings.catch_warnings(action="ignore"):
        assert ours.ndimage.filters.gaussian_filter is ours.ndimage.gaussian_filter
