"""Time duarray beside whichever of NumPy, CuPy, jax.jit, torch.compile and Numba are installed.

Inputs are resident before the clock starts, and all work is finished before it stops. Every
kernel cache starts empty. Results are checked against the first library that runs.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy

import peers
import report
import timing
from further import PROGRAMS
from workloads import WORKLOADS, State, Workload

CACHE_VARIABLES = (
    "CUPY_CACHE_DIR",
    "CUDA_CACHE_PATH",  # the driver's, in which NVRTC keeps what it has compiled
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
)


def run_once(
    peer: peers.Peer, step: Callable[[State], State], steps: int, inputs: State
) -> tuple[float, State]:
    state = tuple(map(peer.place, inputs))
    peer.wait(state)
    start = time.perf_counter()
    for _ in range(steps):
        state = step(state)
    peer.wait(state)
    return time.perf_counter() - start, state


def measure(
    peer: peers.Peer, name: str, workload: Workload, inputs: State, repeats: int
) -> tuple[dict[str, Any], State] | None:
    step = peer.step(name, workload)
    if step is None:
        return None
    with peer.peak_memory() as peak:
        first, state = run_once(peer, step, workload.steps, inputs)
    results = tuple(map(peer.fetch, state))
    del state
    times = [run_once(peer, step, workload.steps, inputs)[0] for _ in range(repeats)]
    peer.release()
    warm = statistics.median(times or [first])
    return {"warm": warm, "first": first, "peak": max(peak, default=None)}, results


def agrees(results: State, reference: State, rtol: float) -> bool:
    def close(got: Any, want: Any) -> bool:
        if got.shape != want.shape:
            return False
        if numpy.array_equal(got, want):
            return True
        wide = numpy.promote_types(want.dtype, numpy.float32)
        distance = numpy.linalg.norm(numpy.subtract(got, want, dtype=wide))
        return bool(distance <= rtol * numpy.linalg.norm(want))

    with ThreadPoolExecutor() as pool:
        return all(pool.map(close, results, reference))


def parse_arguments(everything: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"default: all of {', '.join(everything)}")
    parser.add_argument("--peers", nargs="+", choices=list(peers.PEERS), help="default: all found")
    parser.add_argument("--repeats", type=int, default=5, help="warm runs (%(default)s)")
    parser.add_argument(
        "--jobs",
        type=int,
        default=1,
        help="beside a GPU, how many programs NumPy runs at once; more is quicker but slows each",
    )
    parser.add_argument("--json", type=Path, help="write the measurements here")
    parser.add_argument("--chart", type=Path, help="draw the chart in this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.programs) - set(everything):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    return arguments


def benchmark(arguments: argparse.Namespace, chosen: dict[str, Workload]) -> dict[str, Any]:
    card = peers.gpu_name()
    on_gpu = card is not None
    names = [n for n in peers.installed(on_gpu) if n in (arguments.peers or peers.PEERS)]
    libraries = {name: peers.PEERS[name](on_gpu) for name in names}
    # NumPy takes seconds at GPU sizes, so there it runs once, before anything else is timed.
    slow = libraries.pop("numpy") if on_gpu and "numpy" in libraries else None

    def prepare(name: str) -> tuple[State, Any]:
        workload = chosen[name]
        size = workload.gpu_size if on_gpu else workload.cpu_size
        inputs = workload.setup(numpy.random.default_rng(0), size)
        return inputs, slow and measure(slow, name, workload, inputs, 0)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        prepared = dict(zip(chosen, pool.map(prepare, chosen), strict=True))
    rows = {}
    for name, workload in chosen.items():
        inputs, by_numpy = prepared.pop(name)
        row, reference = ({"numpy": by_numpy[0]}, by_numpy[1]) if by_numpy else ({}, None)
        for library, peer in libraries.items():
            gc.collect()
            try:
                outcome = measure(peer, name, workload, inputs, arguments.repeats)
            except Exception as error:
                if library == "duarray":
                    raise
                print(f"{name} did not run under {library}: {error!r:.200}", file=sys.stderr)
                continue
            if outcome:
                row[library], results = outcome
                reference = reference or results
                row[library]["agrees"] = agrees(results, reference, workload.rtol)
        rows[name] = {"own": name in PROGRAMS, "libraries": row}
        times = "  ".join(f"{key} {1e3 * value['warm']:.2f}" for key, value in row.items())
        print(f"{name}: {times} ms", file=sys.stderr, flush=True)
    return {
        "hardware": card or f"{os.cpu_count()} cores, {platform.machine()}",
        "copy_bandwidth": timing.copy_bandwidth() if on_gpu else None,
        "programs": rows,
    }


def main() -> int:
    everything = WORKLOADS | PROGRAMS
    arguments = parse_arguments(list(everything))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the card
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({name: str(Path(folder, name)) for name in CACHE_VARIABLES})
        measured = benchmark(
            arguments, {n: everything[n] for n in arguments.programs or everything}
        )
    if arguments.json:
        arguments.json.write_text(json.dumps(measured, indent=1))
    if arguments.chart:
        report.draw(measured, arguments.chart)
    print(report.tables(measured))
    ours = [row["libraries"].get("duarray", {}) for row in measured["programs"].values()]
    return 0 if all(result.get("agrees", True) for result in ours) else 1


if __name__ == "__main__":
    sys.exit(main())
