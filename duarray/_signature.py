"""What one tape entry does, apart from which buffers and scalar values it does it to."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, final

from duarray._layout import DType, Layout, Shape, make
from duarray._native.core import Form

if TYPE_CHECKING:
    from duarray.backend import Op


class Kind(enum.Enum):
    MAP = 0  # an elementwise op
    REDUCE = 1  # detail: the axes, which `out` keeps with extent 1
    PRODUCT = 2  # of two matrices, summed over the last of three axes; it never fuses
    GATHER = 3  # detail: (extent, byte stride) for each index operand after the source
    POSITION = 4  # detail: the stride of the count along each axis
    EMPTY = 5
    MASKED_STORE = 6  # made by the planner; detail: (start, stop) on each axis

    __hash__ = object.__hash__  # Enum's own is written in Python


MAP, REDUCE, PRODUCT, GATHER, POSITION, EMPTY, MASKED_STORE = Kind


class Work(NamedTuple):
    """A computation over `shape`. Operands are broadcast to it; None stands for a scalar."""

    kind: Kind
    op: Op | None
    shape: Shape
    operands: tuple[Layout | None, ...]
    loop: tuple[DType, ...]  # what each operand is cast to
    result: DType
    detail: tuple[Any, ...] = ()

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that it reduces."""
        return self.detail if self.kind is REDUCE else (2,) if self.kind is PRODUCT else ()


def numbers_of(work: Work, out: Layout) -> list[int]:
    """An entry's numbers, as `Signature` reads them."""
    numbers = list(work.shape)
    for layout in (*work.operands, out):
        if layout is not None:
            numbers += layout.offset, layout.capacity, *layout.strides
    if work.kind is GATHER:
        numbers += [number for pair in work.detail for number in pair]
    elif work.kind is POSITION:
        numbers += work.detail
    return numbers


@final
class Signature:
    """An entry's form with its numbers, which this takes from an iterator."""

    __slots__ = ("device", "form", "fresh", "line", "out", "streams", "warns", "work")

    def __init__(self, form: Form, numbers: Iterator[int]) -> None:
        self.form, self.device, self.line = form, form.device, form.line
        self.warns, self.streams = form.modes.warns, form.modes.streams
        self.fresh = form.fresh  # whether the entry creates its output buffer
        kind, shape = Kind(form.kind), tuple(islice(numbers, form.rank))

        def layout(dtype: DType, extents: Shape) -> Layout:
            offset, capacity, *strides = islice(numbers, 2 + form.rank)
            return make(dtype, extents, tuple(strides), offset, capacity)

        *dtypes, out_dtype = form.dtypes
        operands = tuple([None if dtype is None else layout(dtype, shape) for dtype in dtypes])
        kept = tuple([1 if axis in form.axes else extent for axis, extent in enumerate(shape)])
        self.out = layout(out_dtype, kept)
        detail: tuple[Any, ...] = form.axes if kind is REDUCE else ()
        if kind is GATHER:
            detail = tuple([tuple(islice(numbers, 2)) for _ in dtypes[1:]])
        elif kind is POSITION:
            detail = tuple(islice(numbers, form.rank))
        self.work = Work(kind, form.op, shape, operands, form.loop[:-1], form.loop[-1], detail)
