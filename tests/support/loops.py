"""Compares every loop of every row in the op table with NumPy, on whichever device is current."""

import functools
import itertools

import numpy

import duarray
from duarray._dispatch import wrappers
from duarray.backend._ops import OPS, ROWS
from oracle import DTYPES, check

CHARS = "".join(dtype.char for dtype in DTYPES)
RANDOM_COUNT = 3000
ANY_ZERO_SIGN = {"maximum", "minimum", "fmax", "fmin", "clip"}


def loops_of(ufunc):
    """The operand dtypes of each of NumPy's loops over our dtypes."""
    found = [types.partition("->")[0] for types in ufunc.types]
    numeric = [chars for chars in found if set(chars) <= set(CHARS + "qQ")]
    return list(dict.fromkeys(tuple(map(numpy.dtype, chars)) for chars in numeric))


def special_values(dtype):
    """The values at which ops change their behaviour, the most telling ones first."""
    if dtype.kind == "b":
        return numpy.array([False, True])
    if dtype.kind in "iu":
        info = numpy.iinfo(dtype)
        values = [0, 1, -1, 2, info.min, info.max, -7, 3, 6, 12, info.min + 1, info.max - 1]
        values += [info.bits - 1, info.bits, info.bits + 1, info.max // 2 + 1, -2, 100]
        return numpy.array([v for v in values if info.min <= v <= info.max], dtype)
    info = numpy.finfo(dtype)
    overflow = numpy.log(info.max)
    sizes = [
        0.0,
        1,
        numpy.inf,
        2,
        0.5,
        3,
        1.5,
        2.5,
        4,
        10,
        25,
        99,
        100,
        0.1,
        numpy.pi / 2,
        numpy.pi,
    ]
    sizes += [info.max, info.tiny, info.smallest_subnormal, info.eps, 1 + info.eps, 1 - info.epsneg]
    sizes += [overflow - 1, overflow + 0.25, 1.5 * overflow, 1 / info.eps, info.tiny**0.5]
    return numpy.array([numpy.nan, *[sign * size for size in sizes for sign in (1, -1)]], dtype)


def _complex(parts, dtype):
    return numpy.ascontiguousarray(parts).view(dtype)[:, 0]


def _product(values, repeat):
    return numpy.array(list(itertools.product(values, repeat=repeat)), values.dtype)


def _random(dtype, rng, count):
    """Any bit patterns, and as many values of everyday size."""
    if dtype.kind == "b":
        return rng.random(2 * count) < 0.5
    anything = rng.integers(0, 256, count * dtype.itemsize, numpy.uint8).view(dtype)
    everyday = rng.normal(size=count) * rng.choice([0.01, 1, 1, 20], count)
    everyday = everyday if dtype.kind == "f" else (everyday * 5).astype(int)
    # NaN payloads are unspecified, and C's fmax treats a signalling one differently.
    anything[anything != anything] = numpy.nan if dtype.kind == "f" else 0
    return numpy.concatenate([anything, everyday.astype(dtype)])


@functools.cache
def grid(dtype):
    """Three operands that pair the special values in every way, followed by random ones."""
    rng = numpy.random.default_rng(0)
    part = numpy.empty(0, dtype).real.dtype
    special = special_values(part)
    if dtype.kind == "c":
        every, few = (_complex(_product(values, 2), dtype) for values in (special, special[:9]))
        pairs = [_product(few, 2), numpy.stack([every, rng.permutation(every)], 1)]
        pairs.append(numpy.stack([rng.choice(few, 2000), rng.choice(special, 2000)], 1))
        parts = [_random(part, rng, 3 * RANDOM_COUNT) for _ in range(2)]
        random = _complex(numpy.stack(parts, 1), dtype)
    else:
        few, pairs = special[:9], [_product(special, 2)]
        random = _random(dtype, rng, 3 * RANDOM_COUNT)
    pairs = numpy.concatenate(pairs)
    triples = numpy.column_stack([pairs, rng.choice(few, len(pairs))])
    table = numpy.concatenate([triples, _product(few[:9], 3), random.reshape(-1, 3)])
    return tuple(table.T.copy())


def _calls(operands):
    """Each ufunc with the operands of each loop that starts with their dtype."""
    first, rng, others = operands[0], numpy.random.default_rng(0), {}
    for ufunc in dict.fromkeys(op.ufunc for op in OPS if op.ufunc):
        for loop in loops_of(ufunc):
            if loop[0] != first.dtype:
                continue
            chosen = list(operands[: ufunc.nin])
            if loop[-1] != first.dtype:
                pool = [grid(loop[1])[0], numpy.arange(-1100, 1100).astype(loop[1])]
                drawn = rng.choice(numpy.concatenate(pool), first.shape)
                chosen[1] = others.setdefault(loop[1], drawn)
            elif ufunc is numpy.power and first.dtype.kind == "i":
                chosen[1] = numpy.where(chosen[1] < 0, ~chosen[1], chosen[1])
            yield ufunc, chosen


def _as_tuple(results):
    return results if type(results) is tuple else (results,)


def check_every_row(*operands):
    """All the results are left pending, so that they share a few kernels."""
    # Power goes first because checking its exponents runs whatever is pending.
    calls = sorted(_calls(operands), key=lambda call: call[0] is not numpy.power)
    arrays = {id(real): duarray.array(real) for _, reals in calls for real in reals}
    complaints = []
    with numpy.errstate(all="ignore"):
        with duarray.profile() as profile:
            results = [
                wrappers.ufunc(ufunc)(*[arrays[id(x)] for x in reals]) for ufunc, reals in calls
            ]
        assert not profile.fallbacks
        for (ufunc, reals), result in zip(calls, results, strict=True):
            outputs = zip(ROWS[ufunc], _as_tuple(result), _as_tuple(ufunc(*reals)), strict=True)
            for op, ours_, want in outputs:
                got = duarray.asnumpy(ours_)
                assert (got.dtype, got.shape) == (want.dtype, want.shape), op
                wrong = numpy.flatnonzero(~_agrees(op, got, want, reals))
                complaints += [
                    f"{op}{tuple(x[at].item() for x in reals)} is {got[at]!r}, not {want[at]!r} "
                    f"({len(wrong)} wrong)"
                    for at in wrong[:: len(wrong) // 4 + 1]
                ]
    assert not complaints, "\n".join(complaints)


def _agrees(op, got, want, operands):
    if want.dtype.kind not in "fc":
        # The reciprocal of an integer zero is a cast out of range.
        return (got == want) | (op.name == "reciprocal" and operands[0] == 0)
    ulps = op.complex_ulps if operands[0].dtype.kind == "c" else op.ulps
    parts = [(got.real, want.real), (got.imag, want.imag)]
    size = numpy.maximum(*[numpy.where(numpy.isfinite(w), abs(w), 0) for _, w in parts])
    size = numpy.fmax(size, abs(want), where=numpy.isfinite(want), out=size)
    info = numpy.finfo(want.dtype)
    allowed = ulps * numpy.spacing(numpy.minimum(size, info.max / 2)).astype(float)
    if op.ulps_of:
        binade = 2 ** numpy.floor(numpy.log2(op.ulps_of(want, *operands), dtype=float))
        allowed = numpy.fmax(allowed, ulps * float(info.eps) * binade)
    # C leaves the sign of an infinity or a zero open where the other part is NaN.
    any_sign = numpy.isnan(want)
    agrees = True
    for ours_, theirs in parts:
        same = (ours_ == theirs) | (any_sign & (abs(ours_) == abs(theirs)))
        if op.name not in ANY_ZERO_SIGN:
            same &= any_sign | (numpy.signbit(ours_) == numpy.signbit(theirs))
        same |= numpy.isnan(ours_) & numpy.isnan(theirs)
        if ulps:
            same |= (ours_ != theirs) & (abs(ours_.astype(float) - theirs) <= allowed)
        agrees &= same
    if op.name.endswith("power") and want.dtype.kind == "c":
        # So large an angle has no correct digit left, in NumPy either: only NaNs must agree.
        base, exponent = operands
        angle = abs(exponent * numpy.log(base))
        lost = (angle * info.eps > 0.01) & numpy.isfinite(base) & numpy.isfinite(exponent)
        agrees |= lost & (base != 0) & (numpy.isnan(got) == numpy.isnan(want))
        # Underflow leaves only signs, and at a multiple of pi the angle's last bit decides them.
        agrees |= (got == 0) & (want == 0) & (base != 0)
    if op.name == "arccosh" and want.dtype.kind == "c":
        # For 0 + NaN j, some builds of NumPy have C99's NaN and others C17's pi / 2, as we do.
        agrees |= (operands[0].real == 0) & numpy.isnan(want.imag) & numpy.isnan(got.real)
    return agrees


def check_every_cast(dtype):
    values = grid(dtype)[0]
    if dtype.kind in "fc":  # casts out of an integer's range are unspecified
        in_range = numpy.where((values.real > -1) & (values.real < 127), values, 1.5)
    else:
        in_range = values

    def program(np):
        anything, small = np.array(values), np.array(in_range)
        return [(small if to.kind in "iu" else anything).astype(to) for to in DTYPES]

    check(program)


def check_every_reduction(dtype):
    # Their sums and products are exact in any order.
    values = numpy.random.default_rng(0).choice([1, 1, 1, 1, 1, 2, -1], (5, 70)).astype(dtype)
    values[0, 3] = 0
    ordered = {"maximum", "minimum", "fmax", "fmin"} if values.dtype.kind == "c" else set()
    rows = [op for op in OPS if op.identity and op.spelling(values.dtype)]
    for exact in (True, False):
        names = [op.name for op in rows if op.name not in ordered and exact == (not op.ulps)]

        def program(np, names=names):
            x = np.array(values)
            return [getattr(np, name).reduce(x, axis=1) + False for name in names]

        check(program, rtol=0 if exact or not names else 16 * numpy.finfo(values.dtype).eps)
