"""What it would take to compute each node again rather than store it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from duarray._layout import Shape
from duarray._planner.dataflow import Dataflow, Node
from duarray._signature import GATHER, MAP, PRODUCT, REDUCE
from duarray.backend._ops import CAST, COSTLY, MODERATE

SHORT_REDUCTION = 64
FLOPS_PER_CHEAP_OP = 32  # BLAS runs from registers, on every core


def product_work(terms: int, inner: int) -> int:
    """What a product of float matrices costs the host, in cheap operations."""
    return max(terms * 2 // FLOPS_PER_CHEAP_OP, terms // max(inner, 1))


def own_cost(node: Node) -> int:
    work = node.work
    if work.kind is MAP:
        assert work.op is not None
        return 0 if work.op is CAST else work.op.cost
    return {REDUCE: COSTLY, PRODUCT: COSTLY, GATHER: MODERATE}.get(work.kind, 0)


def reduced_extents(node: Node) -> Shape:
    """The extents that a reduction runs over, slowest in memory first."""
    return tuple([node.work.shape[dimension] for dimension in reduced_dimensions(node)])


def reduced_dimensions(node: Node) -> list[int]:
    axes: Sequence[int] = node.work.detail
    strides = node.reads[0].layout.strides
    moving = [axis for axis in axes if node.work.shape[axis] != 1] or [axes[0]]
    return sorted(moving, key=lambda axis: -abs(strides[axis]))


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask.bit_length() - 1)
        mask ^= 1 << bit


class Estimates:
    """Sets are bit masks: of node numbers for `inlined`, of buffer numbers for `inputs`."""

    def __init__(self, flow: Dataflow, budget: int) -> None:
        self.inlined: list[int] = []  # the nodes that would be computed along with it
        self.inputs: list[int] = []  # the buffers that those would load
        self.family: list[int] = []  # every buffer upstream of it
        self.cost: list[int] = []
        self.row: list[Shape | None] = []  # the extents of the row reduction that it comes from
        self._folded: list[bool] = []  # whether it comes from any reduction of its size
        self._sizes: dict[int, int] = {}
        self._by_cost: dict[int, int] = {}
        self._likely_stored: list[bool] = []
        for node in flow.nodes:
            self._add(node, budget)

    def _add(self, node: Node, budget: int) -> None:
        bit = 1 << node.number
        inlined, inputs, family, row, folded = bit, 0, 1 << node.buffer, None, False
        for read in node.reads:
            source, buffer = read.source, read.buffer
            self._sizes[buffer] = read.layout.capacity
            family |= 1 << buffer
            if source:
                family |= self.family[source.number]
            if source and not self._likely_stored[source.number]:
                inlined |= self.inlined[source.number]
                inputs |= self.inputs[source.number]
            else:
                inputs |= 1 << buffer
            if source and source.out.size == node.out.size:
                row, folded = row or self.row[source.number], folded or self._folded[source.number]
        if node.work.kind is REDUCE:
            row, folded = reduced_extents(node) if self._is_plain_row(node) else None, True
        self._folded.append(folded)
        own = own_cost(node)
        self._by_cost[own] = self._by_cost.get(own, 0) | bit
        cost = sum([each * (inlined & mask).bit_count() for each, mask in self._by_cost.items()])
        views = len({read.layout.cells for read in node.readers})
        is_apart = not node.out.whole or node.work.kind is PRODUCT
        self._likely_stored.append(is_apart or (views - 1) * cost > budget)
        self.inlined.append(inlined)
        self.inputs.append(inputs)
        self.family.append(family)
        self.cost.append(cost)
        self.row.append(row)

    def _is_plain_row(self, node: Node) -> bool:
        """Whether the reduction runs along memory, over elements that are not reductions."""
        source, layout = node.reads[0].source, node.reads[0].layout
        if source and self._folded[source.number] and source.out.size == layout.size:
            return False
        fastest = min([abs(stride) for _, stride in layout.cells[3]], default=0)
        return abs(layout.strides[reduced_dimensions(node)[-1]]) <= fastest

    def input_bytes(self, node: Node) -> int:
        return sum(map(self._sizes.__getitem__, bits_of(self.inputs[node.number])))

    def expands(self, node: Node) -> bool:
        """Whether the node is much larger than all that it is computed from."""
        return 4 * self.input_bytes(node) <= node.out.size * node.out.dtype.itemsize
