"""Puts nodes into kernels, from the end of the tape backwards.

When a node's turn comes, all its readers are placed. It is computed inside each of them if that
is allowed and cheap. Otherwise it is stored: by a kernel that exists, or by a new one that runs
before all the others. A node is stored because

- its buffer is still referenced, or is read in a way that is not index arithmetic;
- a reader runs after something has overwritten the node's operands;
- it is costly, and a broadcast or several readers would repeat it;
- an earlier kernel has what it is made from, and would otherwise store all of that;
- it is a reduction that does not match the reader's loops;
- the reader is full, or would repeat it in too many branches;
- a fence lies between them, which keeps the plan's memory near NumPy's.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, final

from duarray._layout import Layout, Shape, overlap
from duarray._planner import coordinates
from duarray._planner.coordinates import ZERO, Bounds, Coordinates, along, axes_of
from duarray._planner.dataflow import Node, Read, is_blank
from duarray._planner.estimates import (
    SHORT_REDUCTION,
    Estimates,
    bits_of,
    reduced_dimensions,
    reduced_extents,
)
from duarray._signature import GATHER, MAP, MASKED_STORE, PRODUCT, REDUCE

MAX_KERNEL_NODES = 512
MAX_COPIES = 8  # of one node, in the branches of different masked stores
MAX_ARGUMENT_BYTES = 3000
MAX_SIBLING_SEARCH = 4
SHORT_AXIS = 4
MIN_ROWS, MAX_ROW_LENGTH = 128, 1 << 16
TINY = 4096
MAX_CROSSWISE = 256


Branch = tuple[int, ...]
"""The nested masked stores that some code lies inside, by their places in the kernel."""
UNBRANCHED: frozenset[Branch] = frozenset([()])


class Use(NamedTuple):
    """A reader evaluates the node at `at`, within loops over the axes `around`."""

    around: frozenset[int]
    guarded: bool  # only inside a masked store
    branches: frozenset[Branch] = UNBRANCHED  # where generated code will need a copy of it


class Binding(NamedTuple):
    at: Coordinates  # for the node's whole iteration shape, reduced axes included
    binds: tuple[int, ...] = ()
    bounds: Bounds | None = ()


@final
class Group:
    """A kernel under construction. A greater `rank` runs earlier."""

    def __init__(self, rank: int, node: Node) -> None:
        self.rank, self.device = rank, node.signature.device
        self.streams = node.signature.streams
        self.extents: list[int] = []
        self.outer: tuple[int, ...] = ()
        self.inner: tuple[int, ...] = ()
        self.unrolled: frozenset[int] = frozenset()
        self.placed: dict[tuple[Node, Coordinates], Binding] = {}
        self.stored: list[tuple[Node, Coordinates]] = []
        self.out_of_place: set[Node] = set()  # stores that go to new memory
        self.arguments: dict[object, int] = {}
        self.argument_bytes = 0
        self.family = 0
        self.wants = 0  # a bit for each node that it reads
        self.is_product = self.is_fenced = False
        self._serial: dict[tuple[int, int], int] = {}

    def new_axes(self, extents: Shape) -> tuple[int, ...]:
        self.extents.extend(extents)
        return tuple(range(len(self.extents) - len(extents), len(self.extents)))

    def serial_axes(self, extents: Shape, taken: frozenset[int]) -> tuple[int, ...]:
        """Axes for a short reduction. Siblings get the same ones, and so share their operands."""
        axes: list[int] = []
        for extent in extents:
            copy = 0
            while (axis := self._serial.get((extent, copy))) in taken or axis in axes:
                copy += 1
            if axis is None:
                axis = self._serial[extent, copy] = self.new_axes((extent,))[0]
            axes.append(axis)
        return tuple(axes)

    def shape_of(self, axes: tuple[int, ...] | frozenset[int]) -> Shape:
        return tuple([self.extents[axis] for axis in axes])

    def is_full(self) -> bool:
        return len(self.placed) >= MAX_KERNEL_NODES or self.argument_bytes >= MAX_ARGUMENT_BYTES


class Change(NamedTuple):
    """What a group's loops must become for a node to be computed in it."""

    demote: tuple[int, ...] = ()  # outer axes that turn into the inner ones
    unroll: frozenset[int] = frozenset()
    reduction_loop: bool = False  # the node reduces over the inner axes
    repeated: bool = False  # a broadcast will compute it many times
    crosswise: bool = False  # all outer positions share it, for each inner one


Uses = dict[tuple[Group, Coordinates], Use]
Site = tuple[Group, Coordinates, Change]


def _moving_dimensions(out: Layout) -> list[int]:
    moving = [d for d, extent in enumerate(out.shape) if extent != 1]
    return sorted(moving, key=lambda d: -abs(out.strides[d]))


def _spread(out: Layout, axes: tuple[int, ...]) -> Coordinates:
    at = [ZERO] * len(out.shape)
    for dimension, axis in zip(_moving_dimensions(out), axes, strict=True):
        at[dimension] = along(axis)
    return tuple(at)


class Schedule:
    def __init__(
        self, nodes: list[Node], estimates: Estimates, budget: int, fences: Iterable[int]
    ) -> None:
        """`budget` is how many cheap operations cost as much as storing and loading a value.

        The entries before one of `fences` share no kernel with it, or with later ones.
        """
        self.groups: list[Group] = []
        self.home: dict[Node, Group] = {}  # where each stored node is stored
        self._nodes, self._estimates, self._budget = nodes, estimates, budget
        self._uses: dict[Node, Uses] = defaultdict(dict)
        self._loaded_by: dict[Node, int] = {}  # the rank of the first kernel that loads it
        self._stores: dict[int, list[tuple[Group, Node, Coordinates]]] = defaultdict(list)
        ahead = sorted(fences)
        for node in reversed(nodes):
            while ahead and node.entry < ahead[-1]:
                ahead.pop()
                for group in self.groups:
                    group.is_fenced = True
            uses = self._uses.pop(node, {})
            needed = node.materialized or node in self._loaded_by
            if is_blank(node):
                for group, at in uses:
                    group.placed[node, at] = Binding(at)
            elif node.work.kind is PRODUCT:
                if needed or uses:
                    self._store_product(node)
            elif not needed and (earlier := self._beside_its_inputs(node, uses)):
                self._store(node, uses, earlier)
            elif needed or (uses and not self._inline(node, uses)):
                self._store(node, uses)

    def _beside_its_inputs(self, node: Node, uses: Uses) -> Site | None:
        """The kernel before the node's reader, if storing the node there saves storing more."""
        if len(uses) != 1 or node.work.kind is not MAP or not node.out.whole:
            return None
        ((reader, _),) = uses
        if reader.rank + 1 == len(self.groups):
            return None
        estimates, earlier = self._estimates, self.groups[reader.rank + 1]
        shared = estimates.inlined[node.number] & earlier.wants & ~reader.wants
        spared = [
            each.out.capacity
            for each in map(self._nodes.__getitem__, bits_of(shared))
            if not each.materialized and estimates.input_bytes(each) > each.out.capacity
        ]
        if sum(spared) <= node.out.capacity:
            return None
        found = self._join(node, uses, earlier.rank)
        return found if found and found[0] is earlier else None

    def _inline(self, node: Node, uses: Uses) -> bool:
        cost = self._estimates.cost[node.number]
        kernels = {group for group, _ in uses}
        if (
            node.work.kind is MASKED_STORE
        ):  # each piece of a masked store counts only where it applies
            cost = max(cost, 1)
        if len(uses) > 1:
            extra = (len(uses) - 1) * cost
            expands = self._estimates.expands(node)
            if extra > self._budget * (2 if expands else 1):
                return False
            if len(kernels) > 1 and self._estimates.input_bytes(node) > node.out.capacity:
                return False
        changes = []
        for (group, at), use in uses.items():
            change = self._fit(node, group, at, use)
            if change is None or (change.repeated and cost > self._budget // 4):
                return False
            reshapes = change.demote or (change.reduction_loop and not group.inner)
            if (reshapes and len(uses) > 1) or not self._is_safe(node, group, at):
                return False
            changes.append(change)
        for ((group, at), use), change in zip(uses.items(), changes, strict=True):
            self._place(node, group, at, use, change)
        return True

    def _fit(self, node: Node, group: Group, at: Coordinates, use: Use) -> Change | None:
        """How the group's loops can hold the node, if they can."""
        if group.is_product or group.is_fenced or group.is_full():
            return None
        if group.device is not node.signature.device:
            return None
        if group.streams != node.signature.streams or len(use.branches) > MAX_COPIES:
            return None
        work = node.work
        if work.kind is MASKED_STORE and any(len(terms) > 1 for _, terms in at):
            return None
        free, outer = axes_of(at), frozenset(group.outer)
        missing = use.around - free - group.unrolled
        per_row = free <= outer and not use.guarded
        row = self._estimates.row[node.number]
        change = Change()
        if row and free and not use.guarded and self._is_crosswise(group, free, row):
            return Change(crosswise=True)
        if per_row and group.inner and missing <= set(group.inner):
            second_loop = missing and work.kind is REDUCE
            if second_loop and not (row and self._has_rows(group, group.inner)):
                return None
        elif missing and per_row and row and (tail := self._row_axes(group, missing, row)):
            change = Change(demote=tail)
        elif missing:
            short = math.prod(group.shape_of(missing | group.unrolled)) <= SHORT_AXIS
            if short and missing <= outer and self._estimates.cost[node.number] > 2:
                change = Change(unroll=missing)
            elif work.kind is REDUCE:
                return None
            else:
                change = Change(repeated=True)
        if work.kind is not REDUCE:
            return change
        extents = reduced_extents(node)
        if use.guarded:
            return None
        if change.demote or (per_row and group.inner and group.shape_of(group.inner) == extents):
            return change._replace(reduction_loop=True)
        if math.prod(extents) <= SHORT_AXIS:
            return change
        if per_row and not group.inner:
            return change._replace(reduction_loop=True)
        # A thread that walks a row of its own reads memory badly, unless the row is computed.
        source = node.reads[0].source
        streams = row is not None and not (source and self._estimates.expands(source))
        return change if math.prod(extents) <= SHORT_REDUCTION and not streams else None

    def _is_crosswise(self, group: Group, free: frozenset[int], row: Shape) -> bool:
        """Whether the kernel folds the columns of a narrow matrix, and a value comes from each row.

        Backends take such a matrix by rows, so that it is read once for both reductions.
        """
        return (
            tuple(free) == group.inner
            and len(row) == len(free) == 1
            and group.shape_of(group.outer) == row
            and SHORT_AXIS < row[0] <= MAX_CROSSWISE
            and not self._has_rows(group, group.inner)
        )

    def _has_rows(self, group: Group, row_axes: tuple[int, ...]) -> bool:
        """Whether whole rows are a fair unit of work: many of them, each short and compact."""
        length = math.prod(group.shape_of(row_axes))
        rows = math.prod([group.extents[a] for a in group.outer if a not in row_axes])
        return length * rows <= TINY or (rows >= MIN_ROWS and length <= MAX_ROW_LENGTH)

    def _row_axes(self, group: Group, missing: frozenset[int], row: Shape) -> tuple[int, ...]:
        tail = group.outer[-len(missing) :]
        fits = not group.inner and set(tail) == missing and group.shape_of(tail) == row
        long_enough = math.prod(row) > SHORT_AXIS
        return tail if fits and long_enough and self._has_rows(group, tail) else ()

    def _is_safe(self, node: Node, group: Group, at: Coordinates) -> bool:
        """Whether the node's operands still hold their values when `group` runs."""
        return all(
            other is group and writer.out.whole
            for other, writer in self._overwriters(node, group, at)
        )

    def _overwriters(self, node: Node, group: Group, at: Coordinates) -> list[tuple[Group, Node]]:
        """Later writes to the node's operands that run before `group`, or race with it."""
        found = []
        for place, read in enumerate(node.reads):
            anywhere = node.work.kind is GATHER and not place
            for other, writer, stored_at in self._stores.get(read.buffer, ()):
                if other.rank < group.rank or not (anywhere or overlap(writer.out, read.layout)):
                    continue
                if other is not group or anywhere or not _same_cell(read, at, writer, stored_at):
                    found.append((other, writer))
        return found

    def _store(self, node: Node, uses: Uses, site: Site | None = None) -> None:
        group, at, change = site or self._join(node, uses) or self._open(node)
        group.family |= self._estimates.family[node.number]
        # A race copy that can share its reader's kernel was not needed after all.
        if not (node.is_race_copy and uses.keys() == {(group, at)}):
            self.home[node] = group
            group.stored.append((node, at))
            self._stores[node.buffer].append((group, node, at))
        self._place(node, group, at, self._stored_use(group, at, uses), change)

    def _store_product(self, node: Node) -> None:
        """In a kernel of its own, which a backend can hand to its library."""
        group = self.home[node] = Group(len(self.groups), node)
        self.groups.append(group)
        axes = group.new_axes(node.work.shape)
        group.outer, group.inner, group.is_product = axes[:2], axes[2:], True
        at = (along(0), along(1), ZERO)
        group.placed[node, at] = Binding(tuple(map(along, axes)), group.inner)
        group.stored.append((node, at))
        self._stores[node.buffer].append((group, node, at))
        for read in node.reads:
            self._pass_on(read, group, at, Use(frozenset(axes), guarded=False))

    def _stored_use(self, group: Group, at: Coordinates, uses: Uses) -> Use:
        read = uses.get((group, at))
        loops = axes_of(at).union(group.outer, set(group.inner) & read.around if read else ())
        return Use(loops, guarded=False)

    def _open(self, node: Node) -> Site:
        group = Group(len(self.groups), node)
        self.groups.append(group)
        shape = tuple([node.out.shape[d] for d in _moving_dimensions(node.out)])
        group.outer = group.new_axes(shape)
        reduction_loop = node.work.kind is REDUCE and math.prod(reduced_extents(node)) > SHORT_AXIS
        return group, _spread(node.out, group.outer), Change(reduction_loop=reduction_loop)

    def _join(self, node: Node, uses: Uses, least_rank: int = 0) -> Site | None:
        """An existing kernel that can store the node: its first reader, or a relative."""
        after = self._loaded_by.get(node, -1)
        first_use = max([group.rank for group, _ in uses], default=-1)
        shape = tuple([node.out.shape[d] for d in _moving_dimensions(node.out)])
        family = self._estimates.family[node.number]
        lowest = max(after + 1, first_use, least_rank, len(self.groups) - MAX_SIBLING_SEARCH)
        for other, writer, _ in self._stores[node.buffer]:
            if other.rank >= lowest and overlap(writer.out, node.out):
                lowest = other.rank + 1
        for group in self.groups[lowest:]:
            reads_at = [at for other, at in uses if other is group]
            related = reads_at or group.family & family or node.out.size <= TINY
            for axes in dict.fromkeys([group.outer + group.inner, group.outer]) if related else ():
                if group.shape_of(axes) != shape:
                    continue
                at = _spread(node.out, axes)
                if any(other != at for other in reads_at):
                    continue
                change = self._fit(node, group, at, self._stored_use(group, at, uses))
                # Sharing a kernel is not worth giving every element a loop to itself.
                poor = (
                    node.work.kind is REDUCE
                    and change
                    and not change.reduction_loop
                    and not reads_at
                )
                if change and not poor and self._is_safe(node, group, at):
                    return group, at, change
        return None

    def _place(self, node: Node, group: Group, at: Coordinates, use: Use, change: Change) -> None:
        group.out_of_place.update([writer for _, writer in self._overwriters(node, group, at)])
        group.unrolled |= change.unroll
        if change.demote:
            group.outer, group.inner = group.outer[: -len(change.demote)], change.demote
        around, outer = use.around, frozenset(group.outer)
        if change.crosswise:
            around = frozenset(group.inner)
        elif not use.guarded and axes_of(at) <= outer:
            around &= outer.union(group.inner)  # it is computed ahead of any short loop
        binding = Binding(at)
        if node.work.kind is REDUCE:
            binding = self._bind(node, group, at, around, change.reduction_loop)
            around |= set(binding.binds)
        elif node.work.kind is MASKED_STORE:
            bounds = coordinates.mask_bounds(node.work.detail, node.work.shape, at, group.extents)
            binding = Binding(at, bounds=bounds)
        group.placed[node, at] = binding
        group.argument_bytes -= group.arguments.pop((node, at), 0) * (node not in self.home)
        for place, operand in enumerate(node.operands):
            own = Use(around, use.guarded, use.branches)
            if node.work.kind is MASKED_STORE:
                if binding.bounds is None if place == 0 else binding.bounds == ():
                    continue
                if place == 0 and binding.bounds:
                    thin = {axis for axis, start, stop in binding.bounds if stop - start == 1}
                    inside = frozenset([(*branch, len(group.placed)) for branch in use.branches])
                    own = Use(around - thin, True, inside)
            self._pass_on(operand, group, binding.at, own, node.work.loop[place].itemsize)

    def _bind(
        self,
        node: Node,
        group: Group,
        at: Coordinates,
        around: frozenset[int],
        reduction_loop: bool,
    ) -> Binding:
        extents = reduced_extents(node)
        if reduction_loop and not group.inner:
            group.inner = group.new_axes(extents)
        axes = group.inner if reduction_loop else group.serial_axes(extents, around | axes_of(at))
        full = list(at)
        for dimension, axis in zip(reduced_dimensions(node), axes, strict=True):
            full[dimension] = along(axis)
        return Binding(tuple(full), axes)

    def _pass_on(
        self, operand: Read | int, group: Group, at: Coordinates, use: Use, itemsize: int = 0
    ) -> None:
        key: object
        if isinstance(operand, int):
            key, size = operand, max(itemsize, 8)
        else:
            size = 16 + 8 * len(group.extents)
            if operand.source:
                key = operand.source, coordinates.compose(operand.relation, at)
                uses = self._uses[operand.source]
                group.wants |= 1 << operand.source.number
                if known := uses.get((group, key[1])):
                    use = _both(known, use)
                uses[group, key[1]] = use
            else:
                key = operand.buffer, operand.layout, at
            for write in operand.needs:
                self._loaded_by[write] = max(group.rank, self._loaded_by.get(write, -1))
        if key not in group.arguments:
            group.arguments[key] = size
            group.argument_bytes += size


def _both(first: Use, second: Use) -> Use:
    """What is computed ahead of a masked store's branch is not computed again within it."""
    every = first.branches | second.branches
    outermost = [own for own in every if not any(own[:n] in every for n in range(len(own)))]
    return Use(first.around | second.around, first.guarded or second.guarded, frozenset(outermost))


def _same_cell(read: Read, at: Coordinates, writer: Node, stored_at: Coordinates) -> bool:
    """Whether each position loads exactly the element that it stores."""
    if read.layout.dtype != writer.out.dtype:
        return False
    return coordinates.address(read.layout, at) == coordinates.address(writer.out, stored_at)
