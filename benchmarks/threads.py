"""How the host's kernels gain from more threads. Each count of threads has a process of its own."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

import numpy

import report
import timing
from workloads import WORKLOADS

SIZES = {"mandelbrot": 3000, "black_scholes": 16_000_000, "heat": 4096}


def time_here(name: str) -> float:
    import duarray as np

    workload = WORKLOADS[name]
    given = workload.setup(numpy.random.default_rng(0), SIZES[name])
    inputs = tuple(map(np.array, given))

    def work() -> None:
        state = inputs
        for _ in range(workload.steps):
            state = workload.step(np, *state)
        np.synchronize()

    work()
    return timing.median_seconds(work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1, 2, 4, 8, 16])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(time_here(arguments.child))
        return
    rows = []
    for name in SIZES:
        times = []
        for count in arguments.counts:
            variables = {"DUARRAY_BACKEND": "numpy", "DUARRAY_NUM_THREADS": str(count)}
            command = [sys.executable, __file__, "--child", name]
            times.append(float(subprocess.check_output(command, env=os.environ | variables)))
        gains = [report.figure(times[0] / seconds) for seconds in times[1:]]
        rows.append([name, report.figure(1e3 * times[0]), *gains])
    first, *others = arguments.counts
    print(report.markdown(["Threads", f"{first}, ms", *[f"{n}, gain" for n in others]], rows))


if __name__ == "__main__":
    main()
