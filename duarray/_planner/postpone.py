"""Decides what a flush leaves on the tape."""

from __future__ import annotations

from collections.abc import Container, Sequence, Set

from duarray._planner import footprint
from duarray._planner.dataflow import Dataflow, Node
from duarray._planner.estimates import own_cost
from duarray._signature import EMPTY, GATHER, PRODUCT, REDUCE, Signature

MAX_POSTPONED = 32
CHEAP_TO_REPEAT = 4


def cut_point(
    signatures: Sequence[Signature], alias_pattern: Sequence[int], live: Container[int]
) -> int:
    """Where to cut a full tape: where the fewest bytes cross, and the tape starts over.

    Between two iterations of a loop only its state is alive, so each cut lands on the same point of
    the body and the same kernels serve every time. Any cut is right, so it needs no guards.
    """
    count = len(signatures)
    crossing = footprint.crossing(footprint.lives(signatures, alias_pattern, live), count)
    candidates, forms = range(count // 2, count), [each.form for each in signatures]
    least = min(crossing[point] for point in candidates)

    def repeats(point: int) -> bool:
        return forms[point:] == forms[: count - point]

    # The arrays of a loop may shrink or grow a little at each turn.
    narrow = [point for point in candidates if crossing[point] <= least + least // 16]
    return max(narrow, key=lambda point: (repeats(point), point))


def postponed(
    flow: Dataflow,
    live: Set[int],
    wanted: Container[int],
    call_operands: Container[int],
    *,
    observing: bool,
) -> dict[int, set[int]]:
    """The live buffers that need not be stored now, each with the entries that would make it.

    Those are values much larger than their inputs and, when a value is being observed, ones that
    are as cheap to compute again as to load, and the `call_operands` of the observation. The
    guess loses when one of those is used again: it is then computed twice.
    """
    last_write = {node.buffer: node.number for node in flow.nodes}
    staying: dict[int, set[int]] = {}
    room = MAX_POSTPONED
    for buffer in sorted((live & flow.born), key=last_write.__getitem__):
        writes = flow.visible[buffer]
        node = writes[0]
        if buffer in wanted or len(writes) > 1 or node.work.kind is EMPTY:
            continue
        recipe = _recipe(node, flow, live, staying, last_write)
        if recipe is None or len(recipe[0]) > room:
            continue
        nodes, inputs = recipe
        loaded, size = sum(inputs.values()), node.out.capacity
        as_small = observing and loaded <= size and inputs.keys() <= live
        cheap = sum(map(own_cost, nodes)) <= CHEAP_TO_REPEAT
        elementwise = not any(node.work.kind in (REDUCE, PRODUCT, GATHER) for node in nodes)
        if (buffer in call_operands and elementwise) or (
            cheap and (4 * loaded <= size or as_small)
        ):
            staying[buffer] = {node.entry for node in nodes}
            room -= len(nodes)
    return staying


def _recipe(
    result: Node,
    flow: Dataflow,
    live: Set[int],
    staying: Container[int],
    last_write: dict[int, int],
) -> tuple[set[Node], dict[int, int]] | None:
    """The nodes that make `result` from memory that the flush leaves as it is, and that memory."""
    found, waiting = {result}, [result]
    inputs: dict[int, int] = {}
    while waiting:
        node = waiting.pop()
        for read in node.reads:
            buffer = read.buffer
            own = buffer == result.buffer
            if not own and last_write.get(buffer, -1) > node.number and buffer in live:
                return None
            if buffer in flow.born and (own or buffer in staying or buffer not in live):
                fresh = set([read.source] if read.source else read.needs) - found
                found |= fresh
                waiting.extend(fresh)
            elif buffer in last_write and buffer not in live:
                return None  # the flush may skip the writes to a buffer that nobody holds
            else:
                inputs[buffer] = read.layout.capacity
        if len(found) > MAX_POSTPONED:
            return None
    return found, inputs
