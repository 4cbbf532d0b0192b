"""Every row of the op table, in every loop, against NumPy."""

import functools

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import duarray
import loops
from conftest import running, why_no_gpu
from duarray._dispatch import wrappers
from duarray._memory.devices import services
from duarray._settings import settings as duarray_settings
from duarray.backend._ops import OPS, ROWS
from duarray_cupy._codegen.source import generate
from duarray_numpy import SimBackend
from oracle import DTYPES, check, forget_plans, may_raise

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@pytest.fixture(params=["host", "compiled", "sim", "cuda"])
def strict(request, monkeypatch):
    """Each backend, where a fallback is an error."""
    monkeypatch.setattr(duarray_settings, "fallback", "raise")
    if request.param == "compiled":
        yield request.getfixturevalue("compiled")
    else:
        with running(request.param):
            yield


def test_every_numeric_ufunc_has_a_row_for_each_output():
    ufuncs = {value for value in vars(numpy).values() if isinstance(value, numpy.ufunc)}
    numeric = {ufunc for ufunc in ufuncs if ufunc.signature is None and loops.loops_of(ufunc)}
    assert {u.__name__ for u in numeric if len(ROWS.get(u, ())) != u.nout} == set()


@pytest.mark.parametrize("op", OPS, ids=str)
def test_a_row_spells_each_loop_and_nothing_untested(op):
    firsts = [loop[0] for loop in loops.loops_of(op.ufunc)]
    assert all(op.spelling(dtype) and dtype in DTYPES for dtype in firsts)
    assert set(op.cuda) <= {"e" if d.char == "e" else d.kind for d in firsts}


@each_dtype
def test_special_and_random_values(strict, dtype):
    loops.check_every_row(*loops.grid(dtype))


def test_every_float16(strict):
    values = numpy.arange(1 << 16, dtype=numpy.uint16).view(numpy.float16)
    values[numpy.isnan(values)] = numpy.nan
    rng = numpy.random.default_rng(0)
    loops.check_every_row(values, rng.permutation(values), rng.permutation(values))


@each_dtype
def test_drawn_values(strict, dtype):
    @settings(max_examples=8)
    @given(st.tuples(*[arrays(dtype, 32)] * 3))
    def run(operands):
        for values in operands:
            parts = values.view(values.real.dtype)
            parts[parts != parts] = numpy.nan if dtype.kind in "fc" else 0  # no odd payloads
        loops.check_every_row(*operands)

    run()


@each_dtype
def test_every_ufunc_promotes_or_refuses_as_numpy_does(device, dtype):
    def result_dtypes(np, ufunc, other):
        # The results are dropped unread, so no kernel is made for them.
        x, function = np.ones(9, dtype), wrappers.ufunc(ufunc) if np is duarray else ufunc
        y = np.ones(9, other) if isinstance(other, numpy.dtype) else other
        results = function(*[x, y, y][: ufunc.nin])
        return [each.dtype.char for each in (results if ufunc.nout > 1 else [results])]

    with may_raise(TypeError, at_most=0.6 if dtype.kind == "c" else 0.3) as errors:
        for ufunc in {op.ufunc for op in OPS} - {numpy.power}:  # a kernel checks its exponents
            for other in [*DTYPES, True, 2, 2.0, 2j] if ufunc.nin > 1 else [None]:
                check(functools.partial(result_dtypes, ufunc=ufunc, other=other), raises=errors)


@pytest.mark.parametrize("dtype", "?bQeD")
def test_every_row_that_reduces(strict, dtype):
    loops.check_every_reduction(dtype)


@pytest.mark.parametrize("dtype", "fd")
def test_whole_results_are_exact(device, dtype):
    n = numpy.arange(1.0, 201)
    k, digits = n - 100, n % 11
    cases = [
        ("log2", [2**k], k),
        ("log10", [10**digits], digits),
        ("cbrt", [n**3], n),
        ("hypot", [3 * n, 4 * n], 5 * n),
        ("exp2", [k], numpy.ldexp(1.0, k.astype(int))),
        ("power", [n * 0 + 2, k], numpy.ldexp(1.0, k.astype(int))),
        ("power", [n * 0 + 10, -digits], 1 / 10 ** digits.astype(int)),
        ("power", [n * 0 + 10, digits], 10 ** digits.astype(int)),
        ("power", [n * n, n * 0 + 0.5], n),
    ]
    for name, operands, exact in cases:
        got = getattr(duarray, name)(*[duarray.array(x.astype(dtype)) for x in operands])
        # NumPy's own vector loops miss a few of these, and there either answer will do.
        want = getattr(numpy, name)(*[x.astype(dtype) for x in operands])
        got = duarray.asnumpy(got)
        assert ((got == exact.astype(dtype)) | (got == want)).all(), name


@each_dtype
def test_every_cast(strict, dtype):
    loops.check_every_cast(dtype)


@each_dtype
def test_every_row_compiles_for_a_gpu(dtype, monkeypatch, tmp_path):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
    if not why_no_gpu():
        pytest.skip("the tests above have compiled every row for this GPU")
    from duarray_cupy import _compiler

    sources, prepare = set(), SimBackend.prepare

    def spy(self, device, kernel):
        sources.add(generate(kernel, 132 * 2048).text)
        return prepare(self, device, kernel)

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(SimBackend, "prepare", spy)
    forget_plans()
    with running("sim"):
        loops.check_every_row(*[values[:64] for values in loops.grid(dtype)])
    assert sources
    for source in sources:
        assert _compiler.build(source, 90, services()).startswith(b"\x7fELF")
