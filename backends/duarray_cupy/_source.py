"""From a planned kernel to CUDA source. Nothing here needs CuPy or a GPU."""

from __future__ import annotations

import math
from string import Template
from typing import NamedTuple

from duarray.backend import Apply, Kernel, Reduce, Store
from duarray_cupy import _elementwise, _geometry
from duarray_cupy._batch import BatchWriter, Walk
from duarray_cupy._geometry import BLOCK, COUNTER_BYTES, PARTIAL_SLOT
from duarray_cupy._parameters import Parameters, value_type
from duarray_cupy._writer import Accumulator, Writer

KERNEL = Template("""\
${includes}
namespace duarray {

using index_t = ${index_type};

extern "C" __global__ void __launch_bounds__(${block}) ${name}(
${parameters}
) {
${body}
}

}
""")

ROW_SETUP = Template("""\
const index_t lanes = ${lanes}, rows = ${block} / lanes;
const index_t lane = (threadIdx.x >> ${lane_shift}) & (lanes - 1);
const index_t own_row = blockIdx.x * rows + ((threadIdx.x >> ${row_shift}) & (rows - 1));
const index_t row = least(own_row, ${count} - 1);
const bool active = own_row == row;
const unsigned lane_bits = (lanes - 1) << ${lane_shift};
__shared__ Slot exchange[${block}];""")


class Source(NamedTuple):
    text: str
    name: str
    parameters: Parameters
    grid: tuple[int, int]


def generate(kernel: Kernel, resident_threads: int) -> Source:
    """`resident_threads` is how many threads the GPU runs at once."""
    writer = Writer(kernel)
    if _geometry.has_rows(kernel):
        grid = _RowKernel(writer, resident_threads).write()
    else:
        grid = _elementwise.write(writer), 1
    ops = dict.fromkeys(s.op.name for s in kernel.steps if type(s) is Apply or type(s) is Reduce)
    name = "_".join(["fused", *list(ops)[:4]])
    is_complex = any(step.dtype.kind == "c" for step in kernel.steps)
    headers = ["memory", "arithmetic", *["complex"] * is_complex, "reduce"]
    declared = writer.parameters.declarations()
    lines = [", ".join(declared[start : start + 4]) for start in range(0, len(declared), 4)]
    text = KERNEL.substitute(
        includes="".join([f'#include "{header}.cuh"\n' for header in headers]),
        index_type="int" if writer.narrow else "long long",
        block=BLOCK,
        name=name,
        parameters="    " + ",\n    ".join(lines),
        body="\n".join(writer.lines),
    )
    return Source(text, name, writer.parameters, grid)


class _RowKernel:
    """Several lanes sweep each row together, once for each reduction that waits for another.

    The shape of a block and the number of splits are arguments, so one binary serves all sizes.
    """

    def __init__(self, writer: Writer, resident_threads: int) -> None:
        self._writer, self._kernel = writer, writer.kernel
        self._batch = _geometry.batch_for(self._kernel, self._kernel.inner)
        self._rows = _geometry.rows_for(self._kernel, self._batch, resident_threads)

    def write(self) -> tuple[int, int]:
        writer, kernel, rows = self._writer, self._kernel, self._rows
        count = math.prod([kernel.shape[axis] for axis in kernel.outer])
        shifts = (
            (rows.rows.bit_length() - 1, 0) if rows.by_columns else (0, rows.lanes.bit_length() - 1)
        )
        setup = ROW_SETUP.substitute(
            block=BLOCK,
            lanes=writer.number("lanes", None, rows.lanes),
            lane_shift=writer.number("lane_shift", None, shifts[0], True),
            row_shift=writer.number("row_shift", None, shifts[1], True),
            count=writer.number("size", kernel.outer, count),
        )
        for line in setup.splitlines():
            writer.line(line)
        writer.locate(kernel.outer, "row")
        spanning = [store for store in kernel.stores if kernel.spans_inner(store)]
        for level in range(1, max(kernel.passes) + 1):
            totals = [
                Accumulator(n, step, kernel.steps[step.args[0]].dtype, long=True)
                for n, step in enumerate(kernel.steps)
                if type(step) is Reduce and step.axes == kernel.inner and kernel.passes[n] == level
            ]
            self._sweep(spanning if kernel.splittable else [], totals)
            self._combine(totals, level)
        per_row = [store for store in kernel.stores if store not in spanning]
        if spanning and not kernel.splittable:
            self._sweep(spanning, [])
        if per_row:
            writer.line("__syncthreads();  // other lanes may still have to load what is stored")
            with writer.block("if (active && lane == 0)"):
                writer.compute([store.value for store in per_row])
                for store in per_row:
                    writer.store(store, writer.names[store.value])
        return -(-count // rows.rows), rows.splits

    def _sweep(self, stores: list[Store], totals: list[Accumulator]) -> None:
        writer, kernel, batch = self._writer, self._kernel, self._batch
        writer.compute([*(s.value for s in stores), *(total.step.args[0] for total in totals)])
        for total in totals:
            writer.line(f"{total.type} {total.name} = {total.start()};")
        size = writer.number(
            "size", kernel.inner, math.prod([kernel.shape[a] for a in kernel.inner])
        )
        lane = f"lane * {batch.items}" if batch.packed else "lane"
        start = f"blockIdx.y * lanes * {batch.items} + {lane}"
        advance = f"first += gridDim.y * lanes * {batch.items}"
        with writer.block(f"for (index_t first = {start}; first < {size}; {advance})"):
            walk = Walk(kernel.inner, "1" if batch.packed else "lanes", size)
            BatchWriter(writer, batch, walk).write(stores, totals, "active")

    def _across_lanes(self, total: Accumulator) -> None:
        kind = total.type
        merge = f"[]({kind} x, {kind} y) -> {kind} {{ return {total.merged('x', 'y')}; }}"
        self._writer.line(
            f"{total.name} = across_lanes({total.name}, lane_bits, exchange, {merge});"
        )

    def _combine(self, totals: list[Accumulator], level: int) -> None:
        writer, kernel = self._writer, self._kernel
        for total in totals:
            self._across_lanes(total)
        if kernel.splittable:
            self._combine_splits(totals)
        numbers = [number for number in kernel.sweeps if kernel.passes[number] == level]
        for number, total in zip(numbers, totals, strict=True):
            writer.line(f"const {value_type(total.step.dtype)} v{number} = {total.result()};")
            writer.names[number] = f"v{number}"

    def _combine_splits(self, totals: list[Accumulator]) -> None:
        """The last block to finish adds up all the partials, always in the same order."""
        writer = self._writer
        writer.parameters.needs_workspace = True
        with writer.block("if (gridDim.y > 1)"):
            writer.line(
                f'static_assert(sizeof(Slot) == {PARTIAL_SLOT}, "the host sizes the workspace");'
            )
            slots = f"(Slot*)(workspace + {COUNTER_BYTES // 4})"
            writer.line(f"Slot* const partials = {slots} + own_row * gridDim.y * {len(totals)};")
            for place, total in enumerate(totals):
                slot = f"partials[blockIdx.y * {len(totals)} + {place}]"
                writer.line(f"if (lane == 0) {slot}.as<{total.type}>() = {total.name};")
            writer.line("if (!is_last_block(workspace + blockIdx.x)) return;")
            for place, total in enumerate(totals):
                writer.line(f"{total.name} = {total.start()};")
                writer.line("#pragma unroll 8")
                with writer.block("for (index_t split = lane; split < gridDim.y; split += lanes)"):
                    slot = f"partials[split * {len(totals)} + {place}]"
                    writer.line(f"const {total.type} partial = {slot}.as<{total.type}>();")
                    writer.line(f"{total.name} = {total.merged(total.name, 'partial')};")
                self._across_lanes(total)
