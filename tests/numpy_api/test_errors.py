"""An error has NumPy's type, and the user's code that raised it is not run again."""

import warnings

import numpy
import pytest

import duarray
from oracle import check


def objects(callback):
    kind = type("Element", (), dict.fromkeys(["__radd__", "__lt__", "__gt__"], callback))
    return numpy.array([kind() for _ in range(4)])


def with_errstate(np, x, callback):
    with numpy.errstate(all="call", call=callback):
        np.unwrap(x, period=0)


CALLERS = {
    "fromfunction": lambda np, x, f: np.fromfunction(f, (30, 30)),
    "piecewise": lambda np, x, f: np.piecewise(x, [x > 0], [f]),
    "apply_along_axis": lambda np, x, f: np.apply_along_axis(f, 0, x),
    "a class": lambda np, x, f: np.apply_along_axis(type("Row", (), {"__init__": f}), 0, x),
    "frompyfunc": lambda np, x, f: numpy.frompyfunc(f, 1, 1)(x),
    "its outer": lambda np, x, f: numpy.frompyfunc(f, 2, 1).outer(x, [1]),
    "elements": lambda np, x, f: np.add(x.reshape(-1, 4), objects(f)),
    "comparisons": lambda np, x, f: np.searchsorted(x, objects(f)[:1]),
    "errstate": with_errstate,
}
ERRORS = {
    "TypeError": TypeError("its own"),
    "ValueError": ValueError("its own"),
    "like a refusal": ValueError("object __array__ method not producing an array"),
}


@pytest.mark.parametrize("error", ERRORS.values(), ids=ERRORS)
@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
def test_a_callback_that_raises_is_not_called_again(backend, caller, error):
    def program(np):
        calls = []

        def callback(*args):
            calls.append(None)
            raise type(error)(*error.args)

        with pytest.raises(type(error)):
            caller(np, np.arange(40.0) * 2, callback)
        return len(calls)

    check(program)


class NoIndex:
    def __index__(self):
        raise ValueError


def store_flat(x, key, value):
    x.flat[key] = value
    return x


ODD_NUMBERS = {
    "base": lambda np, x, v: np.power(v, x - 2),
    "masked base": lambda np, x, v: np.power(v, x - 2, out=x, where=x > 0),
    "flat": lambda np, x, v: store_flat(x, slice(None), v),
    "one of flat": lambda np, x, v: store_flat(x, 3, v),
    "start": lambda np, x, v: np.arange(v, 40_000)[-1],
    "end": lambda np, x, v: np.linspace(0, v, 40).dtype.char,
    "index": lambda np, x, v: x[NoIndex()],
}


@pytest.mark.parametrize("call", ODD_NUMBERS.values(), ids=ODD_NUMBERS)
def test_a_number_that_does_not_fit_ends_as_in_numpy(backend, call):
    def outcome(np, value):
        with warnings.catch_warnings(action="ignore"):
            try:
                return numpy.shape(call(np, np.ones(40, "i1") + 0, value))
            except (TypeError, ValueError, OverflowError, IndexError) as error:
                return next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)

    values = 1000, 2**70, numpy.int16(5), numpy.float64(2**53), float("nan"), None
    assert [outcome(duarray, v) for v in values] == [outcome(numpy, v) for v in values]
