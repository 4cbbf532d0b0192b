"""Loops that move through an array."""

import numpy

import duarray

ITERATIONS = 24


def start(np, shape, dtype="f8"):
    return np.array(numpy.random.default_rng(0).integers(0, 9, shape).astype(dtype))


def each_iteration(np, count=ITERATIONS):
    for t in range(count):
        yield t
        if np is duarray:
            np.synchronize()


def history(np, width):
    u, kept = start(np, width), start(np, (ITERATIONS, width))
    for t in each_iteration(np):
        u = u * 0.5 + 1
        kept[t] = u
    return kept


def marching(np, width):
    u = start(np, (ITERATIONS + 1, width))
    for t in each_iteration(np):
        u[t + 1, 1:-1] = u[t, 2:] - u[t, :-2]
    return u


def by_columns(np, width):
    paths = start(np, (width, ITERATIONS + 1))
    for t in each_iteration(np):
        paths[:, t + 1] += paths[:, t]
    return paths


def shuffled_batches(np, width):
    x, total = start(np, (ITERATIONS * 3, width)), start(np, (3, width))
    for t in each_iteration(np):
        first = 3 * (t * 7 % ITERATIONS)
        total += x[first : first + 3] * x[:3]
    return total


def overlapping(np, width):
    x = start(np, ITERATIONS * 4 + 4 * width)
    for t in each_iteration(np):
        x[4 * t + 1 :][:width] = x[4 * t :][:width] + 1
    return x


def products(np, width):
    x, out = start(np, (ITERATIONS, 4, width)), start(np, (ITERATIONS, 4, 4))
    for t in each_iteration(np):
        out[t] = x[t] @ x[-1 - t].T
    return out


def gathers(np, width):
    x, order = start(np, (ITERATIONS, width)), start(np, (ITERATIONS, width), "i8")
    for t in each_iteration(np):
        x[t] = x[-1 - t][::-1][order[t]]
    return x


def elimination(np, size):
    a = start(np, (size, size), "i8")
    for k in each_iteration(np, size - 1):
        a[k + 1 :, k:] -= a[k + 1 :, k, None] * a[k, k:]
    return a


def layers(np, size):
    x = start(np, (20, 24, size))
    for k in each_iteration(np, size - 1):
        x[:, :, k + 1] += x[:, :, k] * 0.5
    return x


def growing_cache(np, size):
    cache, query = start(np, (size, 48)), start(np, 48)
    for t in each_iteration(np, size):
        query = (cache[: t + 1] * query).sum(axis=0) % 7 + 1
        cache[t] = query
    return cache


PLANNED_ONCE = [history, marching, by_columns, shuffled_batches, overlapping]
CHANGING = [elimination, layers, growing_cache]
ALL = [*PLANNED_ONCE, *CHANGING, products, gathers]
