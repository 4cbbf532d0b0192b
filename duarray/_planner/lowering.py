"""Writes a scheduled group as the steps of a kernel."""

from __future__ import annotations

from typing import Any

import numpy

from duarray._layout import DType
from duarray._planner import coordinates
from duarray._planner.coordinates import Affine, Coordinates
from duarray._planner.dataflow import Node, Read
from duarray._planner.schedule import Binding, Group
from duarray._planner.simplify import Steps, simplified
from duarray._signature import EMPTY, GATHER, MASKED_STORE, POSITION, PRODUCT, REDUCE
from duarray.backend import Apply, Load, Lookup, Position, Reduce, Scalar, Store, Undefined, Window
from duarray.backend._ops import CAST, ROWS

INDEX = numpy.dtype(numpy.int64)


class Warns(frozenset[str]):
    """A step's `warns`, with the entry that it comes from. That is no part of a kernel's key."""

    entry: int


def _warns_of(node: Node) -> Warns:
    warns = Warns(node.signature.warns)
    warns.entry = node.entry
    return warns


class Lowering:
    def __init__(self, group: Group) -> None:
        self.arrays: dict[tuple[int, bool], int] = {}  # (buffer, is its new memory) -> argument
        self.sizes: dict[int, int] = {}
        self.loaded: set[int] = set()
        self.scalars: list[int] = []  # places on the tape, in the order of the kernel's slots
        self._group, self._steps = group, Steps()
        self._slots: dict[int, int] = {}
        self._values: dict[tuple[Node, Coordinates], int] = {}
        for key in sorted(group.placed, key=lambda key: key[0].number):
            node = key[0]
            value = self._compute(node, group.placed[key])
            self._values[key] = self._cast(value, node.out.dtype, node)
        stores = [self._store(node, at) for node, at in reversed(group.stored)]
        self.kernel = simplified(
            tuple(group.extents), group.outer, group.inner, group.unrolled, self._steps, stores
        )
        if group.is_product:
            left, right = [step for step in self.kernel.steps if type(step) is Load]
            self.kernel.matrix_factors = left, right

    def _strided(self, affine: Affine) -> tuple[int, tuple[int, ...]]:
        strides = [0] * len(self._group.extents)
        for axis, stride in affine[1]:
            strides[axis] = stride
        return affine[0], tuple(strides)

    def _array(self, buffer: int, capacity: int, out_of_place: bool = False) -> int:
        self.sizes[buffer] = capacity
        return self.arrays.setdefault((buffer, out_of_place), len(self.arrays))

    def _store(self, node: Node, at: Coordinates) -> Store:
        array = self._array(node.buffer, node.out.capacity, node in self._group.out_of_place)
        offset, strides = self._strided(coordinates.address(node.out, at))
        return Store(array, offset, strides, self._values[node, at])

    def _load(self, read: Read, at: Coordinates, lookups: tuple[Lookup, ...] = ()) -> int:
        self.loaded.add(read.buffer)
        array = self._array(read.buffer, read.layout.capacity)
        offset, strides = self._strided(coordinates.address(read.layout, at))
        return self._steps.add(Load(read.layout.dtype, array, offset, strides, lookups))

    def _cast(self, value: int, dtype: DType, node: Node) -> int:
        if self._steps[value].dtype == dtype:
            return value
        return self._steps.add(Apply(dtype, CAST, (value,), _warns_of(node)))

    def _operand(self, node: Node, place: int, at: Coordinates) -> int:
        operand, dtype = node.operands[place], node.work.loop[place]
        if isinstance(operand, int):
            if operand not in self._slots:
                self._slots[operand] = len(self.scalars)
                self.scalars.append(operand)
            return self._steps.add(Scalar(dtype, self._slots[operand]))
        value = None
        if operand.source:
            value = self._values.get((operand.source, coordinates.compose(operand.relation, at)))
        return self._cast(self._load(operand, at) if value is None else value, dtype, node)

    def _compute(self, node: Node, binding: Binding) -> int:
        work, at, add = node.work, binding.at, self._steps.add
        if work.kind is EMPTY:
            return add(Undefined(work.result))
        if work.kind is POSITION:
            terms: Any = tuple(enumerate(work.detail))
            return add(Position(INDEX, *self._strided(coordinates.combine(0, terms, at))))
        if work.kind is MASKED_STORE:
            if not binding.bounds:
                return self._operand(node, int(binding.bounds is None), at)
            inside, outside = self._operand(node, 0, at), self._operand(node, 1, at)
            return add(Window(work.result, binding.bounds, inside, outside))
        if work.kind is GATHER:
            lookups = [
                Lookup(self._operand(node, place, at), extent, stride // work.result.itemsize)
                for place, (extent, stride) in enumerate(work.detail, 1)
            ]
            return self._load(node.reads[0], at, tuple(lookups))
        args = tuple([self._operand(node, place, at) for place in range(len(node.operands))])
        assert work.op is not None
        if work.kind is PRODUCT:
            args = (add(Apply(work.result, ROWS[numpy.multiply][0], args, _warns_of(node))),)
        if work.kind in (REDUCE, PRODUCT):
            return add(Reduce(work.result, work.op, args, binding.binds, _warns_of(node)))
        if work.op is CAST:
            return args[0]
        if work.op.ufunc is numpy.power and type(node.operands[1]) is Read:
            # NumPy has exact paths for a scalar exponent, and this one only looks like a scalar.
            if type(self._steps[args[1]]) is Scalar:
                args = args[0], add(Apply(work.loop[1], CAST, args[1:]))
        return add(Apply(work.result, work.op, args, _warns_of(node)))
