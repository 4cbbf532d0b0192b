"""Products whose parts overflow or underflow, so that only NumPy's order gives NumPy's result."""

import numpy

from oracle import check

FACTORS = {
    "a zero first": lambda n: numpy.arange(n),
    "a zero last": lambda n: numpy.arange(n)[::-1],
    "small then large": lambda n: numpy.repeat([1e-10, 1e10], n // 2),
    "large then small": lambda n: numpy.repeat([1e10, 1e-10], n // 2),
    "in turns": lambda n: numpy.tile([2.0**40, 2.0**-40], n // 2),
}


def check_products(name, length, dtype, *, scans):
    rows = (FACTORS[name](length) * numpy.ones((6, 1))).astype(dtype)

    def program(np):
        x, tall = np.array(rows), np.array(rows.T.copy())
        results = [(x * 1).prod(1), x[:, ::-1].prod(1), tall.prod(0), x.prod(), tall.T.prod()]
        results += [x.reshape(3, 2, -1).prod((0, 2), keepdims=True), x[0].prod()]
        if scans:
            results += [x.cumprod(1), tall.cumprod(0), x.prod(1, initial=0)]
            results += [x.prod(1, where=x != 7), x.reshape(3, 2, -1).T.prod(0)]
        return results

    with numpy.errstate(all="ignore"):
        check(program)
