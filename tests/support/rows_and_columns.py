"""Programs that reduce a matrix along its rows and its columns, with sums that are exact."""

import numpy

from oracle import check

SHAPES = [(700, 5), (301, 16), (131, 33), (1500, 64), (70, 100), (100, 256)]
SHAPES += [(130, 300), (129, 5000)]  # too wide to fold by rows


def _gradient(np, a, v, u):
    return a.T @ (np.maximum(a @ v, 0) % 7 - u)


def _update_in_place(np, a, v, u):
    v -= ((a * v).sum(axis=1) % 3) @ a
    return v


def _two_levels(np, a, v, u):
    below = a - a.max(axis=1, keepdims=True)
    spread = below * (below.sum(axis=1, keepdims=True) % 3)
    return spread.sum(axis=0), (spread + u[:, None]).argmin(axis=0)


def _kept_beside_its_totals(np, a, v, u):
    scaled = a * (a.min(axis=1, keepdims=True) + v)
    return scaled, scaled.sum(axis=0), a.max(axis=0)


def _rows_in_place(np, a, v, u):
    a -= a.min(axis=1, keepdims=True)
    a *= (a * v).sum(axis=1, keepdims=True) % 5
    return a, a.argmax(axis=1)


def _shifted(np, a, v, u):
    part = a[1:, 1:]
    return (part @ v[1:] % 4) @ part, part - (part * v[:-1]).max(axis=1)[:, None]


PROGRAMS = {
    function.__name__[1:]: function
    for function in (
        *(_gradient, _update_in_place, _two_levels),
        *(_kept_beside_its_totals, _rows_in_place, _shifted),
    )
}


def check_shape(name, shape, dtype):
    rng = numpy.random.default_rng(0)
    inputs = [rng.integers(-4, 5, size).astype(dtype) for size in (shape, shape[1], shape[0])]
    # Adding zero hides the sign of a zero, which the order of a sum may change.
    check(lambda np: _plus_zero(PROGRAMS[name](np, *map(np.array, inputs))))


def _plus_zero(results):
    return [each + 0 for each in results] if type(results) is tuple else results + 0
