"""`special`'s common functions, as further rows of the op table."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy
from scipy import special

from duarray._dispatch import device_library, ufuncs
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import FUSES, OnHost
from duarray._native.core import flush_all
from duarray._scipy.table import array_of, implements, require, require_finite
from duarray._settings import settings
from duarray.backend._ops import COSTLY, Op


def _in_the_tail(result: Any, x: Any) -> Any:
    """SciPy rounds the square in `exp(-x * x)`."""
    return abs(result) * (1 + numpy.minimum(x * x, 1500))


def _near_one(result: Any, x: Any) -> Any:
    """For a function that is a difference of larger terms near its zeros."""
    return numpy.maximum(abs(result), 1)


def _row(name: str, cuda: str, ulps: int, ulps_of: Any = None) -> list[Op]:
    """Each is worked out in float64, as `x` and `y`."""
    ufunc = getattr(special, name)
    spelling = f"convert<{{type}}>({cuda.format(x='double({0})', y='double({1})')})"
    is_there = isinstance(ufunc, numpy.ufunc)  # it is not with SciPy's array API dispatch
    return [Op(ufunc, {"f": spelling}, ulps=ulps, ulps_of=ulps_of, cost=2 * COSTLY)] * is_there


OPS = [
    *_row("erf", "erf({x})", 6),
    *_row("erfc", "erfc({x})", 16, _in_the_tail),
    *_row("erfinv", "erfinv({x})", 12),
    *_row("ndtr", "erfc({x} * -0.70710678118654752) / 2", 16, _in_the_tail),
    *_row("ndtri", "normcdfinv({x})", 16),
    *_row("gamma", "tgamma({x})", 32),
    *_row("gammaln", "isinf({x}) ? {x} : lgamma({x})", 32, _near_one),
    *_row("expit", "1 / (1 + exp(-{x}))", 6),
    *_row("log_expit", "{x} < 0 ? {x} - log1p(exp({x})) : -log1p(exp(-{x}))", 6),
    *_row("logit", "fabs({x} - 0.5) < 0.25 ? 2 * atanh(2 * {x} - 1) : log({x} / (1 - {x}))", 8),
    *_row("entr", "{x} == 0 ? 0.0 : {x} < 0 ? lowest<double>() : -{x} * log({x})", 6),
    *_row("xlogy", "{x} == 0 && {y} == {y} ? 0.0 : {x} * log({y})", 6),
    *_row("xlog1py", "{x} == 0 && {y} == {y} ? 0.0 : {x} * log1p({y})", 6),
]


def _is_silent() -> bool:
    """Otherwise SciPy's loops raise or warn, which must happen at the statement."""
    return all(action == "ignore" or kind == "memory" for kind, action in special.geterr().items())


@functools.wraps(special.seterr)
def _after_pending_work(**actions: Any) -> Any:
    """A loop reads the state when it runs, so what was recorded under the old one goes first."""
    flush_all()
    return _after_pending_work.__wrapped__(**actions)


ufuncs.add_rows(OPS, _is_silent)
if settings.adapt:  # `errstate` calls it too
    special.seterr = sys.modules[special.errstate.__module__].seterr = _after_pending_work  # type: ignore[attr-defined]


def _shifted(name: str, values: Any, axis: Any) -> tuple[Any, Any]:
    x = array_of(values)
    require(x.dtype.char in "fd", f"it is of {x.dtype}")
    device_library.settle(f"scipy.special.{name}", [x], x.size * 2 * COSTLY)
    peak = x.max(axis, keepdims=True)
    require_finite(peak)
    return x - peak, peak


@implements("special.softmax", how=FUSES)
def softmax(x: Any, axis: Any = None) -> Any:
    powers = np.exp(_shifted("softmax", x, axis)[0])
    return powers / powers.sum(axis, keepdims=True)


@implements("special.log_softmax", how=FUSES)
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = _shifted("log_softmax", x, axis)[0]
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("special.logsumexp", how=FUSES)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    require(b is None and not return_sign, "it has `b` or `return_sign`")
    if type(axis) is list:
        raise OnHost
    shifted, peak = _shifted("logsumexp", a, axis)
    # The largest terms are each 1, and would swallow the small ones before the logarithm.
    ties = (shifted == 0).sum(axis, shifted.dtype, keepdims=True)
    rest = np.where(shifted == 0, 0, np.exp(shifted)).sum(axis, keepdims=True)
    result = np.log1p(rest / ties) + np.log(ties) + peak
    return result if keepdims else result.squeeze(axis)[()]
