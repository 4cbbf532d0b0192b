"""Ufunc calls with every kind of operand and option, against NumPy."""

import operator
import os
import random
import warnings

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duarray
from duarray._settings import settings as duarray_settings
from oracle import DTYPES, check, error_of, may_raise, refused

COUNT = int(os.environ.get("CALLS", "300"))
UNARY = "negative isnan logical_not floor square invert modf frexp bitwise_count".split()
BINARY = "add subtract multiply less equal logical_and bitwise_or left_shift".split()
BINARY += "floor_divide divmod ldexp copysign gcd".split()
OPERATORS = "add sub mul truediv floordiv mod lshift and_ or_ xor lt eq ge".split()
NUMBERS = [True, 0, 1, 2, -1, 3, 300, -200, 2**40, 2**63, 2**70, 0.5, 2.0, 1e10, 1e300, 2j]
SHAPES = [(), (0,), (3, 0), (1,), (5,), (24,), (4, 6), (6, 1), (2, 3, 4)]
# Before 2.3, the dtype of `x ** y` depends on the value in a 0-d `y`. Ours never does.
OLD_POWER = numpy.lib.NumpyVersion(numpy.__version__) < "2.3.0"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def strict(backend, monkeypatch):
    """Each backend, where a fallback is an error. Gives how many random calls to try on it."""
    monkeypatch.setattr(duarray_settings, "fallback", "raise")
    return COUNT // 10 if backend == "cuda" else COUNT


class Operand:
    """A recipe for an array of small whole numbers, on which every op and cast is exact."""

    def __init__(self, rng, shape, dtype=None, real_too=True):
        dtype = rng.choice(DTYPES) if dtype is None else dtype
        self.steps = [rng.choice([1, 1, 1, -1, 2]) for _ in shape]
        extents = [n * abs(step) for n, step in zip(shape, self.steps, strict=True)]
        values = numpy.random.default_rng(rng.randrange(99)).integers(dtype != "?", 5, extents)
        self.values = numpy.array(values % 2 if dtype == "?" else values, dtype, order=rng.order)
        self.is_real = real_too and rng.random() < 0.15

    def make(self, np):
        whole = (numpy if self.is_real else np).array(self.values)
        return whole[(*[slice(None, None, step) for step in self.steps], ...)]

    def __repr__(self):
        return f"<{self.values.dtype}{self.values.shape} {self.steps} real={self.is_real}>"


def made(value, np):
    if type(value) is tuple:
        return tuple(made(item, np) for item in value)
    return value.make(np) if type(value) is Operand else value


def generator(seed):
    rng = random.Random(seed)
    rng.order = rng.choice("CF")  # strides from operands of mixed orders are unspecified
    return rng


def partner(rng, shape):
    """A number of any kind, or an array that usually broadcasts to `shape`."""
    choice = rng.random()
    if choice < 0.3:
        return rng.choice(NUMBERS)
    if choice < 0.45:
        return rng.choice(DTYPES).type(rng.choice([1, 2, 3]))
    fitting = tuple(rng.choice([n, n, 1]) for n in shape[rng.randint(0, len(shape)) :])
    other = rng.choice([shape, shape, shape, fitting, fitting, rng.choice(SHAPES)])
    return Operand(rng, other) if choice < 0.95 else Operand(rng, other).values.tolist()


def random_options(rng, ufunc, shape):
    options = {}
    if rng.random() < 0.5:
        shapes = [rng.choice([shape] * 6 + [(2, *shape), shape[1:]]) for _ in range(ufunc.nout)]
        outs = tuple(Operand(rng, each, rng.choice([None, "d", "D"])) for each in shapes)
        if rng.random() < 0.4:
            options["where"] = rng.choice([Operand(rng, shape, "?"), Operand(rng, shape[1:], "?")])
            options["where"] = rng.choice([options["where"]] * 5 + [False, 1, Operand(rng, shape)])
        elif ufunc.nout > 1 and rng.random() < 0.5:
            outs = (None, outs[1])
        options["out"] = outs if ufunc.nout > 1 or rng.random() < 0.3 else outs[0]
    if rng.random() < 0.25:
        options["dtype"] = rng.choice(DTYPES)
    elif rng.random() < 0.1:
        options["signature"] = rng.choice([t for t in ufunc.types if not set(t) & set("gGOmM")])
    if rng.random() < 0.3:
        options["casting"] = rng.choice(["no", "equiv", "safe", "same_kind", "unsafe", "unsafe"])
    if rng.random() < 0.25:
        options["order"] = rng.choice("CFAKfX")
    return options


def for_random_seeds(count, body, *, at_most):
    @settings(max_examples=count // 10)
    @given(st.integers(0, 2**32))
    def run(seed):
        for part in range(10):
            body(generator(f"{seed} {part}"), errors)

    with may_raise(TypeError, ValueError, OverflowError, at_most=at_most) as errors:
        run()


def check_described(program, *description, **options):
    try:
        check(program, **options)
    except AssertionError as error:
        error.add_note(repr(description))
        raise


def check_random_call(rng, errors):
    name, shape = rng.choice(UNARY + BINARY * 2), rng.choice(SHAPES)
    ufunc = getattr(numpy, name)
    inputs = [Operand(rng, shape, real_too=False), partner(rng, shape)][: ufunc.nin]
    rng.shuffle(inputs)
    options = random_options(rng, ufunc, shape)
    if options.get("casting") == "unsafe":  # casts out of range are unspecified
        inputs = [2 if type(x) in (int, float) and not 0 < x < 5 else x for x in inputs]
        name = "add" if name == "subtract" else "floor" if name == "negative" else name
    if "where" in options and name in ("less", "equal"):  # NumPy crashes on an int out of range
        inputs = [2 if type(x) is int else x for x in inputs]

    def program(np):
        keywords = {key: made(value, np) for key, value in options.items()}
        result = getattr(np, name)(*made(tuple(inputs), np), **keywords)
        out = keywords.get("out")
        return result, out, result is out

    check_described(program, name, inputs, options, raises=errors)


def check_random_operator(rng, errors):
    name, shape = rng.choice([*OPERATORS, "pow", "pow"]), rng.choice(SHAPES)
    inputs = [Operand(rng, shape, real_too=False), partner(rng, shape)]
    if rng.random() < 0.4 and hasattr(operator, f"i{name.rstrip('_')}"):
        name = f"i{name.rstrip('_')}"
    elif rng.random() < 0.5:
        inputs.reverse()
    if name.endswith("pow"):
        inputs = [3 if type(x) in (int, float) and abs(x) > 100 else x for x in inputs]
        if OLD_POWER and type(inputs[1]) is Operand and not inputs[1].values.ndim:
            inputs[1] = inputs[1].values[()]

    def program(np):
        results = []
        for _ in range(2):  # the second call takes the shortcuts that the first has taught
            first, second = made(tuple(inputs), np)
            result = getattr(operator, name)(first, second)
            results += [result, result is first]
        return results

    check_described(
        program, name, inputs, raises=errors, ulps=64 * name.endswith(("pow", "truediv"))
    )


def test_random_calls(strict):
    for_random_seeds(strict, check_random_call, at_most=0.75)


def test_random_operators(strict):
    for_random_seeds(strict, check_random_operator, at_most=0.6)


def test_repeated_calls_follow_their_operands(strict):
    def program(np):
        x, out, seen = np.arange(24, dtype="int8").reshape(4, 6), np.zeros((4, 6)), []
        for number in (2, 3, 1, 0, 100):
            row = np.array([number] * 6)[:: 1 if number else -1]
            seen += [x**number, x + row, x * np.float32(number), x < 2 * number, x[:1] + row[:1]]
            np.add(x, row, out=out)
            out += row
            seen += [out.copy(), np.multiply(out, number, out) is out, (x * 1.0) ** (number % 3)]
        return seen

    check(program)


@pytest.mark.parametrize(("late", "error"), [(-1, ValueError), (300, OverflowError)])
def test_a_repeated_call_still_checks_its_number(strict, late, error):
    def program(np):
        x = np.arange(24, dtype="int8")
        earlier = [x**number for number in (2, 3, 3)]
        with pytest.raises(error):
            x**late
        return earlier

    check(program)


def test_a_number_may_stand_on_the_left(strict):
    def program(np):
        x = np.arange(24, dtype="float32")
        numbers = [numpy.float64(2), numpy.float64(3), numpy.float32(4), 5.0, 6.0, 7, 8]
        return [
            (n - y, np.subtract(n, y), numpy.subtract(n, y)) for n in numbers for y in (x, x[:3])
        ]

    check(program)


def test_tiny_matrix_products(host):
    check(lambda np: [np.array([1, 2]) @ np.array(b) for b in ([3, 4], [[3], [4]])])
    check(lambda np: np.array([1, 2]) @ np.array([1, 2, 3]), raises=ValueError)


def test_negative_integer_exponents_raise_unless_masked(strict):
    def masked(np):
        x, exponent = np.arange(24), np.arange(24) % 5 - 1
        return np.power(x, exponent, out=np.zeros(24, int), where=exponent >= 0)

    def repeated(np):
        earlier = [np.arange(24) ** (np.arange(24) - shift) for shift in (0, 0)]
        with pytest.raises(ValueError):
            np.arange(24) ** (np.arange(24) - 1)
        return earlier

    check(masked)
    check(repeated)


def test_outputs_may_overlap_inputs(strict):
    def program(np):
        x, y = np.arange(1.0, 25), np.arange(24.0) % 5 + 1
        np.add(x[:-1], x[1:], out=x[1:])
        np.divmod(x, y, out=(y, x))
        np.negative(x[::-1], out=x, where=y > 2)
        np.modf(x / 4, y)
        return x, y

    check(program)


def test_a_mask_needs_no_out(strict):
    def program(np):
        x = np.arange(24.0)
        return np.where(x > 3, np.sqrt(x - 3, where=x > 3), 0)

    check(program)


def test_a_read_only_output_is_refused(strict):
    for size in (3, 24):

        def program(np, size=size):
            x = np.arange(24.0)
            x.flags.writeable = False
            return np.add(1, x[:size], out=x[:size])

        check(program, raises=ValueError)


def categories(program, np):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        numpy.array(program(np))
    return [(warning.category, warning.filename) for warning in caught]


@pytest.mark.parametrize(
    "program",
    [
        lambda np: np.add(np.ones(24, "D"), 1, out=np.ones(24), casting="unsafe"),
        lambda np: np.add(np.ones(24, "D"), 1, dtype="d", casting="unsafe"),
        lambda np: np.negative(np.ones(24), where=np.ones(24, bool)),
        lambda np: np.negative(np.ones(24), where=np.ones(24, bool), out=None),
        lambda np: np.divide(1, np.zeros(24), out=np.ones(24), where=np.zeros(24, bool)),
    ],
)
def test_calls_warn_as_in_numpy(strict, program):
    assert categories(program, duarray) == categories(program, numpy)


@pytest.mark.parametrize("kind", ["divide", "invalid", "over"])
def test_errstate_raises_from_the_statement(backend, kind):
    def program(np):
        x, reached = np.arange(24.0), []
        try:
            with np.errstate(**{"all": "ignore", kind: "raise"}):
                for step in (lambda: 1 / x, lambda: np.sqrt(-x), lambda: x * 1e308):
                    reached.append(step())
        except FloatingPointError as error:
            reached.append(str(error))
        return reached

    check(program)


def test_deferred_work_warns_late_under_the_errstate_of_its_own_line(host):
    x = duarray.arange(24.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loud = 1 / x
        with duarray.errstate(invalid="ignore"):
            quiet = duarray.sqrt(-loud)
    with duarray.errstate(all="ignore"), pytest.warns(RuntimeWarning) as caught:
        duarray.asnumpy(quiet)
    assert [str(warning.message) for warning in caught] == ["divide by zero encountered in divide"]


@pytest.mark.parametrize(
    "program",
    [
        lambda np: np.subtract.outer(np.arange(5), np.arange(6.0)),
        lambda np: np.multiply.outer(np.arange(12).reshape(3, 4).T, np.arange(6).reshape(2, 3)),
        lambda np: np.add.outer(np.arange(24, dtype="int8"), 300),
        lambda np: np.add.outer([1, 2], np.arange(24), dtype="float32"),
        lambda np: np.divmod.outer(np.arange(9), np.arange(1, 4)),
        lambda np: np.less.outer(np.arange(9), np.arange(4), out=np.ones((9, 4))),
        lambda np: np.add.outer(np.arange(24), np.arange(0)),
        refused(ValueError, lambda np: np.add.outer(np.ones((1,) * 33), np.ones((9,) + (1,) * 32))),
        refused(ValueError, lambda np: np.negative.outer(np.arange(9), np.arange(9))),
    ],
)
def test_outer(device, program):
    check(program, raises=error_of(program))


def test_an_operand_may_opt_out_of_ufuncs(device):
    class Reflecting:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "reflected"

    check(lambda np: np.arange(24) + Reflecting())


def test_a_mask_may_take_the_call_over(host):
    class Overriding:
        def __array_ufunc__(self, ufunc, method, *inputs, **options):
            return "taken over"

    check(lambda np: np.negative(np.arange(24), out=None, where=Overriding()))


def test_rows_of_a_large_host_array_need_no_kernel(host):
    values = numpy.random.default_rng(0).random((6, 6))

    def eliminate(a):
        for k in range(6):
            for i in range(k + 1, 6):
                a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
            a[k] = numpy.negative(a[k], out=a[k])
        return a

    x = duarray.array(values)
    with duarray.profile() as profile:
        eliminate(x)
    assert profile.kernels == 0
    numpy.testing.assert_array_equal(duarray.asnumpy(x), eliminate(values))


def test_a_small_write_comes_after_pending_reads_and_reaches_the_device(mode):
    def program(np):
        x = np.array(numpy.arange(24.0))
        before = x * 2
        x[:3] += 1
        total = (x + 1).sum()
        x[3:6] = x[:3]
        return before, total, x * 2

    check(program)


@pytest.mark.parametrize("length", [20, 21])
def test_a_read_only_output_of_the_wrong_dtype_raises_what_numpy_does(backend, length):
    def program(np):
        out = np.arange(20)
        out.flags.writeable = False
        return np.add(np.ones(length), 0.5, out=out)

    check(program, raises=ValueError)


def test_a_complex_number_keeps_an_infinite_part_beside_a_nan(mode):
    def program(np):
        with numpy.errstate(all="ignore"):
            return [np.zeros(n, complex) + complex(numpy.inf, numpy.nan) for n in (3, 30)]

    check(program)
