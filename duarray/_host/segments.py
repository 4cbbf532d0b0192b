"""Gathers operations into segments: runs of arithmetic that one compiled loop can stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, final

from duarray._host.operations import Operation, Place, Where
from duarray.backend._ops import CAST

MIN_OPERATIONS = 2  # NumPy has as good a loop for one
MAX_OPERATIONS = 96  # the time to compile grows faster than their number
MAX_INPUTS, MAX_PLACES = 36, 64

Test = Callable[[Place, int], bool]  # of a place and an axis


class Formula(NamedTuple):
    """All that a segment's code depends on. Values are numbered: the inputs, then the steps."""

    inputs: tuple[tuple[str, bool], ...]  # a dtype, and whether all lanes have the same value
    steps: tuple[tuple[str, str, tuple[int, ...]], ...]  # an expression, a dtype and the arguments
    outputs: tuple[int, ...]


def _kind(dtype: Any) -> str:
    return "e" if dtype.char == "e" else dtype.kind  # type: ignore[no-any-return]


def _name(dtype: Any) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


def expression_of(operation: Operation, has_half: bool) -> str | None:
    """None if it is left to NumPy's loop."""
    if type(operation.action) is str or operation.reduced is not None:
        return None
    given, made = [place.dtype for place in operation.inputs], operation.outputs[0].dtype
    kinds = {_kind(dtype) for dtype in (*given, made)}
    if "e" in kinds and not has_half:
        return None
    if operation.action is not CAST:
        is_mixed = kinds >= {"i", "u"}  # a comparison of int64 with uint64
        return None if is_mixed else operation.action._cpu.get(_kind(given[0]))  # type: ignore[no-any-return]
    source, target = _kind(given[0]), _kind(made)
    if "e" in kinds:
        is_plain = (source == "e" and target in "ef") or _name(given[0]) == "f4"  # it rounds once
        return "a" if is_plain else None
    # For a float that is out of range, these give what NumPy's own compiler chose.
    is_unsure = source == "f" and target == "u" and made.itemsize > 2
    return None if is_unsure or (source == "c" != target) else "a"


@final
class Segment:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.expressions: list[str] = []
        self.inputs: dict[Place, None] = {}
        self.written: dict[Place, None] = {}
        self.outputs: list[Place] = []  # those that anything else reads

    def add(self, operation: Operation, expression: str) -> None:
        self.operations.append(operation)
        self.expressions.append(expression)
        self.inputs.update({p: None for p in operation.inputs if p not in self.written})
        self.written[operation.outputs[0]] = None

    def is_full(self) -> bool:
        return len(self.operations) >= MAX_OPERATIONS or len(self.inputs) >= MAX_INPUTS

    def formula(self, moves_along: Test) -> Formula:
        lane = self.operations[0].axes[-1]
        inputs = [(_name(place.dtype), not moves_along(place, lane)) for place in self.inputs]
        values, steps = {place: number for number, place in enumerate(self.inputs)}, []
        for number, operation in enumerate(self.operations):
            arguments = tuple([values[place] for place in operation.inputs])
            steps.append((self.expressions[number], _name(operation.outputs[0].dtype), arguments))
            values[operation.outputs[0]] = len(inputs) + number
        return Formula(tuple(inputs), tuple(steps), tuple([values[p] for p in self.outputs]))


Item = Operation | Segment


def gathered(
    operations: Sequence[Operation], runs_on: Test, updated: set[int], has_half: bool
) -> list[Item]:
    """In an order that keeps each segment open until something else needs one of its values."""
    items: list[Item] = []
    growing: dict[Any, Segment] = {}  # by axes and box

    def close(keys: Sequence[Any]) -> None:
        items.extend([growing.pop(key) for key in keys])

    for operation in operations:
        places = [*operation.inputs, *operation.outputs]
        expression = expression_of(operation, has_half)
        fits = operation.axes and all(runs_on(place, operation.axes[-1]) for place in places)
        key = (operation.axes, operation.box) if expression and fits else None
        if key in growing and growing[key].is_full():
            close([key])
        if (out := operation.outputs[0]).where is Where.MEMORY and out.index in updated:
            close(list(growing))  # which may yet have to load from it
            key = None
        close([k for k, s in growing.items() if k != key and any(p in s.written for p in places)])
        if key is None:
            items.append(operation)
        else:
            assert expression is not None
            growing.setdefault(key, Segment()).add(operation, expression)
    close(list(growing))
    return items


def settled(phases: Sequence[list[Item]]) -> list[list[Item]]:
    """With each segment's outputs, or its operations in its place if it is not worth compiling."""
    read: set[Place] = set()
    result: list[list[Item]] = []
    for phase in reversed(phases):
        kept: list[Item] = []
        for item in reversed(phase):
            if type(item) is Segment:
                item.outputs = [p for p in item.written if p in read or p.where is Where.MEMORY]
                is_worth = (
                    len(item.operations) >= MIN_OPERATIONS
                    and len(item.inputs) + len(item.outputs) <= MAX_PLACES
                )
                kept += [item] if is_worth and item.outputs else reversed(item.operations)
            else:
                kept.append(item)
            read.update(item.inputs)
        result.append(kept[::-1])
    return result[::-1]
