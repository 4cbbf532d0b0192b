"""Compares `duarray.scipy` with SciPy, on whichever device is current."""

import warnings

import numpy
import scipy

import duarray
from duarray import scipy as ours
from oracle import assert_same_outcome, assert_same_values, outcome
from scipy_calls import Data

RTOLS = {"f": 3e-6, "d": 1e-13}  # of the largest value


def compare(call, raises=None, exactly=False):
    got = outcome(lambda np: call(ours, Data(np)), duarray)
    want = outcome(lambda np: call(scipy, Data(np)), numpy)
    for pair in zip(got, want, strict=True) if type(want) is type(got) is list else [(got, want)]:
        rtol = RTOLS.get(numpy.asarray(getattr(pair[1], "values", pair[1])).dtype.char.lower(), 0)
        assert_same_outcome(*pair, rtol=0 if exactly else rtol, strides=False, raises=raises)


def special_operands(op, dtype):
    rng = numpy.random.default_rng(0)
    values = [0.0, -0.0, 0.5, 1, -1, 2, -2, 1e-30, 30, -30, numpy.inf, -numpy.inf, numpy.nan]
    parts = [numpy.repeat(values, len(values)), rng.random(900), rng.normal(size=900) * 8]
    others = [numpy.tile(values, len(values)), rng.normal(size=1800) + 2]
    return [numpy.concatenate(each).astype(dtype) for each in (parts, others)][: op.ufunc.nin]


def check_special(op, dtype):
    operands = special_operands(op, dtype)
    with warnings.catch_warnings(action="error"):
        got = duarray.asnumpy(getattr(ours.special, op.name)(*map(duarray.array, operands)))
    want = op.ufunc(*operands)
    with numpy.errstate(all="ignore"):
        size = abs(want) if op.ulps_of is None else op.ulps_of(want, *operands)
        is_near = abs(got - want) <= op.ulps * numpy.spacing(size.astype(dtype))
    assert_same_values(got[~is_near], want[~is_near])
