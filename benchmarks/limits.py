"""Single operations against the hardware's limits, programs that could lose, and fixed costs."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy

import duarray
import peers
from report import figure, markdown
from run import run_once
from timing import copy_bandwidth, median_seconds
from workloads import Workload

SECTIONS: dict[str, Callable[[], str]] = {}
CALLS, TURNS = 10, 400


def section(function: Callable[[], str]) -> Callable[[], str]:
    SECTIONS[function.__name__] = function
    return function


@section
def bandwidth() -> str:
    if not peers.gpu_name():
        return "Bandwidth needs a GPU."
    import cupy

    ceiling = copy_bandwidth()
    host = numpy.random.default_rng(0).random((32_768, 4096), numpy.float32)
    # Each with the number of times that it moves the matrix.
    operations: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
        "a * b + 1": (lambda a, b: a * b + 1, 3),
        "a.sum(axis=0)": (lambda a, b: a.sum(axis=0), 1),
        "a.sum(axis=1)": (lambda a, b: a.sum(axis=1), 1),
        "a.reshape(-1, 4).sum(axis=0)": (lambda a, b: a.reshape(-1, 4).sum(axis=0), 1),
        "a.reshape(-1, 16).sum(axis=1)": (lambda a, b: a.reshape(-1, 16).sum(axis=1), 1),
        "a.argmax(axis=1)": (lambda a, b: a.argmax(axis=1), 1),
        "a.sum(keepdims=True)": (lambda a, b: a.sum(keepdims=True), 1),
        "a.T.copy()": (lambda a, b: a.T.copy(), 2),
        "a[:, 1:] - a[:, :-1]": (lambda a, b: a[:, 1:] - a[:, :-1], 2),
    }
    rows = []
    for label, (operation, passes) in operations.items():
        shares, results = [], []
        for peer in (peers.Cupy(True), peers.Duarray(True)):
            pairs = [(peer.place(host), peer.place(host))]
            pairs += [(pairs[0][0].copy(), pairs[0][1].copy()) for _ in range(CALLS - 1)]

            def work(peer: Any = peer, pairs: Any = pairs, operation: Any = operation) -> Any:
                kept = [operation(*pair) for pair in pairs]  # distinct inputs, so none is shared
                peer.wait(())
                return kept[0]

            shares.append(CALLS * passes * host.nbytes / median_seconds(work, 3) / ceiling)
            results.append(peer.fetch(work()))
        assert numpy.allclose(*results, rtol=1e-3), label
        rows.append([f"`{label}`", *[f"{share:.0%}" for share in shares]])
    table = markdown([f"Share of {ceiling / 1e12:.2f} TB/s", "CuPy", "duarray"], rows)

    def upload_ours() -> None:
        duarray.asarray(host).to_device("cuda")
        duarray.synchronize()

    def upload_theirs() -> None:
        cupy.asarray(host)
        cupy.cuda.runtime.deviceSynchronize()

    theirs, ours = cupy.asarray(host), duarray.asarray(host).to_device("cuda")
    moves = {
        "upload": (upload_theirs, upload_ours),
        "download": (theirs.get, lambda: duarray.asnumpy(ours.copy())),
    }
    rows = [
        [name, *[figure(host.nbytes / median_seconds(move, 3) / 1e9) for move in pair]]
        for name, pair in moves.items()
    ]
    return table + "\n\n" + markdown(["Ordinary host memory, GB/s", "CuPy", "duarray"], rows)


def _smooth(np: Any, u: Any) -> Any:
    for _ in range(5):
        u = 0.5 * u + 0.25 * np.sin(u) * np.roll(u, 1, 0) + 0.1
    return u


def _element_loop(np: Any, u: Any) -> Any:
    for _ in range(4):
        u = _smooth(np, u)
        for i in range(1, len(u)):
            u[i, 0] = 0.5 * (u[i - 1, 0] + u[i, 1])
    return u


def _row_loop(np: Any, u: Any) -> Any:
    for _ in range(4):
        u = _smooth(np, u)
        for i in range(1, len(u)):
            u[i] += 0.1 * u[i - 1]
    return u


def _printing(np: Any, u: Any) -> Any:
    for _ in range(4):
        u = _smooth(np, u)
        assert f"{u.mean():.3f} {u[3, :4]} {u}"
    return u


def _falling_back(np: Any, u: Any) -> Any:
    for _ in range(4):
        u = _smooth(np, u)
        u = u.byteswap().byteswap()
    return u


@section
def mixed() -> str:
    host, rows = numpy.random.default_rng(0).random((2000, 2000)), []
    peer = peers.Duarray(peers.gpu_name() is not None)
    for program in (_element_loop, _row_loop, _printing, _falling_back):
        runs = (
            lambda program=program: program(numpy, host.copy()),
            lambda program=program: duarray.asnumpy(program(duarray, peer.place(host))),
        )
        assert numpy.allclose(runs[0](), runs[1]())
        theirs, ours = (1e3 * median_seconds(run, 1) for run in runs)
        label = program.__name__.strip("_").replace("_", " ")
        rows.append([label, figure(theirs), figure(ours), figure(theirs / ours)])
    return markdown(["Large ops mixed with, ms", "NumPy", "duarray", "ratio"], rows)


def _history(np: Any, table: Any) -> Any:
    u = table[0].copy()
    for t in range(len(table)):
        u = 0.5 * u + 0.25 * np.sin(u)
        table[t] = u
    return table


def _marching(np: Any, u: Any) -> Any:
    for t in range(len(u) - 1):
        u[t + 1, 1:-1] = u[t, 1:-1] + 0.2 * (u[t, 2:] - 2 * u[t, 1:-1] + u[t, :-2])
    return u


def _shrinking(np: Any, u: Any) -> Any:
    for t in range(len(u) - 1):
        u[t + 1, t:] = u[t, t:] + 0.2 * np.sin(u[t, t:])
    return u


@section
def moving() -> str:
    """Loops whose every turn takes new views. A first run is at a size not seen before."""
    on_gpu = peers.gpu_name() is not None
    other = peers.Cupy(True) if on_gpu else peers.Peer(False)
    ours, rows = peers.Duarray(on_gpu), []
    table = numpy.random.default_rng(0).random((TURNS, 100_032))
    for program in (_history, _marching, _shrinking):
        workload = Workload(None, lambda np, u, program=program: (program(np, u),), 1, 0, 0)
        samples = []
        for width in range(100_000, 100_032, 8):  # the first of these compiles the kernels
            inputs = (table[:, :width].copy(),)
            runs = [run_once(p, p.step("", workload), 1, inputs) for p in (other, ours, ours)]
            assert numpy.allclose(other.fetch(*runs[0][1]), ours.fetch(*runs[1][1]))
            samples.append([1e6 * seconds / TURNS for seconds, _ in runs])
        times = map(statistics.median, zip(*samples[1:], strict=True))
        rows.append([program.__name__.strip("_"), *map(figure, times)])
    header = ["One turn, µs", "CuPy" if on_gpu else "NumPy", "duarray, first run", "again"]
    return markdown(header, rows)


@section
def unobserved() -> str:
    def loop(steps: int) -> None:
        x = duarray.zeros(100_000)
        for step in range(steps):
            x = x * 0.5 + step
        assert abs(x[0] - 2 * (steps - 2)) < 1e-6

    def rows() -> Iterator[list[str]]:
        for steps in (5_000, 50_000):
            seconds = median_seconds(lambda steps=steps: loop(steps), 1)
            tracemalloc.start()
            loop(steps)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield [f"{2 * steps:,}", figure(1e3 * seconds), figure(peak / 1e6)]

    return markdown(["Ops, never observed", "ms", "peak host MB"], rows())


WHOLE_SCRIPT = """
import {module} as np
u = np.random.default_rng(0).random((2000, 2000))
for _ in range(400):
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
print(getattr(u, "sync_state", "host"), round(float(u.sum()), 3))
"""


def _process(code: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done.stdout.strip()


@section
def processes() -> str:
    def start_up(use: str) -> list[str]:
        timed = "from time import perf_counter as t; s = t(); import {} as np; {}; print(t() - s)"
        codes = [timed.format(module, use) for module in ("numpy", "duarray")]
        samples = [[float(_process(code)[1]) for code in codes] for _ in range(7)]
        return [figure(1e3 * statistics.median(each)) for each in zip(*samples, strict=True)]

    (theirs, want), (ours, got) = (
        _process(WHOLE_SCRIPT.format(module=m)) for m in ("numpy", "duarray")
    )
    assert got.split()[1] == want.split()[1]
    rows = [
        ["import", *start_up("pass")],
        ["import and one small array, which loads the engine", *start_up("np.ones(3)")],
        [
            f"a stencil from host data, ending in {got.split()[0]}",
            figure(1e3 * theirs),
            figure(1e3 * ours),
        ],
    ]
    return markdown(["Whole process, ms", "NumPy", "duarray"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    print(peers.gpu_name() or "No GPU", end="\n\n")
    for name in chosen:
        print(SECTIONS[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
