"""Loops that wait for a GPU at every turn, or that have very short axes, beside CuPy."""

from __future__ import annotations

import time

import cupy
import numpy

import duarray

TURNS = 20


def compaction(np, x):
    for _ in range(TURNS):
        x = x[x * 997 % 1 > 0.05]
    return x


def binned_means(np, x):
    bins = (x * 100).astype(int)
    return np.array([float(x[bins == each].mean()) for each in range(100)])


def solves(np, a):
    return sum(np.linalg.solve(a, a[turn]) for turn in range(TURNS))


def inverses(np, a):
    return sum(np.linalg.inv(a) for _ in range(TURNS))


def short_axes(np, x):
    for _ in range(TURNS):
        x = x.reshape(-1, 2, 2, 4).transpose(2, 0, 3, 1).reshape(-1) + 1
    return x


def scalar_reads(np, x):
    return np.array([float((x + turn).sum()) for turn in range(1000)])


def relaxation(np, x, corner=False):
    p = x.reshape(1024, -1).copy()
    for _ in range(10 * TURNS):
        p[1:-1, 1:-1] = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]) / 4
        if corner:
            p[0, 0] = (p[0, 1] + p[1, 0]) / 2
    return p


def relaxation_with_corner(np, x):
    return relaxation(np, x, corner=True)


def seconds_and_result(np, loop, values):
    given = cupy.array(values) if np is cupy else duarray.array(values, device="cuda")
    times = []
    for _ in range(4):
        start = time.perf_counter()
        result = loop(np, given)
        duarray.synchronize()  # which waits for CuPy's work too
        times.append(time.perf_counter() - start)
    return min(times), np.asnumpy(result)


def main():
    rng = numpy.random.default_rng(0)
    vector, matrix = rng.random(1 << 20), rng.random((300, 300)) + 9 * numpy.eye(300)
    loops = dict.fromkeys(
        [compaction, binned_means, short_axes, relaxation, relaxation_with_corner], vector
    )
    loops |= {solves: matrix, inverses: matrix, scalar_reads: vector[:100_000]}
    print("| Warm, ms | CuPy | duarray | over CuPy |\n| --- | ---: | ---: | ---: |")
    for loop, values in loops.items():
        (theirs, wanted), (ours, got) = (
            seconds_and_result(np, loop, values) for np in (cupy, duarray)
        )
        numpy.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-12)
        print(f"| {loop.__name__} | {1e3 * theirs:.3g} | {1e3 * ours:.3g} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
