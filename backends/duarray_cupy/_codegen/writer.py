"""Writes a kernel's steps as C++ statements, each in the outermost scope that can hold it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from duarray.backend import (
    Apply,
    DeclinedError,
    Kernel,
    Load,
    Op,
    Position,
    Reduce,
    Scalar,
    Store,
    Undefined,
    Window,
)
from duarray_cupy._codegen.geometry import fits_32_bits
from duarray_cupy._codegen.parameters import DType, Parameters, value_type

MAX_LITERAL_EXTENT = 16


def spell(op: Op, dtype: DType, operands: Sequence[str], result_type: str) -> str:
    spelling = op.spelling(dtype)
    if spelling is None:
        raise DeclinedError(f"{op.name} has no CUDA form for {dtype}")
    return spelling.format(*operands, type=result_type)


class Accumulator:
    """The running state of one reduction."""

    def __init__(self, number: int, step: Reduce, operand: DType, *, long: bool) -> None:
        self.name, self.number, self.step, self._operand = f"total{number}", number, step, operand
        self.finds_position = step.op.ufunc is None
        self.per_element = False  # whether each element of a batch has a total of its own
        # A long float32 running total would drift far more than NumPy's pairwise sum.
        self.widened = long and step.op.ufunc is numpy.add and operand.char in "efF"
        self.element_type = value_type(operand)
        self.type = value_type(numpy.promote_types(operand, "d") if self.widened else operand)
        if self.finds_position:
            self.type = f"Best<{self.element_type}, index_t>"

    def start(self) -> str:
        if self.finds_position:
            return f"{self.type}()"
        assert self.step.op.identity is not None
        return f"convert<{self.type}>({self.step.op.identity.format(type=self.type)})"

    def merged(self, first: str, second: str) -> str:
        if self.finds_position:
            ahead = self._spell(f"{second}.value", f"{first}.value")
            behind = self._spell(f"{first}.value", f"{second}.value")
            return f"better({first}, {second}, {behind}, {ahead})"
        return self._spell(first, second)

    def across(self, name: str, lane_bits: str) -> str:
        """The statement that merges the totals of the threads that differ in those bits."""
        kind = self.type
        merge = f"[]({kind} x, {kind} y) -> {kind} {{ return {self.merged('x', 'y')}; }}"
        return f"{name} = across_lanes({name}, {lane_bits}, exchange, {merge});"

    def take(self, into: str, value: str) -> str:
        """The statement that folds one more element in."""
        if self.finds_position:
            ahead = self._spell(value, f"{into}.value")
            position = f"i{self.step.axes[0]}"
            return f"if ({into}.position < 0 || {ahead}) {into} = {self.type}({value}, {position});"
        return f"{into} = {self._spell(into, value)};"

    def result(self) -> str:
        if self.finds_position:
            return f"{self.name}.position"
        if self.step.dtype.char == "e":
            return f"round_to_half({self.name})"
        return f"convert<{self.element_type}>({self.name})" if self.widened else self.name

    def _spell(self, first: str, second: str) -> str:
        return spell(self.step.op, self._operand, (first, second), self.type)


class Writer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.narrow = fits_32_bits(kernel)
        self.parameters = Parameters(kernel, "i" if self.narrow else "q")
        self.lines: list[str] = []
        self.names: dict[int, str] = {}  # the steps that are in scope
        self._axes: frozenset[int] = frozenset()  # the axes that have a position in scope
        self._depth = 1
        self._numbers: dict[Any, str] = {}
        for number, step in enumerate(kernel.steps):
            if type(step) is Scalar:
                self.names[number] = self.parameters.scalar(step)
            elif type(step) is Undefined:
                self.names[number] = f"convert<{value_type(step.dtype)}>(0)"

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def write_lines(self, text: str) -> None:
        for line in text.splitlines():
            self.line(line)

    @contextlib.contextmanager
    def block(self, header: str, *, unroll: bool = False) -> Iterator[None]:
        if unroll:
            self.line("#pragma unroll")
        self.line(f"{header} {{".lstrip())
        outside = dict(self.names), self._axes
        self._depth += 1
        yield
        self._depth -= 1
        self.names, self._axes = outside
        self.line("}")

    def number(self, stem: str, owner: Any, value: int, unsigned: bool = False) -> str:
        """The parameter that carries `value`. Each owner has one of each stem."""
        if (stem, owner) not in self._numbers:
            self._numbers[stem, owner] = self.parameters.number(stem, value, unsigned)
        return self._numbers[stem, owner]

    def finish(self, total: Accumulator) -> None:
        """Bring a complete reduction into scope."""
        name = self.names[total.number] = f"v{total.number}"
        self.line(f"const {value_type(total.step.dtype)} {name} = {total.result()};")

    def extent(self, axis: int) -> str:
        return self.number("extent", axis, self.kernel.shape[axis])

    def locate(
        self, axes: Sequence[int], flat: str, grouped: tuple[int, int] | None = None
    ) -> None:
        """Split a flat position into one along each axis.

        `grouped` is an axis with a count of groups along it; it gives `group`, not a position.
        """
        for axis in reversed(axes):
            is_grouped = grouped is not None and axis == grouped[0]
            name, rest = "group" if is_grouped else f"i{axis}", f"rest{axis}"
            if not is_grouped:
                self._axes |= {axis}
            if axis == axes[0]:
                self.line(f"const index_t {name} = {flat};")
                break
            count = grouped[1] if grouped and is_grouped else self.kernel.shape[axis]
            owner = grouped if is_grouped else axis
            extent = self.number("extent", owner, count)
            quotient = f"{flat} / {extent}"
            if self.narrow:
                bits = (count - 1).bit_length()
                magic = self.number(
                    "magic", owner, (((1 << bits) - count) << 32) // count + 1, True
                )
                quotient = f"quotient({flat}, {magic}, {self.number('shift', owner, bits, True)})"
            self.line(f"const index_t {rest} = {quotient};")
            self.line(f"const index_t {name} = {flat} - {rest} * {extent};")
            flat = rest

    def _steps_from_offset(self, access: Load | Store | Position) -> str:
        terms = []
        for axis, stride in enumerate(access.strides):
            if stride == 1:
                terms.append(f"i{axis}")
            elif stride:
                terms.append(f"i{axis} * {self.number('stride', (axis, access.strides), stride)}")
        for place, lookup in enumerate(getattr(access, "lookups", ())):
            extent = self.number("length", (access, place), lookup.extent)
            stride_name = self.number("stride", (access, place), lookup.stride)
            terms.append(f"wrapped({self.names[lookup.step]}, {extent}) * {stride_name}")
        return " + ".join(terms) or "0"

    def cell(self, access: Load | Store, dtype: DType) -> str:
        pointer = self.parameters.pointer(access.array, access.offset, dtype)
        return f"{pointer}[{self._steps_from_offset(access)}]"

    def store(self, store: Store, value: str) -> None:
        self.line(f"store({self.cell(store, self.kernel.steps[store.value].dtype)}, {value});")

    def computable(self, targets: Sequence[int], more_axes: Sequence[int] = ()) -> list[int]:
        """The steps that `targets` need, and that vary only with the axes in scope."""
        axes, varies = self._axes.union(more_axes), self.kernel.varies
        return [n for n in self.kernel.needed(targets, self.names, enter=True) if varies[n] <= axes]

    def compute(self, targets: Sequence[int]) -> None:
        for number in self.computable(targets):
            self.write(number)

    def write(self, number: int) -> None:
        step = self.kernel.steps[number]
        name, kind = f"v{number}", value_type(step.dtype)
        if type(step) is Window:
            self.line(f"{kind} {name} = {self.names[step.outside]};")
            with self.block(f"if ({self._within(number, step)})"):
                self.compute([step.inside])
                self.line(f"{name} = {self.names[step.inside]};")
        else:
            self.line(f"const {kind} {name} = {self._expression(number)};")
        self.names[number] = name

    def _within(self, number: int, masked: Window) -> str:
        tests = []
        for axis, start, stop in masked.bounds:
            first = self.number("start", (number, axis), start)
            tests.append(
                f"within(i{axis}, {first}, {self.number('width', (number, axis), stop - start)})"
            )
        return " && ".join(tests)

    def _expression(self, number: int) -> str:
        step = self.kernel.steps[number]
        if type(step) is Load:
            return f"value_of({self.cell(step, step.dtype)})"
        if type(step) is Position:
            return f"{self.number('offset', step, step.offset)} + {self._steps_from_offset(step)}"
        if type(step) is Reduce:
            return self._short_reduction(number, step)
        assert type(step) is Apply
        first, operands = self.kernel.steps[step.args[0]].dtype, [self.names[a] for a in step.args]
        if step.dtype.char != "e":
            return spell(step.op, first, operands, value_type(step.dtype))
        # Rounded once, from the operand's own precision.
        exact = "double" if first.char in "dD" else "float"
        return f"round_to_half({spell(step.op, first, operands, exact)})"

    def _short_reduction(self, number: int, step: Reduce) -> str:
        total = Accumulator(number, step, self.kernel.steps[step.args[0]].dtype, long=False)
        self.line(f"{total.type} {total.name} = {total.start()};")
        with contextlib.ExitStack() as loops:
            for axis in step.axes:
                literal = self.kernel.shape[axis] <= MAX_LITERAL_EXTENT
                stop = self.kernel.shape[axis] if literal else self.extent(axis)
                header = f"for (index_t i{axis} = 0; i{axis} < {stop}; ++i{axis})"
                loops.enter_context(self.block(header, unroll=literal))
                self._axes |= {axis}
            self.compute(step.args)
            self.line(total.take(total.name, self.names[step.args[0]]))
        return total.result()
