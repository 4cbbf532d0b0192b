"""Five of the workloads as parallel loops for Numba, with NumPy's order of operations."""

import math

import numba
import numpy

parallel = numba.njit(parallel=True, error_model="numpy")
inline = numba.njit(inline="always", error_model="numpy")


@inline
def _normal_cdf(x):
    k = 1.0 / (1.0 + 0.2316419 * abs(x))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = 0.3989422804014327 * math.exp(-0.5 * x * x) * series
    return 1.0 - tail if x > 0 else tail


@parallel
def black_scholes(spot, strike, years, call, put):
    rate, volatility = 0.02, 0.3
    call, put = numpy.empty_like(spot), numpy.empty_like(spot)
    for i in numba.prange(len(spot)):
        spread = volatility * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        n1, n2 = _normal_cdf(d1), _normal_cdf(d1 - spread)
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = spot[i] * n1 - discounted * n2
        put[i] = discounted * (1 - n2) - spot[i] * (1 - n1)
    return spot, strike, years, call, put


@parallel
def heat(u, v):
    for i in numba.prange(1, len(u) - 1):
        above, row, below, out = u[i - 1], u[i], u[i + 1], v[i]
        for j in range(len(row) - 2):
            around = below[j + 1] + above[j + 1] + row[j + 2] + row[j]
            out[j + 1] = row[j + 1] + 0.2 * (around - 4 * row[j + 1])
    return v, u


@inline
def _laplacian(a, i, j):
    rows, columns = a.shape
    below, right = i + 1 if i + 1 < rows else 0, j + 1 if j + 1 < columns else 0
    return a[i - 1, j] + a[below, j] + a[i, j - 1] + a[i, right] - 4 * a[i, j]


@parallel
def gray_scott(u, v):
    new_u, new_v = numpy.empty_like(u), numpy.empty_like(v)
    for row in numba.prange(len(u)):
        i = numpy.int64(row)
        for j in range(u.shape[1]):
            reaction = u[i, j] * v[i, j] * v[i, j]
            new_u[i, j] = u[i, j] + (0.16 * _laplacian(u, i, j) - reaction + 0.035 * (1 - u[i, j]))
            new_v[i, j] = v[i, j] + (0.08 * _laplacian(v, i, j) + reaction - 0.095 * v[i, j])
    return new_u, new_v


@parallel
def mandelbrot(cx, cy, x, y, count):
    for i in numba.prange(len(cx)):
        real, imag, xs, ys, counts = cx[i], cy[i], x[i], y[i], count[i]
        for _ in range(10):  # over a row that stays in the cache, so that the loop is vectorized
            for j in range(len(real)):
                a, b = xs[j], ys[j]
                inside = a * a + b * b < 4.0
                xs[j] = a * a - b * b + real[j] if inside else a
                ys[j] = 2 * a * b + imag[j] if inside else b
                counts[j] += inside
    return cx, cy, x, y, count


@parallel
def pendulums(angle, speed):
    for i in numba.prange(len(angle)):
        half_angle = angle[i] + 0.005 * speed[i]
        half_speed = speed[i] - 0.005 * (9.81 * math.sin(angle[i]) + 0.1 * speed[i])
        angle[i] += 0.01 * half_speed
        speed[i] -= 0.01 * (9.81 * math.sin(half_angle) + 0.1 * half_speed)
    return angle, speed


STEPS = {
    "black_scholes": black_scholes,
    "heat": heat,
    "gray_scott": gray_scott,
    "mandelbrot": mandelbrot,
    "pendulums_100k": pendulums,
}
