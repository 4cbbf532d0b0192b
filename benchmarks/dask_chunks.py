"""One Dask computation on a local cluster, with NumPy's arrays as its chunks and with ours."""

from __future__ import annotations

import argparse
from typing import Any

import dask
import dask.array as da
from distributed import Client, LocalCluster, wait

import duarray
from timing import median_seconds

PROGRAMS = {
    "elementwise, then a sum": lambda x: (da.exp(-x * x) * da.sin(9 * x) + da.sqrt(x)).sum(),
    "standardize columns": lambda x: (((x - x.mean(axis=0)) / x.std(axis=0)) ** 4).mean(),
    "transpose between workers": lambda x: abs(x - x.T).mean(),
    "matrix product": lambda x: (x @ x[:, : x.chunksize[1]]).mean(),
}


def measure(backend: str, side: int, chunk: int) -> dict[str, tuple[float, Any]]:
    with dask.config.set({"array.backend": backend}):
        x = da.random.default_rng(0).random((side, side), chunks=chunk).persist()
    wait(x)
    results = {}
    for name, program in PROGRAMS.items():
        compute = program(x).compute
        results[name] = float(compute()), median_seconds(compute, 3)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--chunk", type=int, default=2048)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--device", default="auto", help="the workers' DUARRAY_DEVICE")
    options = parser.parse_args()
    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=options.threads,
        host="127.0.0.1",
        dashboard_address=None,
        # Dask holds each worker's BLAS to its share of the cores, so ours get no more.
        env={"DUARRAY_DEVICE": options.device, "DUARRAY_NUM_THREADS": "1"},
    )
    with cluster, Client(cluster):
        theirs, ours = (
            measure(backend, options.side, options.chunk) for backend in ("numpy", duarray.__name__)
        )
    print(", ".join(f"{name} {value}" for name, value in vars(options).items()), end="\n\n")
    print("| Computation | NumPy chunks, s | duarray chunks, s | Speed-up | Relative error |")
    print("|---|---|---|---|---|")
    for name, (want, slow) in theirs.items():
        got, fast = ours[name]
        print(
            f"| {name} | {slow:.3f} | {fast:.3f} | {slow / fast:.1f} | {abs(got / want - 1):.0e} |"
        )


if __name__ == "__main__":
    main()
