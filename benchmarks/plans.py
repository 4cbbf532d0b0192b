"""List each benchmark program's kernels, so that two commits can be compared with diff.

The programs run on the null device, which computes nothing and reads back zeros. So a program that
branches on its values takes a path of its own, but the same one every time.
"""

from __future__ import annotations

import argparse
import functools
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy

import duarray
import everyday
import further
from duarray.backend import Kernel, Load, Store
from workloads import WORKLOADS, Workload

MAX_STEPS = 4


def bytes_touched(kernel: Kernel, access: Load | Store) -> int:
    if type(access) is Load:
        axes, dtype = kernel.varies[kernel.steps.index(access)], access.dtype
    else:
        axes = frozenset(axis for axis, stride in enumerate(access.strides) if stride)
        dtype = kernel.steps[access.value].dtype
    return math.prod(kernel.shape[axis] for axis in axes) * dtype.itemsize


def summary(kernel: Kernel) -> str:
    loads = [step for step in kernel.steps if type(step) is Load]
    read, written = (
        sum(bytes_touched(kernel, access) for access in accesses)
        for accesses in (loads, kernel.stores)
    )
    return (
        f"over {kernel.shape}: {len(kernel.steps)} steps, {len(loads)} loads of {read} bytes, "
        f"{len(kernel.stores)} stores of {written} bytes"
    )


def run_workload(workload: Workload) -> Any:
    state = tuple(
        map(duarray.array, workload.setup(numpy.random.default_rng(0), workload.cpu_size))
    )
    for _ in range(min(workload.steps, MAX_STEPS)):
        state = workload.step(duarray, *state)
    return state


def programs() -> Iterator[tuple[str, Callable[[], Any]]]:
    for name, workload in {**WORKLOADS, **further.PROGRAMS}.items():
        yield name, functools.partial(run_workload, workload)
    for name, function in everyday.PROGRAMS.items():
        if function.kind in ("grids", "masks", "models"):  # the others' sizes are their step counts
            size, steps = function.sizes["usual"]
            yield name, functools.partial(function, duarray, size, min(steps, MAX_STEPS))


def listing(program: Callable[[], Any]) -> Iterator[str]:
    device = duarray.device("null")
    launches = device.accelerator.backend.launches
    launches.clear()
    with device, warnings.catch_warnings(action="ignore"):
        try:
            results = program()
            duarray.synchronize()
            del results
        except (TypeError, ValueError) as error:  # a fit or an inverse of nothing but zeros
            yield f"stops early, on zeros: {error}"
    counts = Counter(map(summary, launches))
    yield f"{counts.total()} kernels"
    for line, count in counts.items():
        yield f"{count:5} x {line}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the default is all")
    names = parser.parse_args().names
    duarray.device("null").accelerator.backend.launches = []
    for name, program in programs():
        if not names or name in names:
            print(f"{name}:", "\n".join(listing(program)), flush=True)


if __name__ == "__main__":
    main()
