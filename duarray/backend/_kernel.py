"""A planned kernel: what the planner hands to a backend.

A kernel is a list of steps over a few axes. Each step is a value that varies along some of the
axes, and names earlier steps by their place in the list. Offsets and strides count elements.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import numpy

from duarray.backend._ops import Op


class Lookup(NamedTuple):
    """One gathered coordinate. A negative index counts back from `extent`."""

    step: int
    extent: int
    stride: int


class Load(NamedTuple):
    """The element of `array` at offset + position . strides + the lookups."""

    dtype: numpy.dtype[Any]
    array: int
    offset: int
    strides: tuple[int, ...]
    lookups: tuple[Lookup, ...] = ()

    @property
    def args(self) -> tuple[int, ...]:
        return tuple([lookup.step for lookup in self.lookups])


class Scalar(NamedTuple):
    """The Python number at `slot` of the launch's scalars, converted to `dtype`."""

    dtype: numpy.dtype[Any]
    slot: int
    args: tuple[int, ...] = ()


class Position(NamedTuple):
    """The integer offset + position . strides."""

    dtype: numpy.dtype[Any]
    offset: int
    strides: tuple[int, ...]
    args: tuple[int, ...] = ()


class Undefined(NamedTuple):
    """Any value at all: the contents of `empty`."""

    dtype: numpy.dtype[Any]
    args: tuple[int, ...] = ()


class Apply(NamedTuple):
    """An elementwise op. Its arguments already have the dtypes of NumPy's loop."""

    dtype: numpy.dtype[Any]
    op: Op
    args: tuple[int, ...]
    warns: frozenset[str] = frozenset()  # the `errstate` keys that were set to "warn"


class Window(NamedTuple):
    """`inside` where start <= position < stop on each bounded axis, and `outside` elsewhere.

    `inside` must not be evaluated beyond the bounds: its loads would leave their arrays.
    """

    dtype: numpy.dtype[Any]
    bounds: tuple[tuple[int, int, int], ...]  # (axis, start, stop)
    inside: int
    outside: int

    @property
    def args(self) -> tuple[int, ...]:
        return self.inside, self.outside


class Reduce(NamedTuple):
    """`op` folded over `axes`, which are never empty of elements.

    The ops `argmin` and `argmax` have one axis, and give a position along it.
    """

    dtype: numpy.dtype[Any]
    op: Op
    args: tuple[int, ...]
    axes: tuple[int, ...]
    warns: frozenset[str] = frozenset()


Step = Load | Scalar | Position | Undefined | Apply | Window | Reduce


def renumbered(step: Step, renumber: Callable[[int], int]) -> Step:
    """The step with other steps as its arguments."""
    if type(step) is Apply or type(step) is Reduce:
        return step._replace(args=tuple(map(renumber, step.args)))
    if type(step) is Window:
        return step._replace(inside=renumber(step.inside), outside=renumber(step.outside))
    if type(step) is Load and step.lookups:
        return step._replace(
            lookups=tuple([k._replace(step=renumber(k.step)) for k in step.lookups])
        )
    return step


class Store(NamedTuple):
    """Write step `value` to `array`. Every load sees the memory as it was before any store."""

    array: int
    offset: int
    strides: tuple[int, ...]
    value: int


class Kernel:
    """Steps and stores over the axes of `shape`, slowest in memory first within each role.

    Positions along the `outer` axes are independent of each other. The `inner` axes are what the
    main reductions run over; a store spans the outer axes, and either all inner ones or none. Any
    other axis belongs to a short reduction. An element that is both loaded and stored is loaded
    only at the position that stores it.
    """

    matrix_factors: tuple[Load, Load] | None = None
    """The left and right factor, if the kernel stands for a product of two float matrices.

    Its axes are then the rows, the columns and the summed one. BLAS can read both factors where
    they lie, and the one store is in C order.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        outer: tuple[int, ...],
        inner: tuple[int, ...],
        steps: tuple[Step, ...],
        stores: tuple[Store, ...],
    ) -> None:
        self.shape, self.outer, self.inner = shape, outer, inner
        self.steps, self.stores = steps, stores
        self.varies: list[frozenset[int]] = []  # for each step, the axes it depends on
        self.passes: list[int] = []  # for each step, how many sweeps of `inner` must precede it
        for step in steps:
            self._trace(step)

    def _trace(self, step: Step) -> None:
        axes: frozenset[int] = frozenset()
        passes = 0
        for arg in step.args:
            axes |= self.varies[arg]
            passes = max(passes, self.passes[arg])
        if type(step) is Load or type(step) is Position:
            axes |= {axis for axis, stride in enumerate(step.strides) if stride}
        elif type(step) is Window:
            axes |= {bound[0] for bound in step.bounds}
        elif type(step) is Reduce:
            axes -= set(step.axes)
            passes += step.axes == self.inner
        self.varies.append(axes)
        self.passes.append(passes)

    @property
    def numbers(self) -> list[int]:
        """Its extents, offsets, strides and bounds."""
        found: list[int] = []

        def note(number: int) -> int:
            found.append(number)
            return number

        self._parts(note)
        return found

    def with_numbers(self, numbers: Iterable[int]) -> Kernel:
        """The same kernel with others in place of its `numbers`."""
        given = iter(numbers)
        shape, steps, stores = self._parts(lambda _: next(given))
        kernel = Kernel(shape, self.outer, self.inner, steps, stores)
        if self.matrix_factors:
            left, right = [step for step in steps if type(step) is Load]
            kernel.matrix_factors = left, right
        return kernel

    def _parts(
        self, change: Callable[[int], int]
    ) -> tuple[tuple[int, ...], tuple[Step, ...], tuple[Store, ...]]:
        def changed(part: Any) -> Any:
            if type(part) is Window:
                bounds = [(axis, change(start), change(stop)) for axis, start, stop in part.bounds]
                return part._replace(bounds=tuple(bounds))
            if type(part) not in (Load, Position, Store):
                return part
            part = part._replace(offset=change(part.offset), strides=(*map(change, part.strides),))
            if type(part) is Load and part.lookups:
                lookups = [Lookup(k.step, change(k.extent), change(k.stride)) for k in part.lookups]
                return part._replace(lookups=tuple(lookups))
            return part

        shape = tuple(map(change, self.shape))
        return shape, tuple(map(changed, self.steps)), tuple(map(changed, self.stores))

    def spans_inner(self, store: Store) -> bool:
        return any(store.strides[axis] for axis in self.inner)

    @property
    def sweeps(self) -> list[int]:
        """The reductions over the inner axes."""
        return [
            number
            for number, step in enumerate(self.steps)
            if type(step) is Reduce and step.axes == self.inner
        ]

    @property
    def splittable(self) -> bool:
        """Whether one sweep is enough, so that parts of the inner axes can run independently."""
        return max(self.passes) == 1 and not any(
            self.passes[store.value] for store in self.stores if self.spans_inner(store)
        )

    def needed(self, targets: Iterable[int], known: Container[int], *, enter: bool) -> list[int]:
        """The steps, in order, that `targets` need beyond `known`.

        The insides of masked stores are left out, as are reductions' operands unless `enter`.
        """
        found: set[int] = set()
        waiting = list(targets)
        while waiting:
            number = waiting.pop()
            if number in found or number in known:
                continue
            found.add(number)
            step = self.steps[number]
            if type(step) is Window:
                waiting.append(step.outside)
            elif enter or type(step) is not Reduce:
                waiting.extend(step.args)
        return sorted(found)
