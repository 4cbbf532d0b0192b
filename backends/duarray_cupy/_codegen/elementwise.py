"""Writes the body of a kernel in which every thread works by itself."""

from __future__ import annotations

import itertools
import math

from duarray.backend import Kernel, Step, Window, renumbered
from duarray_cupy._codegen import geometry
from duarray_cupy._codegen.batch import BatchWriter, Walk
from duarray_cupy._codegen.geometry import BLOCK, Batch
from duarray_cupy._codegen.writer import Writer

Core = dict[int, tuple[int, int]]


def write(writer: Writer) -> int:
    """Gives the number of blocks."""
    kernel = writer.kernel
    axes = kernel.outer + kernel.inner
    batch = geometry.batch_for(kernel, axes)
    across = geometry.axis_across_rows(kernel, axes, batch)
    if across is None:
        walk, blocks = _along_memory(writer, axes, batch)
    else:
        batch = geometry.batch_across_rows(kernel)
        walk, blocks = _across_rows(writer, axes, across, batch.items)
    core = _core(kernel, axes) if len(walk.axes) == 1 else None
    if core is None:
        _write_batch(writer, batch, walk, whole=False)
    else:
        _write_core_and_edges(writer, batch, walk, core)
    return blocks


def _along_memory(writer: Writer, axes: tuple[int, ...], batch: Batch) -> tuple[Walk, int]:
    count = math.prod([writer.kernel.shape[axis] for axis in axes])
    size = writer.number("size", axes, count)
    thread = f"threadIdx.x * {batch.items}" if batch.packed else "threadIdx.x"
    writer.line(f"const index_t first = (index_t)blockIdx.x * {BLOCK * batch.items} + {thread};")
    writer.line(f"if (first >= {size}) return;")
    return Walk(axes, "1" if batch.packed else str(BLOCK), size), -(-count // (BLOCK * batch.items))


def _across_rows(
    writer: Writer, axes: tuple[int, ...], across: int, items: int
) -> tuple[Walk, int]:
    """A thread takes the same column of several rows.

    Its position is then worked out once, a stencil's rows meet in one cache, and a transposed
    operand is read in wide loads.
    """
    shape = writer.kernel.shape
    groups = -(-shape[across] // items)
    threads = math.prod([groups if axis == across else shape[axis] for axis in axes])
    writer.line(f"const index_t thread = (index_t)blockIdx.x * {BLOCK} + threadIdx.x;")
    writer.line(f"if (thread >= {writer.number('size', axes, threads)}) return;")
    writer.locate(axes, "thread", grouped=(across, groups))
    writer.line(f"const index_t first = group * {items};")
    return Walk((across,), "1", writer.extent(across)), -(-threads // BLOCK)


def _write_batch(writer: Writer, batch: Batch, walk: Walk, *, whole: bool) -> None:
    stores = writer.kernel.stores
    writer.compute([store.value for store in stores])
    BatchWriter(writer, batch, walk, whole=whole).write(stores, (), "")


def _core(kernel: Kernel, axes: tuple[int, ...]) -> Core | None:
    """The box that no mask's edge crosses, if it holds most of the work."""
    edges: dict[int, set[int]] = {}
    for step in kernel.steps:
        for axis, start, stop in step.bounds if type(step) is Window else ():
            edges.setdefault(axis, {0, kernel.shape[axis]}).update((start, stop))
    if not edges or not edges.keys() <= set(axes):
        return None
    core: Core = {}
    for axis, places in edges.items():
        core[axis] = max(itertools.pairwise(sorted(places)), key=lambda p: p[1] - p[0])
    inside = math.prod([stop - start for start, stop in core.values()])
    return core if 4 * inside >= 3 * math.prod([kernel.shape[axis] for axis in core]) else None


def _within_core(kernel: Kernel, core: Core) -> Kernel:
    """The kernel with each masked store replaced by the side that applies in the core."""
    chosen: list[int] = []
    steps: list[Step] = []
    for number, step in enumerate(kernel.steps):
        steps.append(renumbered(step, chosen.__getitem__))
        if type(step) is Window:
            inside = all(start <= core[axis][0] < stop for axis, start, stop in step.bounds)
            number = chosen[step.inside if inside else step.outside]
        chosen.append(number)
    stores = tuple([store._replace(value=chosen[store.value]) for store in kernel.stores])
    return Kernel(kernel.shape, kernel.outer, kernel.inner, tuple(steps), stores)


def _write_core_and_edges(writer: Writer, batch: Batch, walk: Walk, core: Core) -> None:
    """Most batches need no test for any mask. The others go one element at a time."""
    kernel, (moving,) = writer.kernel, walk.axes
    reach = (batch.items - 1) * int(walk.pitch)
    tests = []
    for axis, (start, stop) in {moving: (0, kernel.shape[moving]), **core}.items():
        width = max(stop - start - reach * (axis == moving), 0)
        ends = writer.number("core_start", axis, start), writer.number("core_width", axis, width)
        tests.append(f"within({'first' if axis == moving else f'i{axis}'}, {', '.join(ends)})")
    with writer.block(f"if ({' && '.join(tests)})"):
        writer.kernel = _within_core(kernel, core)
        _write_batch(writer, batch, walk, whole=True)
        writer.kernel = kernel
        writer.line("return;")
    writer.line("#pragma unroll 1")
    with writer.block(f"for (int k = 0; k < {batch.items} && {walk.element} < {walk.size}; ++k)"):
        writer.locate(walk.axes, walk.element)
        writer.compute([store.value for store in kernel.stores])
        for store in kernel.stores:
            writer.store(store, writer.names[store.value])
