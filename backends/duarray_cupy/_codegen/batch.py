"""Writes one thread's batch of elements: every load, then the arithmetic, then every store.

Loading first keeps many requests in flight, which is what fills the memory bus. Elements past the
end repeat the last one, so that only their stores need a test.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from duarray.backend import Load, Position, Store, Window
from duarray_cupy._codegen.geometry import Batch, is_packable
from duarray_cupy._codegen.parameters import value_type
from duarray_cupy._codegen.writer import Accumulator, Writer


class Walk(NamedTuple):
    """A batch's elements lie at `first`, `first + pitch`, ... of `size` positions along `axes`.

    With a `run`, so many adjacent ones lie at each of those places. The code in scope defines
    `first`, and the position along any other axis.
    """

    axes: Sequence[int]
    pitch: str
    size: str
    run: int = 1

    @property
    def element(self) -> str:
        if self.run > 1:
            return f"first + k / {self.run} * {self.pitch} + k % {self.run}"
        return "first + k" if self.pitch == "1" else f"first + k * {self.pitch}"


class BatchWriter:
    def __init__(self, writer: Writer, batch: Batch, walk: Walk, *, whole: bool = False) -> None:
        """With `whole`, no element of the batch is past the end."""
        self._writer, self._batch, self._walk, self._whole = writer, batch, walk, whole
        self._steps = writer.kernel.steps
        self._width = batch.items if walk.pitch == "1" else walk.run  # of a pack

    def write(
        self,
        stores: Sequence[Store],
        totals: Sequence[Accumulator],
        guard: str,
        later: Sequence[int] = (),
    ) -> None:
        """`guard` is a further condition on the stores, and on totals for each element.

        What the steps `later` need of this batch stays in registers.
        """
        writer, items = self._writer, self._batch.items
        targets = [*(store.value for store in stores), *(total.step.args[0] for total in totals)]
        self._load(writer.computable(targets, self._walk.axes))
        kept = self._needed_by(later, writer.computable(targets, self._walk.axes))
        for number in kept:
            writer.line(f"{value_type(self._steps[number].dtype)} kept{number}[{items}];")
        for place, store in enumerate(stores):
            writer.line(f"{value_type(self._steps[store.value].dtype)} result{place}[{items}];")
        in_parts = [total for total in totals if total.widened and not total.per_element]
        for total in in_parts:
            kind = total.element_type
            writer.line(f"{kind} {total.name}_part = convert<{kind}>(0);")
        with self._each_element():
            writer.compute(targets)
            for number in kept:
                writer.line(f"kept{number}[k] = {writer.names[number]};")
            for place, store in enumerate(stores):
                writer.line(f"result{place}[k] = {writer.names[store.value]};")
            with self._if_in_range() if totals else contextlib.nullcontext():
                for total in totals:
                    self._accumulate(total, guard)
        writer.names.update({number: f"kept{number}[k]" for number in kept})
        for total in in_parts:
            writer.line(total.take(total.name, f"convert<{total.type}>({total.name}_part)"))
        if stores:
            with writer.block(f"if ({guard})") if guard else contextlib.nullcontext():
                self._store(stores)

    def _needed_by(self, later: Sequence[int], steps: list[int]) -> list[int]:
        still_to_do = self._writer.kernel.needed(later, {*steps, *self._writer.names}, enter=True)
        used = {*later, *[arg for number in still_to_do for arg in self._steps[number].args]}
        return [number for number in steps if number in used]

    def _accumulate(self, total: Accumulator, guard: str) -> None:
        value = self._writer.names[total.step.args[0]]
        if total.per_element:
            value = f"convert<{total.type}>({value})" if total.widened else value
            with self._writer.block(f"if ({guard})"):
                self._writer.line(total.take(f"{total.name}_each[k]", value))
        else:
            self._writer.line(total.take(total.name + "_part" * total.widened, value))

    @contextlib.contextmanager
    def _each_run(self) -> Iterator[None]:
        """The position of each pack, whose elements start at `k`."""
        writer, walk, items = self._writer, self._walk, self._batch.items
        if walk.run == 1:
            with writer.block(""):
                writer.line("const int k = 0;")
                writer.locate(walk.axes, "first")
                yield
            return
        with writer.block(f"for (int k = 0; k < {items}; k += {walk.run})", unroll=True):
            last = f"({walk.size} - 1) / {walk.run} * {walk.run}"
            writer.line(f"const index_t i = least({walk.element}, {last});")
            writer.locate(walk.axes, "i")
            yield

    def _if_in_range(self) -> contextlib.AbstractContextManager[None]:
        test = f"if ({self._walk.element} < {self._walk.size})"
        return contextlib.nullcontext() if self._whole else self._writer.block(test)

    @contextlib.contextmanager
    def _each_element(self) -> Iterator[None]:
        writer, walk = self._writer, self._walk
        with writer.block(f"for (int k = 0; k < {self._batch.items}; ++k)", unroll=True):
            position = walk.element if self._whole else f"least({walk.element}, {walk.size} - 1)"
            writer.line(f"const index_t i = {position};")
            writer.locate(walk.axes, "i")
            yield

    def _only_loads(self, number: int, known: dict[int, bool]) -> bool:
        if number not in known:
            step = self._steps[number]
            known[number] = number in self._writer.names or (
                type(step) in (Load, Window, Position)
                and all(self._only_loads(arg, known) for arg in step.args)
            )
        return known[number]

    def _load(self, steps: list[int]) -> None:
        writer, known, items = self._writer, dict[int, bool](), self._batch.items
        early = [number for number in steps if self._only_loads(number, known)]
        for number in early:
            writer.line(f"{value_type(self._steps[number].dtype)} in{number}[{items}];")
        packs = {
            number: step
            for number in (early if self._width > 1 else ())
            if type(step := self._steps[number]) is Load
            and is_packable(step, self._walk.axes[-1], self._width)
        }
        if packs:
            with self._each_run():
                for number, step in packs.items():
                    cell = writer.cell(step, step.dtype)
                    writer.line(f"load_pack<{self._width}>(in{number} + k, &{cell});")
            writer.names.update({number: f"in{number}[k]" for number in packs})
        if len(early) > len(packs):
            with self._each_element():
                for number in early:
                    if number not in packs:
                        writer.write(number)
                        writer.line(f"in{number}[k] = {writer.names[number]};")
        writer.names.update({number: f"in{number}[k]" for number in early})

    def _store(self, stores: Sequence[Store]) -> None:
        writer = self._writer
        if self._batch.packed:
            room = f"{self._walk.size} - ({self._walk.element})"
            with self._each_run():
                for place, store in enumerate(stores):
                    cell = writer.cell(store, self._steps[store.value].dtype)
                    writer.line(f"store_pack<{self._width}>(&{cell}, result{place} + k, {room});")
            return
        with self._each_element(), self._if_in_range():
            for place, store in enumerate(stores):
                writer.store(store, f"result{place}[k]")
