"""Writes one thread's batch of elements: every load, then the arithmetic, then every store.

Loading first keeps many requests in flight, which is what fills the memory bus. Elements past the
end repeat the last one, so that only their stores need a test.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from duarray.backend import Load, Position, Store, Window
from duarray_cupy._geometry import Batch
from duarray_cupy._parameters import value_type
from duarray_cupy._writer import Accumulator, Writer


class BatchWriter:
    """The code in scope defines `first`; the elements are `pitch` apart and end before `size`."""

    def __init__(self, writer: Writer, batch: Batch, axes: Sequence[int], pitch: str, size: str):
        self._writer, self._batch, self._axes, self._size = writer, batch, axes, size
        self._element = "first + k" if batch.packed else f"first + k * {pitch}"
        self._steps = writer.kernel.steps

    def write(self, stores: Sequence[Store], totals: Sequence[Accumulator], guard: str) -> None:
        """`guard` is a further condition on the stores."""
        writer = self._writer
        targets = [*(store.value for store in stores), *(total.step.args[0] for total in totals)]
        self._load(writer.computable(targets, self._axes))
        for place, store in enumerate(stores):
            kind = value_type(self._steps[store.value].dtype)
            writer.line(f"{kind} result{place}[{self._batch.items}];")
        for total in totals:
            if total.widened:
                kind = total.element_type
                writer.line(f"{kind} {total.name}_part = convert<{kind}>(0);")
        with self._each_element():
            writer.compute(targets)
            for place, store in enumerate(stores):
                writer.line(f"result{place}[k] = {writer.names[store.value]};")
            for total in totals:
                into = total.name + "_part" * total.widened
                with writer.block(f"if ({self._element} < {self._size})"):
                    writer.line(total.take(into, writer.names[total.step.args[0]]))
        for total in totals:
            if total.widened:
                writer.line(total.take(total.name, f"convert<{total.type}>({total.name}_part)"))
        if stores:
            with writer.block(f"if ({guard})") if guard else contextlib.nullcontext():
                self._store(stores)

    @contextlib.contextmanager
    def _each_element(self) -> Iterator[None]:
        writer = self._writer
        with writer.block(f"for (int k = 0; k < {self._batch.items}; ++k)", unroll=True):
            writer.line(f"const index_t i = least({self._element}, {self._size} - 1);")
            writer.locate(self._axes, "i")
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
        writer, known = self._writer, dict[int, bool]()
        early = [number for number in steps if self._only_loads(number, known)]
        for number in early:
            writer.line(f"{value_type(self._steps[number].dtype)} in{number}[{self._batch.items}];")
        packs = {
            number: step
            for number in (early if self._batch.packed else ())
            if type(step := self._steps[number]) is Load
            and step.strides[self._axes[-1]]
            and not step.lookups
        }
        if packs:
            with writer.block(""):
                writer.locate(self._axes, "first")
                for number, step in packs.items():
                    place = f"{writer.array(step.array, step.dtype)} + ({writer.offset(step)})"
                    writer.line(f"load_pack(in{number}, {place});")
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
            with writer.block(""):
                writer.locate(self._axes, "first")
                for place, store in enumerate(stores):
                    array = writer.array(store.array, self._steps[store.value].dtype)
                    target = f"{array} + ({writer.offset(store)})"
                    writer.line(f"store_pack({target}, result{place}, {self._size} - first);")
            return
        with self._each_element(), writer.block(f"if ({self._element} < {self._size})"):
            for place, store in enumerate(stores):
                writer.store(store, f"result{place}[k]")
