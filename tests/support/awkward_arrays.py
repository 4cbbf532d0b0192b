"""Seeded arrays with ties and, where the dtype has them, the values that go wrong first."""

import numpy


def whole_numbers(shape, dtype, low=-4, high=5, seed=0):
    """Small enough that sums are exact in any order."""
    rng, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    low = max(low, 0) if dtype.kind in "bu" else low
    values = numpy.asarray(rng.integers(low, 2 if dtype.kind == "b" else high, shape)).astype(dtype)
    if dtype.kind == "c":
        values.imag = rng.integers(low, high, shape)
    return values


def awkward(shape, dtype, seed=0):
    rng, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    values = whole_numbers(shape, dtype, -100, 100, seed)
    if dtype.kind == "b":
        return values
    if dtype.kind in "iu":
        specials = [numpy.iinfo(dtype).min, numpy.iinfo(dtype).max, 0]
    else:
        tiny = numpy.finfo(dtype).smallest_subnormal
        specials = [numpy.nan, -numpy.nan, numpy.inf, -numpy.inf, 0.0, -0.0, tiny, -tiny, 3 * tiny]
    for part in (values.real, values.imag) if dtype.kind == "c" else (values,):
        chosen = rng.random(shape) < 0.3
        part[chosen] = rng.choice(numpy.array(specials, part.dtype), chosen.sum())
    return values


def with_nans(shape, dtype, seed=0):
    values = whole_numbers(shape, dtype, -20, 20, seed)
    if values.dtype.kind in "fc":
        values[numpy.random.default_rng(seed + 1).random(shape) < 0.1] = numpy.nan
    return values
