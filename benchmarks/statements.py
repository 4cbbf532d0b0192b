"""What single statements cost: beside NumPy on the host, and by themselves on the null device."""

from __future__ import annotations

import time
import timeit

import numpy

import duarray
from report import figure, markdown

REPEATS, CALLS, TURNS = 25, 20_000, 2000
SMALL = "a = np.arange(16.0); b = a + 1; m = np.ones((4, 4)); i, j = 2, 3"
LARGE = "a = np.arange(1e6); m = np.ones((1000, 1000)); a[0], m[0, 0]; i, j = 2, 3"
ARITHMETIC = ("a + b", "2.5 * a", "a[1:] - a[:-1]")
ACCESS = ("a[i]", "m[i, j] = 1.5", "m[i]", "a[i : i + 5]")
OTHERS = ("a.sum()", "m @ m", "np.sin(a)", "a[i] * b", "np.sort(a)", "a.argmax()", "np.ones(16)")


def beside_numpy(statement: str, setup: str) -> list[str]:
    timers = [timeit.Timer(statement, setup, globals={"np": np}) for np in (numpy, duarray)]
    runs = [[timer.timeit(CALLS) for timer in timers] for _ in range(REPEATS)]
    theirs, ours = (min(times) / CALLS * 1e9 for times in zip(*runs, strict=True))
    size = "16" if setup is SMALL else "1,000,000"
    return [f"`{statement}`", size, figure(theirs), figure(ours), figure(ours / theirs)]


def on_the_null_device() -> list[list[str]]:
    """Each turn has views and a scalar that no earlier one had. The clock's own time is left in."""
    x, y = duarray.ones((2, 1 << 22), device="null")
    y, clock, rounds = y.copy(), time.perf_counter, []
    for start in range(1, REPEATS * TURNS, TURNS):
        recording = flushing = 0.0
        for k in range(start, start + TURNS):
            first, second, target = x[k:], x[:-k], y[k:]
            before = clock()
            target += (first - second) * (1 / k)
            recorded = clock()
            duarray.synchronize()
            recording, flushing = recording + recorded - before, flushing + clock() - recorded
        rounds.append((recording / 3 / TURNS * 1e6, flushing / TURNS * 1e6))
    recording, flushing = map(min, zip(*rounds, strict=True))
    return [["recording one op", figure(recording)], ["flushing three", figure(flushing)]]


if __name__ == "__main__":
    rows = [beside_numpy(statement, SMALL) for statement in (*ARITHMETIC, *ACCESS, *OTHERS)]
    rows += [beside_numpy(statement, LARGE) for statement in ACCESS]
    print(markdown(["Statement", "Elements", "NumPy, ns", "duarray, ns", "Ratio"], rows))
    print()
    print(markdown(["On the null device", "us"], on_the_null_device()))
