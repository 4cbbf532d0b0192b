"""Operands for the tests of products, factorizations and transforms."""

import numpy

TOLERANCE = {"e": 2e-3, "f": 2e-5, "F": 2e-5, "d": 1e-12, "D": 1e-12}
LAYOUTS = ["C", "F", "sliced", "stepped", "reversed"]


def tolerance(*dtypes):
    """Nothing for integers, whose products are exact."""
    return max(TOLERANCE.get(numpy.dtype(dtype).char, 0) for dtype in dtypes)


def values(shape, dtype="d", seed=0):
    dtype, generator = numpy.dtype(dtype), numpy.random.default_rng(seed)
    if dtype.kind == "b":
        return generator.random(shape) < 0.2
    if dtype.kind in "iu":
        limits = numpy.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    real, imaginary = generator.uniform(-0.5, 1, (2, *shape))
    return numpy.array(real + 1j * imaginary if dtype.kind == "c" else real, dtype)


def laid_out(np, real, layout="C"):
    """`real` as an array of `np`, with the strides that the layout names."""
    if layout in ("C", "F") or not real.ndim:
        return np.array(real, order="F" if layout == "F" else "C")
    part = {"sliced": slice(1, -2), "stepped": slice(None, None, 2)}.get(layout)
    key = (part or slice(None, None, -1),) * real.ndim
    grown = {"sliced": lambda n: n + 3, "stepped": lambda n: 2 * n}.get(layout, int)
    whole = numpy.zeros([grown(n) for n in real.shape], real.dtype)
    whole[key] = real
    return np.array(whole)[key]


def operand(np, shape, dtype="d", layout="C", seed=0):
    return laid_out(np, values(shape, dtype, seed), layout)
