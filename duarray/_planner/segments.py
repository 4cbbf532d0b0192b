"""Lets one plan serve a loop that moves through its arrays, as `history[t] = u` does.

The views that a tape takes of a buffer fall into segments, which are ranges of bytes with no view
across their ends. To the planner each segment is a buffer of its own, and begins at its start. A
launch then adds the segment's real place, its shift.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from duarray._layout import Layout
from duarray._planner.dataflow import may_rewrite_buffer
from duarray._signature import GATHER, Signature

SHIFT_MULTIPLE = 32  # bytes; a kernel's wide loads stay aligned


class Segments(NamedTuple):
    """The first segment of each buffer has that buffer's number."""

    alias_pattern: tuple[int, ...]  # for each mention, its segment
    offsets: tuple[int, ...]  # for each mention, its offset less its segment's shift
    owners: tuple[int, ...]  # for each segment, its buffer
    shifts: list[int]


def find(
    signatures: Sequence[Signature], alias_pattern: Sequence[int], buffers: int
) -> Segments | None:
    """None if each buffer is one segment, which is at its start already."""
    layouts: list[Layout] = []
    fixed: set[int] = set()
    for signature in signatures:
        out, work = signature.out, signature.work
        if may_rewrite_buffer(out):
            fixed.add(alias_pattern[len(layouts)])
        if work.kind is GATHER:
            fixed.add(alias_pattern[len(layouts) + 1])  # its layout does not say what is read
        layouts += out, *filter(None, work.operands)
    moving = [
        (buffer, layout.low, layout.high, mention)
        for mention, (buffer, layout) in enumerate(zip(alias_pattern, layouts, strict=True))
        if buffer not in fixed
    ]
    numbers, owners, shifts = list(alias_pattern), list(range(buffers)), [0] * buffers
    current = segment = end = -1
    for buffer, low, high, mention in sorted(moving):
        if buffer != current:
            current = segment = buffer
            shifts[buffer], end = low - low % SHIFT_MULTIPLE, high
        elif low >= end:
            segment = len(owners)
            owners.append(buffer)
            shifts.append(low - low % SHIFT_MULTIPLE)
        numbers[mention], end = segment, max(end, high)
    if not any(shifts):
        return None
    offsets = [layout.offset - shifts[n] for layout, n in zip(layouts, numbers, strict=True)]
    return Segments(tuple(numbers), tuple(offsets), tuple(owners), shifts)


def without_offsets(signature: Signature) -> tuple[Any, ...]:
    """Equal for two signatures that differ only in where their views start."""
    work = signature.work
    return (
        *(work.kind, work.op, work.shape, work.loop, work.result, work.detail),
        *signature.context,
        *[
            view and (view.dtype.char, view.shape, view.strides, view.capacity, view.writeable)
            for view in (signature.out, *work.operands)
        ],
    )


def at_offsets(signatures: Sequence[Signature], offsets: Sequence[int]) -> list[Signature]:
    """Those that are equal are one object, so that the planner sees a loop's iterations repeat."""
    places = iter(offsets)
    made: dict[tuple[Any, ...], Signature] = {}
    moved = []
    for each in signatures:
        out, *operands = [
            layout and layout.view(layout.shape, layout.strides, next(places))
            for layout in (each.out, *each.work.operands)
        ]
        work = each.work._replace(operands=tuple(operands))
        parts: Any = work, out, *each.context
        moved.append(made.setdefault(parts, Signature(*parts)))
    return moved
