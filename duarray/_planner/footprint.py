"""How much memory some entries need: one by one, as in NumPy, and as the kernels of a plan.

A kernel needs all its operands and results at once, so fusion can take far more than it saves.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from duarray._native.core import example
from duarray._planner.task import Task
from duarray._signature import Signature

SPARE_RESULTS = 2  # however large, or no two formulas over large arrays could share a kernel


class Life(NamedTuple):
    """The first and the last step, an entry or a kernel, at which a buffer has memory."""

    first: int
    last: int
    size: int
    is_born: bool = False  # in one of these entries


def lives(
    signatures: Sequence[Signature], alias_pattern: Sequence[int], live: Container[int]
) -> dict[int, Life]:
    """Each buffer's life among the entries. A live one's goes on past the last."""
    found: dict[int, Life] = {}
    mentions = iter(alias_pattern)
    for entry, signature in enumerate(signatures):
        for place, layout in enumerate((signature.out, *signature.work.operands)):
            if layout is not None:
                buffer = next(mentions)
                known = found.get(buffer)
                is_born = known.is_born if known else not place and signature.fresh
                first = known.first if known else entry * is_born
                last = len(signatures) if buffer in live else entry
                found[buffer] = Life(first, last, layout.capacity, is_born)
    return found


def _totals(ranges: Iterable[tuple[int, int, int]], count: int) -> list[int]:
    """For each of `count` places, the bytes of the (first, last, size) that cover it. No guards."""
    change = [0] * (count + 2)
    for first, last, size in ranges:
        change[first] += example(size)
        change[last + 1] -= example(size)
    return list(itertools.accumulate(change[:count]))


def crossing(buffers: dict[int, Life], count: int) -> list[int]:
    """The bytes that are alive just before each of `count` entries, and after the last."""
    ranges = [(life.first + 1, life.last, life.size) for life in buffers.values()]
    return _totals(ranges, count + 1)


def _peak(held: Sequence[Life], count: int) -> int:
    totals = _totals([life[:3] for life in held], count + 1)
    step = totals.index(max(totals))
    return sum([life.size for life in held if life.first <= step <= life.last])


def is_excessive(tasks: Sequence[Task], buffers: dict[int, Life], count: int, spare: int) -> bool:
    """Whether the tasks need over `spare` bytes more than their `count` entries do in NumPy."""
    held: dict[int, Life] = {}
    extra: list[Life] = []
    for step, task in enumerate(tasks):
        for buffer, _, out_of_place in task.arguments:
            own, size = buffers.get(buffer), task.sizes[buffer]
            is_born = own is None or own.is_born
            first = held[buffer].first if buffer in held else step * is_born
            held[buffer] = Life(first, len(tasks) if own and own.last == count else step, size)
            extra += [Life(step, step, size)] * out_of_place
    ours = [*held.values(), *extra]
    if sum([life.size for life in ours]) <= spare:
        return False
    for buffer, life in buffers.items():
        if buffer not in held and life.last == count and not life.is_born:
            ours.append(Life(0, len(tasks), life.size))
    results = [life.size for life in buffers.values() if life.is_born]
    excess = _peak(ours, len(tasks)) - _peak(list(buffers.values()), count)
    return excess > spare and excess > SPARE_RESULTS * max(results, key=example, default=0)


def fences(buffers: dict[int, Life], count: int, parts: int) -> set[int]:
    """The entries that start each of so many parts, after the first, where the least is alive."""
    alive = crossing(buffers, count)
    reach = count // (2 * parts)
    places = [count * part // parts for part in range(1, parts)]
    return {min(range(at - reach, at + reach + 1), key=alive.__getitem__) for at in places}
