"""The op table. The namespace, the planner, the backends and the tests all read these rows."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy

CHEAP, MODERATE, COSTLY = 1, 4, 12
ALONG, ACROSS, OUR_OWN = "along", "across", "our own"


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
        *("name", "ufunc", "ulps", "ulps_of", "_cpu", "_order"),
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
        self.ulps_of, self._order = ulps_of, ALONG
        self._cpu: dict[str, str] = {}

    def spelling(self, dtype: numpy.dtype[Any]) -> str | None:
        """The C++ expression for a loop whose first operand is `dtype`, if there is one."""
        return (dtype.char == "e" and self.cuda.get("e")) or self.cuda.get(dtype.kind)

    def _is_approximate(self, dtype: numpy.dtype[Any]) -> bool:
        return bool(self.complex_ulps if dtype.kind == "c" else dtype.kind == "f" and self.ulps)

    def __repr__(self) -> str:
        return self.name


def _compiled(
    function: Callable[..., Any], cuda: dict[str, str], cpu: dict[str, str], **details: Any
) -> Op:
    """An op that the host compiles too. For the kinds that `cpu` lacks, it calls NumPy's loop.

    `cpu` has Python expressions in `a`, `b` and `c`, which must give NumPy's bits.
    """
    op = Op(function, cuda, **details)
    op._cpu = {kind: expression for kinds, expression in cpu.items() for kind in kinds}
    return op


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
    cuda = {"bfc": f"{{0}} {symbol} {{1}}", "iu": f"order({{0}}, {{1}}) {symbol} 0"}
    return _compiled(ufunc, cuda, {"biuef": f"a {symbol} b"})


def _extreme(ufunc: numpy.ufunc, symbol: str, identity: str) -> Op:
    """Which of two zeros NumPy gives depends on the processor. On x86 it is the second."""
    cpu = {"biu": f"a if a {symbol} b else b"}
    zeros = numpy.array([0.0, -0.0] * 32)
    if ufunc(zeros, -zeros).tobytes() == (-zeros).tobytes():
        cpu["f"] = f"a if (a {symbol} b) | (a != a) else b"
    cuda = {ANY: f"({{0}} {symbol}= {{1}} || {{0}} != {{0}}) ? {{0}} : {{1}}"}
    return _compiled(ufunc, cuda, cpu, identity=identity)


def _logical(ufunc: numpy.ufunc, cuda: str, cpu: str, identity: str) -> Op:
    spelling = {ANY: f"convert<bool>({{0}}) {cuda} convert<bool>({{1}})"}
    return _compiled(ufunc, spelling, {"biuef": f"(a != 0) {cpu} (b != 0)"}, identity=identity)


def _whole(ufunc: numpy.ufunc) -> Op:
    name = ufunc.__name__
    return _compiled(ufunc, {"biu": "{0}", "f": f"{name}({{0}})"}, {"biu": "a", "f": f"{name}(a)"})


ANY = "biufc"
CAST = Op(_cast, {ANY: "convert<{type}>({0})"})
WHERE = _compiled(_where, {"b": "{0} ? {1} : {2}"}, {"b": "b if a else c"})
ARGMIN = Op(numpy.argmin, {ANY: "precedes_min({0}, {1})"})
ARGMAX = Op(numpy.argmax, {ANY: "precedes_max({0}, {1})"})

OPS = (
    _compiled(
        numpy.add,
        {"b": "{0} || {1}", "iu": "wrapping_add({0}, {1})", "fc": "{0} + {1}"},
        {"b": "a | b", "iuefc": "a + b"},
        identity="0",
    ),
    _compiled(
        numpy.subtract, {"iu": "wrapping_subtract({0}, {1})", "fc": "{0} - {1}"}, {"iuefc": "a - b"}
    ),
    _compiled(
        numpy.multiply,
        {"b": "{0} && {1}", "iu": "wrapping_multiply({0}, {1})", "fc": "{0} * {1}"},
        {"b": "a & b", "iuef": "a * b"},
        complex_ulps=2,
        identity="1",
    ),
    _compiled(numpy.divide, {"fc": "{0} / {1}"}, {"ef": "a / b"}, complex_ulps=4, cost=MODERATE),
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
    _compiled(numpy.negative, {"iu": "wrapping_negate({0})", "fc": "-{0}"}, {"iufc": "-a"}),
    _compiled(numpy.positive, {"iufc": "{0}"}, {"iufc": "a"}),
    _compiled(numpy.conjugate, {"iuf": "{0}", "c": "conjugate({0})"}, {"iuf": "a"}),
    _compiled(
        numpy.absolute,
        {"bu": "{0}", "i": "{0} < 0 ? wrapping_negate({0}) : {0}", "fc": "fabs({0})"},
        {"bu": "a", "i": "-a if a < 0 else a", "f": "fabs(a)"},
        complex_ulps=4,
    ),
    _compiled(numpy.fabs, {"f": "fabs({0})"}, {"f": "fabs(a)"}),
    _compiled(
        numpy.sign,
        {"iufc": "sign({0})"},
        {"iuf": "1 if a > 0 else -1 if a < 0 else 0 if a == 0 else a"},
        complex_ulps=6,
    ),
    Op(numpy.heaviside, {"f": "{0} == 0 ? {1} : {0} < 0 ? 0 : {0} > 0 ? 1 : {0}"}),
    _compiled(
        numpy.square,
        {"iu": "wrapping_multiply({0}, {0})", "fc": "{0} * {0}"},
        {"iuef": "a * a"},
        complex_ulps=2,
    ),
    _compiled(
        numpy.reciprocal,
        {"iu": "integer_reciprocal({0})", "f": "1 / {0}", "c": "reciprocal({0})"},
        {"ef": "1 / a"},
        complex_ulps=4,
        cost=MODERATE,
    ),
    _compiled(numpy.sqrt, {"fc": "sqrt({0})"}, {"ef": "sqrt(a)"}, complex_ulps=4, cost=MODERATE),
    _extreme(numpy.maximum, ">", "lowest<{type}>()"),
    _extreme(numpy.minimum, "<", "highest<{type}>()"),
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
    _compiled(
        _clip_ufunc(),
        {ANY: "clip({0}, {1}, {2})"},
        {"biu": "c if (a > c) | (b > c) else b if a < b else a"},
    ),
    _whole(numpy.floor),
    _whole(numpy.ceil),
    _whole(numpy.trunc),
    _compiled(numpy.rint, {"fc": "rint({0})"}, {"fc": "rint(a)"}),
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
    _compiled(numpy.copysign, {"f": "copysign({0}, {1})"}, {"f": "copysign(a, b)"}),
    Op(numpy.signbit, {"f": "signbit({0})"}),
    _compiled(numpy.isnan, {"biu": "false", "fc": "{0} != {0}"}, {"ef": "a != a"}),
    _compiled(numpy.isinf, {"biu": "false", "fc": "isinf({0})"}, {"ef": "fabs(a) == 1e999"}),
    _compiled(numpy.isfinite, {"biu": "true", "fc": "isfinite({0})"}, {"ef": "fabs(a) < 1e999"}),
    _comparison(numpy.equal, "=="),
    _comparison(numpy.not_equal, "!="),
    _comparison(numpy.less, "<"),
    _comparison(numpy.less_equal, "<="),
    _comparison(numpy.greater, ">"),
    _comparison(numpy.greater_equal, ">="),
    _logical(numpy.logical_and, "&&", "&", "1"),
    _logical(numpy.logical_or, "||", "|", "0"),
    _logical(numpy.logical_xor, "!=", "^", "0"),
    _compiled(numpy.logical_not, {ANY: "!convert<bool>({0})"}, {"biuef": "a == 0"}),
    _compiled(numpy.bitwise_and, {"biu": "{0} & {1}"}, {"biu": "a & b"}, identity="-1"),
    _compiled(numpy.bitwise_or, {"biu": "{0} | {1}"}, {"biu": "a | b"}, identity="0"),
    _compiled(numpy.bitwise_xor, {"biu": "{0} ^ {1}"}, {"biu": "a ^ b"}, identity="0"),
    _compiled(numpy.invert, {"b": "!{0}", "iu": "~{0}"}, {"biu": "~a"}),
    _compiled(
        numpy.left_shift, {"iu": "shift_left({0}, {1})"}, {"iu": "a << b if is_short(b) else 0"}
    ),
    _compiled(
        numpy.right_shift,
        {"iu": "shift_right({0}, {1})"},
        {"iu": "a >> b if is_short(b) else -1 if a < 0 else 0"},
    ),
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


@functools.cache
def in_order(op: Op, order: str) -> Op:
    """The op for a sum or product of floats, whose bits depend on the order of its terms.

    NumPy gives terms that lie `ALONG` memory to its loop in one run, which adds them pairwise. It
    takes those that lie `ACROSS` memory one after another. `OUR_OWN` is pairwise however they lie.
    """
    if order == op._order:
        return op
    twin = copy.copy(op)
    twin._order = order
    return twin


def op_for(ufunc: numpy.ufunc, dtype: numpy.dtype[Any]) -> Op | None:
    """The ufunc's one row, if kernels can do its loop over `dtype`."""
    ops = ROWS.get(ufunc, ())
    return ops[0] if len(ops) == 1 and ops[0].spelling(dtype) is not None else None
