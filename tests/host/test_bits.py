"""The host gives NumPy's bits, however it runs the work and on however many threads."""

import itertools
import math
import warnings

import numpy
import pytest

import duarray
from compiling import AT_ONCE, PLANNED, patched
from duarray._native.core import the_tape as tape
from oracle import DTYPES, check

WAYS = {
    "entry by entry": [(tape, "kernel_cost", math.inf), (tape, "threads", 3)],
    "one thread": [*PLANNED, (tape, "threads", 1)],
    "compiled": [*AT_ONCE, (tape, "threads", 5)],
}
SHAPES = [(70_001,), (9, 8200), (8200, 9), (130, 131), (3, 50, 140), (41, 5, 3, 17)]


@pytest.fixture(autouse=True, params=WAYS)
def way(request, host):
    with patched(WAYS[request.param]):
        yield


def sample(shape, dtype="d", seed=0):
    """Of many magnitudes, so that any other order of a sum shows."""
    rng = numpy.random.default_rng(seed)
    parts = rng.normal(size=(2, *shape)) * 10.0 ** rng.integers(-2, 2, shape)
    with numpy.errstate(all="ignore"):
        if numpy.dtype(dtype).kind == "c":
            return (parts[0] + 1j * parts[1]).astype(dtype)
        return parts[0].astype(dtype if numpy.dtype(dtype).kind == "f" else int).astype(dtype)


def sets_of_axes(rank):
    return [
        axes for count in range(rank) for axes in itertools.combinations(range(rank), count + 1)
    ]


@pytest.mark.parametrize("dtype", "efdD")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_sums_means_and_products_over_any_axes(shape, dtype):
    values, weights = sample(shape, dtype), sample(shape[-1:], dtype, 1)

    def program(np):
        x, w = np.array(values), np.array(weights)
        return [
            (x.sum(axes), (x * w).sum(axes), (x.T - 1).mean(axes), (1 + x / 4096).prod(axes))
            for axes in sets_of_axes(len(shape))
        ]

    check(program)


@pytest.mark.parametrize("dtype", "fdF")
def test_sums_whose_terms_do_not_run_on_in_memory(dtype):
    values = sample((150, 37, 11), dtype)

    def program(np):
        x = np.array(values)
        inner = x[1:-1, 1:, :-1]
        sums = (inner**2).sum(), (inner + 1).sum((0, 1)), (inner - 1).sum((1, 2)), inner.sum()
        return sums, (np.roll(x, 1, 1) * x).sum(), x[::-1].sum(0), x.sum(1, initial=3)

    check(program)


def test_sums_that_numpy_casts_in_pieces():
    singles, whole = sample((3, 20_000), "f"), sample((3, 20_000), "l") * 3**30

    def program(np):
        x, n = np.array(singles), np.array(whole)
        return x.sum(dtype="d"), x.sum(0, "d"), n.mean(), n.mean(1), (x > 0).mean(), (x > 0).sum(1)

    check(program)


def test_spreads_and_a_softmax():
    values = sample((200, 300))

    def program(np):
        x = np.array(values)
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True), x.std(), x.var(0), (x * 2).std(1)

    check(program)


def test_a_product_that_meets_zero_first_stays_zero():
    assert duarray.arange(1e6).prod() == 0


def test_the_first_extreme_wins_in_any_leaf():
    values = numpy.tile(sample((5000,)), (4, 8))
    values[2, [17_000, 33_000]] = numpy.nan

    def program(np):
        x = np.array(values)
        return (x * 2).argmax(1), (x + 0).argmin(), (x.T * 1).argmin(0), abs(x).max(1)

    check(program)


@pytest.mark.parametrize("dtype", "efdD")
def test_transcendentals_in_any_layout(dtype):
    values = sample((120, 90), dtype)

    def program(np):
        x = np.array(values)
        views = x, x.T, x[::-1, ::-1], x[:, ::3], x[:, 5:6] + x[0]
        powers = (abs(x) + 1) ** np.resize([2, 0.5, -1, 0.3], (120, 1)).astype(dtype)
        functions = np.exp, np.arctan, np.log10, np.tan, np.cos
        return [f(view) + 1 for f in functions for view in views], powers

    check(program)


@pytest.mark.parametrize("exponent", [2, 0.5, -1])
def test_an_array_of_equal_exponents_is_no_scalar(exponent):
    values = abs(sample((40, 500)))

    def program(np):
        x, column = np.array(values), np.array(numpy.full((40, 1), exponent, float))
        spread = x ** np.broadcast_to(column, x.shape).copy()
        return spread, x ** np.full_like(x, exponent), x ** (column[0] + 0)

    check(program)


def test_a_complex_product_rounds_as_numpy_s_over_a_temporary():
    first, second = sample((40_000,), "D"), sample((40_000,), "D", 1)

    def program(np):
        a, b = np.array(first), np.array(second)
        named = b + 1
        return a * (b + 1), (a + 1) * (b + 1), a * named, (1 + 2.1j) * (b + 1), a * (b + 1)[::-1]

    check(program)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_formula_over_rows_of_any_length(dtype):
    values = sample((5, 300), dtype)

    def program(np):
        x = np.array(values)
        rows = [x[:, :length] for length in (3, 8, 17, 64, 65, 129, 299)]
        return [np.where(row == row[0], row * row, row + row[:, :1]) + row for row in rows]

    check(program)


@pytest.mark.parametrize("dtype", "?hfdD")
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99, 1])
def test_reads_and_writes_by_a_mask(dtype, share):
    values, chosen = sample((67, 45), dtype), numpy.random.default_rng(0).random((67, 45)) < share

    def program(np):
        x, y, mask = np.array(values), np.array(values), np.array(chosen)
        x[mask] = x[mask][::-1].copy()
        y[mask] = 1
        return x, y, (x + x)[~mask]

    check(program)


def test_a_mask_with_the_wrong_count_of_values_is_refused():
    def program(np):
        x = np.arange(100.0)
        x[x > 50] = np.ones(48)

    check(program, raises=ValueError)


@pytest.mark.parametrize(("shift", "axis"), [(-3, -1), (0, 1), ((2, -70), (2, 0)), (5, None)])
def test_roll(shift, axis):
    values = sample((6, 7, 20))

    def program(np):
        x = np.array(values)
        return [np.roll(each, shift, axis) for each in (x, x * 2, x.T, x[1:, ::2], x[:1, :1])]

    check(program)


def caught_from(program, np):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        program(np).tolist()
    return sorted({(each.filename, each.lineno, str(each.message)) for each in caught})


def test_a_warning_names_the_op_and_the_line_that_caused_it():
    values = numpy.ones(30_000)
    values[[100, 20_000, 29_999]] = 0, numpy.nan, -1e300

    def program(np):
        x = np.array(values)
        harmless = x / 2 + np.maximum(x, 0) * (x < 1)
        chosen = np.where(x != 0, 1 / x, 0)
        root = np.sqrt(x) + harmless
        with np.errstate(over="ignore"):
            quiet = x * x
        root += x * 1e10
        return root + chosen + np.isinf(quiet) + (x.reshape(100, -1) * 2).argmin(0).sum()

    expected = caught_from(program, numpy)
    assert len(expected) == 3
    assert caught_from(program, duarray) == expected
