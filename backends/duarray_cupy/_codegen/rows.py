"""Writes the body of a kernel in which several threads sweep each row together."""

from __future__ import annotations

import math
from string import Template

from duarray.backend import Reduce, Store
from duarray_cupy._codegen import geometry
from duarray_cupy._codegen.batch import BatchWriter, Walk
from duarray_cupy._codegen.crosswise import Crosswise
from duarray_cupy._codegen.geometry import BLOCK, COUNTER_BYTES, PARTIALS_PER_LANE, Rows
from duarray_cupy._codegen.writer import Accumulator, Writer

SETUP = Template("""\
const index_t lanes = ${lanes}, rows = ${block} / lanes;
const index_t lane = (threadIdx.x >> ${lane_shift}) & (lanes - 1);
const index_t own_row = blockIdx.x * rows + ((threadIdx.x >> ${row_shift}) & (rows - 1));
const index_t row = least(own_row, ${count} - 1);
const bool active = own_row == row;
const unsigned lane_bits = (lanes - 1) << ${lane_shift};
__shared__ Slot exchange[${block}];""")

TREE = Template("""\
char* partials = (char*)workspace + ${counter_bytes} + own_row * ${row_bytes};
unsigned* counters = workspace + blockIdx.x;
const unsigned fan = lanes * ${fan}, pitch = gridDim.x * rows * ${row_bytes};""")

LEVEL = """\
const unsigned group = share / fan, members = least(fan, shares - group * fan);
if (!is_last_block(counters + group * gridDim.x, members)) return;"""

CLIMB = """\
partials += shares * pitch;
shares = (shares + fan - 1) / fan;
counters += shares * gridDim.x;
share = group;"""


class RowKernel:
    """A row is swept once for each reduction that waits for another.

    The shape of a block and the number of splits are arguments, so one binary serves many sizes.
    """

    def __init__(self, writer: Writer, resident_threads: int) -> None:
        self._writer, self._kernel = _, kernel = writer, writer.kernel
        self._batch = geometry.batch_for(kernel, kernel.inner)
        self._rows = rows = geometry.rows_for(kernel, self._batch, resident_threads)
        self._held = held = geometry.held_between_sweeps(kernel, self._batch, rows)
        self._crosswise = None
        if held is not None:
            self._rows = Rows(BLOCK // held.lanes, held.lanes, by_columns=False, splits=1)
        elif geometry.is_crosswise(kernel, rows):
            self._crosswise = Crosswise(writer, resident_threads)
            self._rows, held = self._crosswise.rows, self._crosswise.held
        self.bounds = f"{BLOCK}, {held.blocks}" if held else str(BLOCK)

    def write(self) -> tuple[int, int]:
        writer, kernel, rows = self._writer, self._kernel, self._rows
        count = math.prod([kernel.shape[axis] for axis in kernel.outer])
        shifts = (
            (rows.rows.bit_length() - 1, 0) if rows.by_columns else (0, rows.lanes.bit_length() - 1)
        )
        writer.write_lines(
            SETUP.substitute(
                block=BLOCK,
                lanes=writer.number("lanes", None, rows.lanes),
                lane_shift=writer.number("lane_shift", None, shifts[0], True),
                row_shift=writer.number("row_shift", None, shifts[1], True),
                count=writer.number("size", kernel.outer, count),
            )
        )
        spanning = [store for store in kernel.stores if kernel.spans_inner(store)]
        levels = [self._totals(level) for level in range(1, max(kernel.passes) + 1)]
        for totals in levels:
            for total in totals:
                writer.line(f"{total.type} {total.name} = {total.start()};")
        if self._crosswise is not None:
            self._crosswise.write(spanning, levels[0])
        writer.locate(kernel.outer, "row")
        if self._held is not None:
            writer.line(f"const index_t first = lane * {self._held.run};")
        for level, totals in enumerate(levels, 1):
            later = [total.step.args[0] for rest in levels[level:] for total in rest]
            if self._crosswise is None:
                later += [store.value for store in spanning]
                self._sweep(spanning if kernel.splittable else [], totals, later)
            self._combine(totals)
        per_row = [store for store in kernel.stores if store not in spanning]
        if spanning and not kernel.splittable:
            self._sweep(spanning, [], [])
        if per_row:
            writer.line("__syncthreads();  // other lanes may still have to load what is stored")
            with writer.block("if (active && lane == 0)"):
                writer.compute([store.value for store in per_row])
                for store in per_row:
                    writer.store(store, writer.names[store.value])
        return -(-count // rows.rows), rows.splits

    def _totals(self, level: int) -> list[Accumulator]:
        kernel = self._kernel
        return [
            Accumulator(n, step, kernel.steps[step.args[0]].dtype, long=self._held is None)
            for n, step in enumerate(kernel.steps)
            if type(step) is Reduce and step.axes == kernel.inner and kernel.passes[n] == level
        ]

    def _sweep(self, stores: list[Store], totals: list[Accumulator], later: list[int]) -> None:
        writer, kernel, batch = self._writer, self._kernel, self._batch
        writer.compute([*(s.value for s in stores), *(total.step.args[0] for total in totals)])
        size = writer.number(
            "size", kernel.inner, math.prod([kernel.shape[a] for a in kernel.inner])
        )
        if (held := self._held) is not None:
            walk = Walk(kernel.inner, f"(lanes * {held.run})", size, held.run)
            BatchWriter(writer, held.batch, walk).write(stores, totals, "active", later)
            return
        lane = f"lane * {batch.items}" if batch.packed else "lane"
        start = f"blockIdx.y * lanes * {batch.items} + {lane}"
        advance = f"first += gridDim.y * lanes * {batch.items}"
        with writer.block(f"for (index_t first = {start}; first < {size}; {advance})"):
            walk = Walk(kernel.inner, "1" if batch.packed else "lanes", size)
            BatchWriter(writer, batch, walk).write(stores, totals, "active")

    def _combine(self, totals: list[Accumulator]) -> None:
        for total in totals:
            self._writer.line(total.across(total.name, "lane_bits"))
        if self._kernel.splittable:
            self._combine_splits(totals)
        for total in totals:
            self._writer.finish(total)

    def _combine_splits(self, totals: list[Accumulator]) -> None:
        """Blocks meet in a tree. The last of each group adds it up, always in the same order."""
        writer, slot = self._writer, geometry.partial_bytes(self._kernel)
        writer.parameters.needs_workspace = True
        writer.write_lines(
            TREE.substitute(
                counter_bytes=COUNTER_BYTES, row_bytes=slot * len(totals), fan=PARTIALS_PER_LANE
            )
        )

        def partial(place: int, share: str) -> str:
            return f"*({totals[place].type}*)(partials + {share} * pitch + {place * slot})"

        with writer.block("for (unsigned shares = gridDim.y, share = blockIdx.y; shares > 1;)"):
            for place, total in enumerate(totals):
                writer.line(f'static_assert(sizeof({total.name}) <= {slot}, "the host sizes it");')
                writer.line(f"if (lane == 0) {partial(place, 'share')} = {total.name};")
            writer.write_lines(LEVEL)
            for place, total in enumerate(totals):
                writer.line(f"{total.name} = {total.start()};")
                writer.line("#pragma unroll 8")
                with writer.block(
                    "for (unsigned member = lane; member < members; member += lanes)"
                ):
                    share = partial(place, "(group * fan + member)")
                    writer.line(f"const {total.type} partial = {share};")
                    writer.line(f"{total.name} = {total.merged(total.name, 'partial')};")
                writer.line(total.across(total.name, "lane_bits"))
            writer.write_lines(CLIMB)
