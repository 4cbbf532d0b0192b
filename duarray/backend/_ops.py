"""The op table. The namespace, the planner, the backends and the tests all read these rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

CHEAP, MODERATE, COSTLY = 1, 4, 12


def _clip_ufunc() -> Any:
    """The ufunc behind `clip`. It has no public name, but NumPy hands it to any override."""

    class Bound:
        def __array_ufunc__(self, ufunc: Any, *args: Any, **kwargs: Any) -> Any:
            return ufunc

    bound: Any = Bound()
    return numpy.zeros(1).clip(bound, bound)


class Op:
    """One elementwise op.

    `host(*operands, out=...)` computes it with NumPy. `cuda` maps the kinds of the first operand
    (NumPy's letters, and `e` for float16 where it differs from `f`) to a C++ expression over the
    CUDA backend's prelude. `ulps` bounds the distance from NumPy for real floats, `complex_ulps`
    for complex ones, relative to the result's magnitude. Where terms cancel, or an exponent
    magnifies their error, the ulps are of `ulps_of(result, *operands)` instead. `cost` is in cheap
    operations. An op with an `identity`, a C++ expression too, can reduce in any order.
    """

    __slots__ = (
        *("complex_ulps", "cost", "cuda", "host", "identity"),
        *("name", "ufunc", "ulps", "ulps_of"),
    )

    def __init__(
        self,
        function: Callable[..., Any],
        cuda: dict[str, str],
        *,
        ulps: int = 0,
        complex_ulps: int = 0,
        ulps_of: Callable[..., Any] | None = None,
        cost: int = CHEAP,
        identity: str | None = None,
        output: int = 0,
    ) -> None:
        self.ufunc = function if isinstance(function, numpy.ufunc) else None
        self.name = function.__name__.lstrip("_")
        self.host = function
        if self.ufunc and self.ufunc.nout > 1:
            self.name += str(output)
            self.host = _one_output(self.ufunc, output)
        self.cuda = {kind: spelling for kinds, spelling in cuda.items() for kind in kinds}
        self.ulps, self.complex_ulps, self.cost, self.identity = ulps, complex_ulps, cost, identity
        self.ulps_of = ulps_of

    def spelling(self, dtype: numpy.dtype[Any]) -> str | None:
        """The C++ expression for a loop whose first operand is `dtype`, if there is one."""
        return (dtype.char == "e" and self.cuda.get("e")) or self.cuda.get(dtype.kind)

    def __repr__(self) -> str:
        return self.name


def _one_output(ufunc: numpy.ufunc, output: int) -> Callable[..., Any]:
    def host(*operands: Any, out: Any) -> None:
        ufunc(*operands, out=(None, out) if output else (out, None))

    return host


def _cast(value: Any, out: Any) -> None:
    if value.dtype.kind == "c" and out.dtype.kind not in "cb":
        value = value.real  # the statement has already warned
    numpy.copyto(out, value, "unsafe")


def _where(condition: Any, chosen: Any, other: Any, out: Any) -> None:
    numpy.copyto(out, numpy.where(condition, chosen, other))


def _maths(ufunc: numpy.ufunc, name: str, ulps: int, complex_ulps: int | None = None) -> Op:
    """A costly function that the prelude overloads under one name."""
    kinds = "f" if complex_ulps is None else "fc"
    arguments = ", ".join(f"{{{place}}}" for place in range(ufunc.nin))
    spelling = {kinds: f"{name}({arguments})"}
    return Op(ufunc, spelling, ulps=ulps, complex_ulps=complex_ulps or 0, cost=COSTLY)


def _log_of_sum(ufunc: numpy.ufunc) -> Op:
    def larger_term(result: Any, first: Any, second: Any) -> Any:
        return numpy.maximum(abs(result), abs(numpy.maximum(first, second)))

    spelling = {"f": f"{ufunc.__name__}({{0}}, {{1}})"}
    return Op(
        ufunc, spelling, ulps=6, ulps_of=larger_term, cost=2 * COSTLY, identity="lowest<{type}>()"
    )


def _power(ufunc: numpy.ufunc, cuda: dict[str, str]) -> Op:
    def magnified(result: Any, base: Any, exponent: Any) -> Any:
        growth = abs(exponent * numpy.log(base)) if result.dtype.kind == "c" else 0
        return abs(result) * (1 + growth)

    return Op(ufunc, cuda, ulps=4, complex_ulps=8, ulps_of=magnified, cost=COSTLY)


def _expm1_terms(result: Any, z: Any) -> Any:
    return numpy.maximum(abs(result), 1 - numpy.cos(z.imag))


def _log1p_terms(result: Any, z: Any) -> Any:
    """NumPy rounds the modulus of 1 + z, which only a tiny imaginary part leaves exact."""
    return numpy.maximum(abs(result), abs(z.imag) > 1e-9)


def _next_half() -> str:
    """Between two float16 zeros, some versions of NumPy give the first and others the second."""
    zero = numpy.float16(0)
    tie = "{1}" if numpy.signbit(numpy.nextafter(zero, -zero)) else "{0}"
    return f"{{0}} == {{1}} ? {tie} : next_half({{0}}, {{1}})"


def _comparison(ufunc: numpy.ufunc, symbol: str) -> Op:
    # C++ would convert a negative int64 to uint64 before comparing the two.
    return Op(ufunc, {"bfc": f"{{0}} {symbol} {{1}}", "iu": f"order({{0}}, {{1}}) {symbol} 0"})


ANY = "biufc"
CAST = Op(_cast, {ANY: "convert<{type}>({0})"})
WHERE = Op(_where, {"b": "{0} ? {1} : {2}"})
ARGMIN = Op(numpy.argmin, {ANY: "precedes_min({0}, {1})"})
ARGMAX = Op(numpy.argmax, {ANY: "precedes_max({0}, {1})"})

OPS = (
    Op(
        numpy.add,
        {"b": "{0} || {1}", "iu": "wrapping_add({0}, {1})", "fc": "{0} + {1}"},
        identity="0",
    ),
    Op(numpy.subtract, {"iu": "wrapping_subtract({0}, {1})", "fc": "{0} - {1}"}),
    Op(
        numpy.multiply,
        {"b": "{0} && {1}", "iu": "wrapping_multiply({0}, {1})", "fc": "{0} * {1}"},
        complex_ulps=2,
        identity="1",
    ),
    Op(numpy.divide, {"fc": "{0} / {1}"}, complex_ulps=4, cost=MODERATE),
    Op(numpy.floor_divide, {"iuf": "floor_divide({0}, {1})"}, cost=COSTLY),
    Op(numpy.remainder, {"iuf": "floor_remainder({0}, {1})"}, cost=COSTLY),
    Op(numpy.divmod, {"iuf": "floor_divide({0}, {1})"}, cost=COSTLY),
    Op(numpy.divmod, {"iuf": "floor_remainder({0}, {1})"}, cost=COSTLY, output=1),
    Op(
        numpy.fmod,
        {"iu": "truncated_remainder({0}, {1})", "f": "float_remainder({0}, {1})"},
        cost=COSTLY,
    ),
    _power(numpy.power, {"iu": "integer_power({0}, {1})", "fc": "power({0}, {1})"}),
    _power(numpy.float_power, {"fc": "power({0}, {1})"}),
    Op(numpy.gcd, {"iu": "gcd({0}, {1})"}, cost=COSTLY, identity="0"),
    Op(numpy.lcm, {"iu": "lcm({0}, {1})"}, cost=COSTLY),
    Op(numpy.negative, {"iu": "wrapping_negate({0})", "fc": "-{0}"}),
    Op(numpy.positive, {"iufc": "{0}"}),
    Op(numpy.conjugate, {"iuf": "{0}", "c": "conjugate({0})"}),
    Op(
        numpy.absolute,
        {"bu": "{0}", "i": "{0} < 0 ? wrapping_negate({0}) : {0}", "fc": "fabs({0})"},
        complex_ulps=4,
    ),
    Op(numpy.fabs, {"f": "fabs({0})"}),
    Op(numpy.sign, {"iufc": "sign({0})"}, complex_ulps=6),
    Op(numpy.heaviside, {"f": "{0} == 0 ? {1} : {0} < 0 ? 0 : {0} > 0 ? 1 : {0}"}),
    Op(numpy.square, {"iu": "wrapping_multiply({0}, {0})", "fc": "{0} * {0}"}, complex_ulps=2),
    Op(
        numpy.reciprocal,
        {"iu": "integer_reciprocal({0})", "f": "1 / {0}", "c": "reciprocal({0})"},
        complex_ulps=4,
        cost=MODERATE,
    ),
    Op(numpy.sqrt, {"fc": "sqrt({0})"}, complex_ulps=4, cost=MODERATE),
    Op(numpy.maximum, {ANY: "({0} >= {1} || {0} != {0}) ? {0} : {1}"}, identity="lowest<{type}>()"),
    Op(
        numpy.minimum, {ANY: "({0} <= {1} || {0} != {0}) ? {0} : {1}"}, identity="highest<{type}>()"
    ),
    Op(
        numpy.fmax,
        {ANY: "({0} >= {1} || {1} != {1}) ? {0} : {1}"},
        identity="nan_or(lowest<{type}>())",
    ),
    Op(
        numpy.fmin,
        {ANY: "({0} <= {1} || {1} != {1}) ? {0} : {1}"},
        identity="nan_or(highest<{type}>())",
    ),
    Op(_clip_ufunc(), {ANY: "clip({0}, {1}, {2})"}),
    Op(numpy.floor, {"biu": "{0}", "f": "floor({0})"}),
    Op(numpy.ceil, {"biu": "{0}", "f": "ceil({0})"}),
    Op(numpy.trunc, {"biu": "{0}", "f": "trunc({0})"}),
    Op(numpy.rint, {"fc": "rint({0})"}),
    Op(numpy.modf, {"f": "fractional_part({0})"}),
    Op(numpy.modf, {"f": "trunc({0})"}, output=1),
    Op(numpy.frexp, {"f": "mantissa_of({0})"}, cost=MODERATE),
    Op(numpy.frexp, {"f": "exponent_of({0})"}, cost=MODERATE, output=1),
    Op(numpy.ldexp, {"f": "times_power_of_two({0}, {1})"}, cost=MODERATE),
    Op(numpy.nextafter, {"e": _next_half(), "f": "nextafter({0}, {1})"}, cost=MODERATE),
    Op(numpy.spacing, {"e": "half_spacing({0})", "f": "spacing({0})"}, cost=MODERATE),
    Op(numpy.deg2rad, {"f": "radians({0})"}),
    Op(numpy.radians, {"f": "radians({0})"}),
    Op(numpy.rad2deg, {"f": "degrees({0})"}),
    Op(numpy.degrees, {"f": "degrees({0})"}),
    Op(numpy.copysign, {"f": "copysign({0}, {1})"}),
    Op(numpy.signbit, {"f": "signbit({0})"}),
    Op(numpy.isnan, {"biu": "false", "fc": "{0} != {0}"}),
    Op(numpy.isinf, {"biu": "false", "fc": "isinf({0})"}),
    Op(numpy.isfinite, {"biu": "true", "fc": "isfinite({0})"}),
    _comparison(numpy.equal, "=="),
    _comparison(numpy.not_equal, "!="),
    _comparison(numpy.less, "<"),
    _comparison(numpy.less_equal, "<="),
    _comparison(numpy.greater, ">"),
    _comparison(numpy.greater_equal, ">="),
    Op(numpy.logical_and, {ANY: "convert<bool>({0}) && convert<bool>({1})"}, identity="1"),
    Op(numpy.logical_or, {ANY: "convert<bool>({0}) || convert<bool>({1})"}, identity="0"),
    Op(numpy.logical_xor, {ANY: "convert<bool>({0}) != convert<bool>({1})"}, identity="0"),
    Op(numpy.logical_not, {ANY: "!convert<bool>({0})"}),
    Op(numpy.bitwise_and, {"biu": "{0} & {1}"}, identity="-1"),
    Op(numpy.bitwise_or, {"biu": "{0} | {1}"}, identity="0"),
    Op(numpy.bitwise_xor, {"biu": "{0} ^ {1}"}, identity="0"),
    Op(numpy.invert, {"b": "!{0}", "iu": "~{0}"}),
    Op(numpy.left_shift, {"iu": "shift_left({0}, {1})"}),
    Op(numpy.right_shift, {"iu": "shift_right({0}, {1})"}),
    Op(numpy.bitwise_count, {"iu": "__popcll(magnitude({0}))"}),
    _log_of_sum(numpy.logaddexp),
    _log_of_sum(numpy.logaddexp2),
    _maths(numpy.exp, "exp", 4, 8),
    _maths(numpy.exp2, "exp2", 4, 8),
    Op(
        numpy.expm1,
        {"fc": "expm1({0})"},
        ulps=4,
        complex_ulps=12,
        ulps_of=_expm1_terms,
        cost=COSTLY,
    ),
    _maths(numpy.log, "log", 4, 6),
    Op(numpy.log2, {"f": "exact_log2({0})", "c": "log2({0})"}, ulps=4, complex_ulps=8, cost=COSTLY),
    Op(
        numpy.log10,
        {"f": "exact_log10({0})", "c": "log10({0})"},
        ulps=4,
        complex_ulps=8,
        cost=COSTLY,
    ),
    Op(
        numpy.log1p, {"fc": "log1p({0})"}, ulps=4, complex_ulps=6, ulps_of=_log1p_terms, cost=COSTLY
    ),
    _maths(numpy.cbrt, "exact_cbrt", 4),
    _maths(numpy.sin, "sin", 4, 8),
    _maths(numpy.cos, "cos", 4, 8),
    _maths(numpy.tan, "tan", 6, 16),
    _maths(numpy.arcsin, "asin", 4, 10),
    _maths(numpy.arccos, "acos", 4, 10),
    _maths(numpy.arctan, "atan", 4, 10),
    _maths(numpy.arctan2, "atan2", 6),
    Op(numpy.hypot, {"f": "exact_hypot({0}, {1})"}, ulps=4, cost=COSTLY, identity="0"),
    _maths(numpy.sinh, "sinh", 4, 8),
    _maths(numpy.cosh, "cosh", 4, 8),
    _maths(numpy.tanh, "tanh", 4, 16),
    _maths(numpy.arcsinh, "asinh", 4, 10),
    _maths(numpy.arccosh, "acosh", 6, 10),
    _maths(numpy.arctanh, "atanh", 4, 10),
)

ROWS: dict[numpy.ufunc, tuple[Op, ...]] = {
    op.ufunc: tuple(row for row in OPS if row.ufunc is op.ufunc) for op in OPS if op.ufunc
}
"""Each ufunc's rows, one for each of its outputs."""


def op_for(ufunc: numpy.ufunc, dtype: numpy.dtype[Any]) -> Op | None:
    """The ufunc's one row, if kernels can do its loop over `dtype`."""
    ops = ROWS.get(ufunc, ())
    return ops[0] if len(ops) == 1 and ops[0].spelling(dtype) is not None else None
