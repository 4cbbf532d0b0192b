"""Folds the columns of a narrow matrix while taking it row by row.

A few threads hold a row in registers, and each keeps a total for its own columns. What belongs to
the whole row is then cheap, even a reduction along it: `a.T @ f(a @ x)` reads `a` once.
"""

from __future__ import annotations

from duarray.backend import Load, Reduce, Store
from duarray_cupy._codegen import geometry
from duarray_cupy._codegen.batch import BatchWriter, Walk
from duarray_cupy._codegen.geometry import BLOCK, MAX_TRIPS, Rows
from duarray_cupy._codegen.writer import Accumulator, Writer

MIN_TRIPS = 8  # rows for each thread, to pay for the meeting of its totals with the others'


class Crosswise:
    def __init__(self, writer: Writer, resident_threads: int) -> None:
        self._writer, self._kernel = _, kernel = writer, writer.kernel
        (self._across,), (self._down,) = kernel.outer, kernel.inner
        self._crossing = geometry.crossing_reductions(kernel)
        self._axes = {self._across, *[self._reduction(n).axes[0] for n in self._crossing]}
        run = min([geometry.pack_width(kernel, (axis,)) for axis in self._axes])
        self.held = held = geometry.held_row(kernel, kernel.outer, run)
        columns = 1 << (kernel.shape[self._across] - 1).bit_length()
        trips = kernel.shape[self._down] * held.lanes // BLOCK
        wanted = min(max(resident_threads // BLOCK, trips // MAX_TRIPS), trips // MIN_TRIPS)
        splits = geometry.splits_for(kernel, 1, columns, wanted)
        self.rows = Rows(columns, BLOCK // columns, by_columns=True, splits=splits)
        """How the block's threads stand for columns once the sweep is over."""

    def _reduction(self, number: int) -> Reduce:
        step = self._kernel.steps[number]
        assert type(step) is Reduce
        return step

    def write(self, stores: list[Store], totals: list[Accumulator]) -> None:
        """Leaves the block's share of each column in the totals of that column's lanes."""
        writer, held = self._writer, self.held
        height = writer.extent(self._down)
        with writer.block(""):
            writer.line(f"const index_t team = {writer.number('team', None, held.lanes)};")
            writer.line(f"const index_t teams = {BLOCK} / team, own_team = threadIdx.x / team;")
            writer.line(f"const index_t first = (threadIdx.x & (team - 1)) * {held.run};")
            for total in totals:
                total.per_element = True
                writer.line(f"{total.type} {total.name}_each[{held.items}];")
                writer.line(f"for (auto& each : {total.name}_each) each = {total.start()};")
            loop = f"index_t top = blockIdx.y * teams; top < {height}; top += gridDim.y * teams"
            with writer.block(f"for ({loop})"):
                writer.locate((self._down,), f"least(top + own_team, {height} - 1)")
                targets = [*(s.value for s in stores), *(t.step.args[0] for t in totals)]
                self._along_row()
                writer.compute(targets)
                self._batch(self._across).write(stores, totals, f"top + own_team < {height}")
            run = held.run
            writer.line(f"const int own_item = row / (team * {run}) * {run} + row % {run};")
            for total in totals:
                self._hand_over(total)

    def _batch(self, axis: int) -> BatchWriter:
        return BatchWriter(self._writer, self.held.batch, self._walk(axis))

    def _walk(self, axis: int) -> Walk:
        run = self.held.run
        return Walk((axis,), f"(team * {run})", self._writer.extent(self._across), run)

    def _along_row(self) -> None:
        writer, kernel = self._writer, self._kernel
        for place, number in enumerate(self._crossing, 1):
            step = self._reduction(number)
            total = Accumulator(number, step, kernel.steps[step.args[0]].dtype, long=False)
            later = [self._reduction(n).args[0] for n in self._crossing[place:]]
            writer.compute(step.args)
            writer.line(f"{total.type} {total.name} = {total.start()};")
            self._batch(step.axes[0]).write((), [total], "", later)
            writer.line(total.across(total.name, "team - 1"))
            writer.finish(total)
        # The row's elements are in registers already, under the numbers of the reductions' loads.
        held = {}
        for number in [n for n in writer.names if kernel.varies[n] & self._axes]:
            load, name = kernel.steps[number], writer.names.pop(number)
            if type(load) is Load and not load.lookups:
                strides = [0 if a in self._axes else s for a, s in enumerate(load.strides)]
                strides[self._across] = sum(load.strides) - sum(strides)
                held[load._replace(strides=tuple(strides))] = name
        for number, load in enumerate(kernel.steps):
            if type(load) is Load and load in held:
                writer.names[number] = held[load]

    def _hand_over(self, total: Accumulator) -> None:
        """Each column's lanes collect the totals that the teams have for it."""
        writer, run, cells = self._writer, self.held.run, f"(({total.type}*)exchange)"
        with writer.block(f"for (int k = 0; k < {self.held.items}; ++k)", unroll=True):
            writer.line(f"{cells}[threadIdx.x] = {total.name}_each[k];")
            writer.line("__syncthreads();")
            writer.line("#pragma unroll 1")
            with writer.block("for (index_t t = lane; k == own_item && t < teams; t += lanes)"):
                writer.line(f"const {total.type} share = {cells}[t * team + row / {run} % team];")
                writer.line(f"{total.name} = {total.merged(total.name, 'share')};")
            writer.line("__syncthreads();")
