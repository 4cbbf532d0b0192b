"""Recasts a kernel's reductions in the forms that NumPy runs fastest."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy

from duarray.backend import Apply, Kernel, Load, Op, Position, Reduce, Step, Window, renumbered

MAX_UNROLLED_EXTENT, MAX_UNROLLED_STEPS = 16, 256
MIN_UNROLLED_SIZE = 4096  # of the results; fewer would not pay for the extra calls


def _from_zero(total: Any, out: Any) -> None:
    numpy.add(total, 0, out=out)  # as NumPy's sums start there, that of negative zeros is positive


_FROM_ZERO = Op(_from_zero, {})


def for_host(kernel: Kernel) -> Kernel:
    """In the result, a `Reduce` with two arguments is the sum of their products."""
    if not any(type(step) is Reduce for step in kernel.steps):
        return kernel
    rewriter = _Rewriter(kernel)
    values = [rewriter.copy(number, ()) for number in range(len(kernel.steps))]
    needed = {values[store.value] for store in kernel.stores}
    for number in reversed(range(len(rewriter.steps))):
        if number in needed:
            needed.update(rewriter.steps[number].args)
    numbers = {old: new for new, old in enumerate(sorted(needed))}
    steps = tuple([renumbered(rewriter.steps[old], numbers.__getitem__) for old in numbers])
    stores = tuple([store._replace(value=numbers[values[store.value]]) for store in kernel.stores])
    return Kernel(kernel.shape, kernel.outer, kernel.inner, steps, stores)


Fixed = tuple[tuple[int, int], ...]  # a position on each of some axes


class _Rewriter:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.steps: list[Step] = []
        # Whether each inner position is a plane of its own in memory, and nothing is stored there.
        self._has_planes = not any(map(kernel.spans_inner, kernel.stores)) and all(
            step.strides[kernel.outer[-1]] in (0, 1)
            for step in kernel.steps
            if type(step) is Load and kernel.outer
        )
        self._copies: dict[tuple[int, Fixed], int] = {}

    def _add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def copy(self, number: int, fixed: Fixed) -> int:
        """The new number of a step at the `fixed` positions."""
        key = number, tuple([place for place in fixed if place[0] in self._kernel.varies[number]])
        if key not in self._copies:
            self._copies[key] = self._rewrite(*key)
        return self._copies[key]

    def _rewrite(self, number: int, fixed: Fixed) -> int:
        step = self._kernel.steps[number]
        if type(step) is Reduce:
            if not fixed and (factors := self._factors(number, step)):
                step = step._replace(args=factors)
            elif self._unrolls(number, step):
                return self._unrolled(step, fixed)
        step = renumbered(step, lambda arg: self.copy(arg, fixed))
        if fixed and (type(step) is Load or type(step) is Position):
            at = dict(fixed)
            offset = step.offset + sum([step.strides[axis] * place for axis, place in fixed])
            strides = tuple([0 if axis in at else s for axis, s in enumerate(step.strides)])
            step = step._replace(offset=offset, strides=strides)
        return self._add(step)

    def _factors(self, number: int, step: Reduce) -> tuple[int, ...]:
        """Two vectors, or a matrix and then a vector, if BLAS can sum their products."""
        kernel = self._kernel
        product = kernel.steps[step.args[0]]
        if step.op.ufunc is not numpy.add or step.dtype.char not in "fd" or len(step.axes) > 1:
            return ()
        if type(product) is not Apply or product.op.ufunc not in (numpy.multiply, numpy.square):
            return ()
        factors = product.args * 2 if product.op.ufunc is numpy.square else product.args
        first, second = sorted(factors, key=lambda factor: -len(kernel.varies[factor]))
        along = set(step.axes)
        fits = kernel.varies[second] == along <= kernel.varies[first]
        return (first, second) if fits and len(kernel.varies[number]) <= 1 else ()

    def _unrolls(self, number: int, step: Reduce) -> bool:
        """Whether to write a short reduction out, so that its axis is in no array."""
        kernel, axes = self._kernel, set(step.axes)
        count = math.prod([kernel.shape[axis] for axis in axes])
        if step.op.ufunc is None or step.dtype.char == "e":
            return False
        if step.axes == kernel.inner and not self._has_planes:
            return False
        size = math.prod([kernel.shape[axis] for axis in kernel.varies[number]])
        repeated = [kernel.steps[n] for n, varies in enumerate(kernel.varies) if varies & axes]
        return (
            1 < count <= MAX_UNROLLED_EXTENT
            and count * len(repeated) <= MAX_UNROLLED_STEPS
            and size >= MIN_UNROLLED_SIZE
            and not any(type(each) in (Window, Reduce) for each in repeated)
        )

    def _unrolled(self, step: Reduce, fixed: Fixed) -> int:
        positions = itertools.product(*[range(self._kernel.shape[axis]) for axis in step.axes])
        needed = self._kernel.needed(step.args, (), enter=False)

        def term_at(position: tuple[int, ...]) -> int:
            at = (*fixed, *zip(step.axes, position, strict=True))
            return [self.copy(number, at) for number in needed][-1]  # in order, so none recurses

        # Made one at a time, so that each is added to the total before the next takes memory.
        terms = map(term_at, positions)
        total = next(terms)
        for term in terms:
            total = self._add(Apply(step.dtype, step.op, (total, term), step.warns))
        if step.op.ufunc is numpy.add and step.dtype.kind in "fc":
            return self._add(Apply(step.dtype, _FROM_ZERO, (total,)))
        return total
