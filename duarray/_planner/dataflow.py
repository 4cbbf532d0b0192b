"""Turns tape entries into nodes, and links each read to the write that it sees.

Two kinds of store are rewritten on the way. A store into a box of a pending value becomes a
masked store over that value, so that both can fuse. A store that overlaps its own operands goes
through a temporary.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import final

from duarray import _layout as layouts
from duarray._layout import Layout, overlap
from duarray._planner import coordinates
from duarray._planner.coordinates import Coordinates
from duarray._signature import EMPTY, GATHER, MAP, MASKED_STORE, PRODUCT, Signature, Work
from duarray.backend._ops import CAST

MAX_MASK_DEPTH = 8
MAX_HAZARD_SEARCH = 64


@final
class Read:
    """An array operand. `source` wrote all of it; without one, `needs` must be in memory."""

    __slots__ = ("buffer", "layout", "needs", "relation", "source")

    def __init__(self, buffer: int, layout: Layout) -> None:
        self.buffer, self.layout = buffer, layout
        self.source: Node | None = None
        self.relation: Coordinates = ()
        self.needs: list[Node] = []


@final
class Node:
    """One write to one buffer. An `int` operand is the place of a scalar on the tape."""

    def __init__(
        self,
        work: Work,
        signature: Signature,
        entry: int,
        buffer: int,
        out: Layout,
        operands: list[Read | int],
    ) -> None:
        self.work, self.signature, self.entry = work, signature, entry
        self.buffer, self.out, self.operands = buffer, out, operands
        self.reads = [operand for operand in operands if type(operand) is Read]
        self.number = 0
        self.readers: list[Read] = []
        self.materialized = False  # something needs it in memory
        self.is_race_copy = False  # a store's value, materialized only to keep it from a race
        self.depth = 0  # how many masked stores lie under it, itself included

    def sources(self) -> Iterator[Node]:
        for read in self.reads:
            yield from (read.source,) if read.source else read.needs


class Dataflow:
    def __init__(
        self,
        signatures: Sequence[Signature],
        alias_pattern: Sequence[int],
        buffers: int,
        unmasked: Container[int],
    ) -> None:
        """The entries in `unmasked` are left as stores in place."""
        self.nodes: list[Node] = []
        self._buffers = buffers  # grows with the temporaries
        self.visible: dict[int, list[Node]] = {}  # each buffer's writes that nothing has hidden
        self.born: set[int] = set()
        mentions, scalar = iter(alias_pattern), 0
        for entry, signature in enumerate(signatures):
            buffer = next(mentions)
            operands: list[Read | int] = []
            for place, layout in enumerate(signature.work.operands):
                if layout is None:
                    operands.append(scalar)
                    scalar += 1
                elif signature.work.kind is PRODUCT or (
                    signature.work.kind is GATHER and not place
                ):
                    operands.append(self._read_anywhere(next(mentions), layout))
                else:
                    operands.append(self._read(next(mentions), layout))
            node = Node(signature.work, signature, entry, buffer, signature.out, operands)
            if signature.fresh:
                self.born.add(buffer)
                self._add(node)
            else:
                self._store(node, may_mask=entry not in unmasked)

    def _read(self, buffer: int, layout: Layout) -> Read:
        read = Read(buffer, layout)
        hits = (w for w in reversed(self.visible.get(buffer, ())) if overlap(w.out, layout))
        if (latest := next(hits, None)) is None:
            return read
        relation = coordinates.relate(layout, latest.out)
        if relation is None:
            read.needs = [latest, *hits][::-1]
        else:
            read.source, read.relation = latest, relation
        return read

    def _read_anywhere(self, buffer: int, layout: Layout) -> Read:
        read = Read(buffer, layout)
        read.needs = list(self.visible.get(buffer, ()))
        return read

    def _add(self, node: Node) -> None:
        node.number = len(self.nodes)
        self.nodes.append(node)
        for read in node.reads:
            if read.source:
                read.source.readers.append(read)
        earlier = () if node.out.whole else self.visible.get(node.buffer, ())
        kept = [write for write in earlier if write.out.cells != node.out.cells]
        self.visible[node.buffer] = [*kept, node]

    def _store(self, node: Node, may_mask: bool) -> None:
        if node.out.whole:
            self._add(node)  # if it overlaps its operands, it gets new memory
            return
        clashes = self._reads_around_itself(node)
        frame = self._frame(node, clashes) if may_mask else None
        box = frame and coordinates.box_within(node.out, frame)
        if frame and box:
            self._add_masked(node, frame, *box)
        elif clashes:
            value = self._divert(node)
            value.materialized = value.is_race_copy = True
            work = Work(MAP, CAST, node.out.shape, (), (node.out.dtype,), node.out.dtype)
            read = self._read(value.buffer, value.out)
            self._add(Node(work, node.signature, node.entry, node.buffer, node.out, [read]))
        else:
            self._add(node)

    def _reads_around_itself(self, node: Node) -> bool:
        """Whether the store's expression reads other positions of what it overwrites."""
        waiting, seen = [node], 0
        while waiting and seen < MAX_HAZARD_SEARCH:
            reader, seen = waiting.pop(), seen + 1
            for place, read in enumerate(reader.reads):
                if read.buffer != node.buffer:
                    if read.source and read.source.buffer in self.born:  # others are stored
                        waiting.append(read.source)
                elif (reader.work.kind is GATHER and not place) or (
                    (read.layout.cells != node.out.cells or read.layout.dtype != node.out.dtype)
                    and overlap(read.layout, node.out)
                ):
                    return True
        return False

    def _frame(self, node: Node, clashes: bool) -> Layout | None:
        """The whole-buffer layout in which the store could be a masked one."""
        writes = self.visible.get(node.buffer, [])
        pending = len(writes) == 1 and writes[0].out.whole
        if pending and writes[0].depth < MAX_MASK_DEPTH:
            return writes[0].out
        rewrites = clashes and _may_rewrite_buffer(node.out)
        return coordinates.frame_around(node.out) if rewrites else None

    def _divert(self, node: Node) -> Node:
        """Add the store's computation, writing to a new temporary instead."""
        order = layouts.copy_order(node.out, "K")
        out = layouts.packed(node.out.dtype, node.out.shape, order)
        value = Node(node.work, node.signature, node.entry, self._buffers, out, node.operands)
        self.born.add(value.buffer)
        self._buffers += 1
        self._add(value)
        return value

    def _add_masked(
        self, node: Node, frame: Layout, corner: tuple[int, ...], relation: Coordinates
    ) -> None:
        value = self._divert(node)
        inside = Read(value.buffer, coordinates.seen_from(value.out, relation, frame.shape))
        inside.source, inside.relation = value, relation
        outside = self._read(node.buffer, frame)
        extents = [1] * len(corner)
        for (_, terms), extent in zip(relation, node.out.shape, strict=True):
            for dimension, _ in terms:
                extents[dimension] = extent
        box = tuple([(start, start + n) for start, n in zip(corner, extents, strict=True)])
        work = Work(MASKED_STORE, None, frame.shape, (), (frame.dtype,) * 2, frame.dtype, box)
        masked = Node(work, node.signature, node.entry, node.buffer, frame, [inside, outside])
        masked.depth = 1 + (outside.source.depth if outside.source else 0)
        self._add(masked)


def _may_rewrite_buffer(out: Layout) -> bool:
    """Whether rewriting all of it moves less than filling a temporary and copying that to `out`."""
    return 2 * out.size * out.dtype.itemsize >= out.capacity


def is_blank(node: Node | None) -> bool:
    return node is not None and node.work.kind is EMPTY
